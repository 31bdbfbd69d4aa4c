"""Batch scoring: loading a model with its input table, and building the table of scores."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import polars as pl

from ..detector.history.features import HistoryFeatures, list_feature_definitions
from ..detector.schema import Schema
from .datasets.dataset import Dataset
from .datasets.loader import LoadResult, load_for_model
from .io.options import TableOptions
from .io.table import TableSource

if TYPE_CHECKING:
    from ..detector.model.model import Model


class _ManifestSchemaView(msgspec.Struct):
    """The part of a manifest that can be decoded without importing the scoring libraries."""

    schema: Schema


def load_model_and_dataset(
    model_directory: Path, source: TableSource, options: TableOptions, *, labelled: bool
) -> tuple[Model, LoadResult]:
    """Load the model in `model_directory`, and read `source` with `options` and the model's schema.

    The model loads in a second thread, because importing and warming up the scoring libraries takes about as long as
    parsing the table. The label column is read only if `labelled` is true.
    """
    with ThreadPoolExecutor(1) as executor:
        model_future = executor.submit(_load_and_warm_model, model_directory)
        try:
            schema = _try_read_schema(model_directory) or model_future.result().schema
            load_result = load_for_model(source, schema, options, labelled=labelled)
        finally:
            # An error from a corrupt model takes precedence, because it may have caused the error from the table.
            model = model_future.result()
    # The schemas differ if the model directory was replaced between the two reads.
    if model.schema != load_result.dataset.schema:
        load_result = load_for_model(source, model.schema, options, labelled=labelled)
    return model, load_result


def score_table(model: Model, dataset: Dataset, threshold: float) -> pl.DataFrame:
    """Score `dataset` with `model`, and return each row's id, probability, anomaly score and alert at `threshold`."""
    from ..detector.pipeline import ScoringPipeline

    scored_rows = ScoringPipeline(model).score_rows(dataset.values, threshold)
    return pl.DataFrame(
        {
            "id": dataset.ids,
            "probability": scored_rows.scores.probability,
            "anomaly_score": scored_rows.scores.anomaly,
            "alert": scored_rows.decisions.is_alert.astype("int8"),
        }
    )


def list_feature_columns(load_result: LoadResult) -> list[pl.Series]:
    """Return every history feature for the rows of `load_result`, including those that its model omits.

    A missing value is null. The list is empty if the model has no history.
    """
    dataset, history = load_result.dataset, load_result.history
    schema = dataset.schema
    if history is None or not schema.history:
        return []
    names = [
        item.name for item in list_feature_definitions(schema.history, has_amount=schema.amount_column is not None)
    ]
    columns = {schema.fields[column].name: dataset.values[:, column] for column in schema.get_columns("history")}
    if omitted_names := [name for name in names if name not in columns]:
        omitted_values = history.compute_features(HistoryFeatures(schema.history, omitted_names))
        columns.update(zip(omitted_names, omitted_values.T, strict=True))
    return [pl.Series(name, columns[name], nan_to_null=True) for name in names]


def _try_read_schema(model_directory: Path) -> Schema | None:
    """Return the schema in the manifest, or None if it is unreadable, which `load_model` reports."""
    try:
        manifest_json = (model_directory / "manifest.json").read_bytes()
        return msgspec.json.decode(manifest_json, type=_ManifestSchemaView).schema
    except OSError, ValueError, msgspec.DecodeError:
        return None


def _load_and_warm_model(model_directory: Path) -> Model:
    from ..detector.model.storage import load_model
    from ..detector.pipeline import ScoringPipeline

    model = load_model(model_directory)
    ScoringPipeline(model).warm_up()
    return model
