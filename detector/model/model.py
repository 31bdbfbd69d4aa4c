"""A trained model. Workers, the `score` command and backtests all call `Model.score`, so their scores are equal."""

import hashlib
import json
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from ..arrays import Floats, Floats32
from ..drift.detection import MISSING_BIN, DriftReference, get_series_columns
from ..features.scaling import FeatureScaler, Scaling, shift_to_typical_hour
from ..privacy.sensitive_data import SensitiveData
from ..schema import Schema
from .ensemble import Classifier
from .forest import Forest
from .manifest import ENCODER_FILE, OPINION_FOREST_FILE, OPINION_GRAPH_FILE, Manifest, get_forest_filename
from .onnx_session import OnnxSession
from .second_opinion import SecondOpinion
from .sensitive_fields import find_sensitive_fields, redact_manifest

INPUTS_PER_CHUNK = 1 << 19  # small enough that a chunk fits in the CPU cache
MIN_THREADED_ROWS = 50_000


@dataclass(frozen=True, slots=True)
class Scores:
    """The model's outputs, with one element per row."""

    probability: Floats  # the fraud probability
    error: Floats32  # the autoencoder's reconstruction error
    anomaly: Floats  # the second opinion's score


class Model:
    """A model built from its `manifest` and from `files`, which maps each file name to its contents."""

    def __init__(self, manifest: Manifest, files: Mapping[str, bytes]) -> None:
        self.manifest = manifest
        self.files = files
        self.schema = manifest.schema
        self.threshold = manifest.threshold
        self.scaler = FeatureScaler(manifest.schema, _get_scalings(manifest))
        self.rows_per_chunk = max(64, INPUTS_PER_CHUNK // self.scaler.input_count)
        forests = [Forest.from_bytes(files[get_forest_filename(member.name)]) for member in manifest.ensemble.members]
        self.classifier = Classifier(OnnxSession(files[ENCODER_FILE]), forests, manifest.ensemble)
        self.second_opinion = SecondOpinion(
            OnnxSession(files[OPINION_GRAPH_FILE]) if OPINION_GRAPH_FILE in files else None,
            Forest.from_bytes(files[OPINION_FOREST_FILE]) if OPINION_FOREST_FILE in files else None,
        )

    @cached_property
    def id(self) -> str:
        """A hash of the manifest and of every file, as eight hexadecimal digits."""
        return compute_model_id(self.to_stored_manifest())

    @cached_property
    def sensitive_fields(self) -> dict[str, SensitiveData]:
        """The class of each field, by name, whose sensitive values the manifest has in clear. None may be shown."""
        return find_sensitive_fields(self.manifest)

    def redact_schema_and_drift(self) -> tuple[Schema, DriftReference]:
        """Return the schema and the drift reference without sensitive values, for copying out of the model directory.

        They can read a table's columns and test counts for drift, but cannot score or bin rows.
        """
        return redact_manifest(self.manifest, self.sensitive_fields)

    def to_stored_manifest(self) -> dict[str, Any]:
        """Return the manifest in its stored form, which includes the SHA-256 of each file but not yet the id."""
        checksums = {name: hashlib.sha256(contents).hexdigest() for name, contents in sorted(self.files.items())}
        stored_manifest: dict[str, Any] = msgspec.to_builtins(self.manifest)
        return stored_manifest | {"files": checksums}

    def score(self, values: Floats) -> Scores:
        """Score each row of `values`, whose columns are the fields of `schema`, independently of the other rows."""
        row_count = len(values)
        scores = Scores(np.empty(row_count), np.empty(row_count, np.float32), np.empty(row_count))

        def score_chunk(start: int) -> None:
            chunk = slice(start, start + self.rows_per_chunk)
            inputs = self.scaler.build_inputs(values[chunk])
            scores.probability[chunk], scores.error[chunk] = self.classifier.classify(inputs)
            scores.anomaly[chunk] = self.second_opinion.score(inputs)

        chunk_starts = range(0, row_count, self.rows_per_chunk)
        if row_count < MIN_THREADED_ROWS:
            for start in chunk_starts:
                score_chunk(start)
        else:
            with ThreadPoolExecutor(os.process_cpu_count()) as executor:
                list(executor.map(score_chunk, chunk_starts))
        return scores


def _get_scalings(manifest: Manifest) -> tuple[Scaling, ...]:
    """Return the scalings of `manifest`. Their typical values affect reasons, but no score."""
    if manifest.schema.history:
        return _mark_missing_as_typical(manifest)
    if manifest.format > 1:
        return manifest.scalings
    # Format 1 stores the median timestamp, whose time of day is arbitrary. Its drift reference has a slot per hour.
    hour_counts = np.array([sum(slot_counts[0]) for slot_counts in manifest.drift.counts])
    return shift_to_typical_hour(manifest.schema, manifest.scalings, hour_counts)


def _mark_missing_as_typical(manifest: Manifest) -> tuple[Scaling, ...]:
    """Make NaN the typical value of each history field that most training rows lack, such as the age of a fraud."""
    scalings, bin_counts = list(manifest.scalings), np.sum(manifest.drift.counts, axis=0)
    for column, counts in zip(get_series_columns(manifest.schema), bin_counts, strict=False):
        if manifest.schema.fields[column].kind == "history" and 2 * counts[MISSING_BIN] > counts.sum():
            scalings[column] = msgspec.structs.replace(scalings[column], typical=np.nan)
    return tuple(scalings)


def compute_model_id(stored_manifest: dict[str, Any]) -> str:
    """Hash `stored_manifest`, which must not have an `id` key, to eight hexadecimal digits."""
    return hashlib.sha256(json.dumps(stored_manifest, sort_keys=True).encode()).hexdigest()[:8]
