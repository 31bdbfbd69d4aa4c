"""Every path by which one scalar can reach a model. Each function returns its value, or `REJECTED`."""

import codecs
import json
import math

import polars as pl

from fraudline.detector.errors import InputError
from fraudline.detector.schema import Field, Schema
from fraudline.detector.serialization.json import JsonDeserializer
from fraudline.offline.datasets.events import load_events
from fraudline.offline.datasets.loader import load_for_model
from tests.support.tables import save_table

REJECTED = "rejected"
MISSING = "missing"
FIELD_NAME = "subject"


def make_schema(kind, timezone="UTC", *, optional=True, **attributes):
    """Return a schema with the field under test, and a second field so that no row is empty."""
    return Schema((Field(FIELD_NAME, kind, optional, **attributes), Field("count", "number")), timezone=timezone)


def encode_event(scalar):
    return json.dumps({FIELD_NAME: scalar, "count": 7}).encode()


def parse_events(schema, scalar):
    """Return the result of each event path for `scalar`."""
    record = encode_event(scalar)
    return {
        "fast path": _deserialize(JsonDeserializer(schema), record),
        # The typed decoder rejects a byte-order mark.
        "slow path": _deserialize(JsonDeserializer(schema), codecs.BOM_UTF8 + record),
        "context field": _deserialize(JsonDeserializer(schema, [FIELD_NAME]), record),
    }


def parse_files(schema, scalar, directory, other_cells=()):
    """Return the result of each file format, and of a replay, for `scalar` in the row above `other_cells`."""
    cells = [scalar, *other_cells]
    rows = [[FIELD_NAME, "count"], *([cell, 7] for cell in cells)]
    paths = {"CSV": save_table(directory, rows), "Parquet": directory / "export.parquet"}
    pl.DataFrame({FIELD_NAME: cells, "count": [7] * len(cells)}).write_parquet(paths["Parquet"])
    if not isinstance(scalar, float) or math.isfinite(scalar):  # JSON has neither NaN nor infinities
        paths["JSON Lines"] = save_table(directory, b"\n".join(map(encode_event, cells)), "export.jsonl")
    results = {name: _load_file(schema, path) for name, path in paths.items()}
    return results | {"replay": _replay_file(schema, paths["Parquet"])}


def _deserialize(deserializer, record):
    batch = deserializer.deserialize([record])
    return REJECTED if batch.rejected else _get_result(batch.values)


def _load_file(schema, path):
    try:
        return _get_result(load_for_model(path, schema, labelled=False).dataset.values)
    except InputError:
        return REJECTED


def _replay_file(schema, path):
    try:
        events = load_events(path, None, schema, labelled=False)
    except InputError:
        return REJECTED
    record = events.frame[int(events.row_indices.argmin())].write_ndjson().encode()
    result = _deserialize(JsonDeserializer(schema), record)
    assert result != REJECTED
    return result


def _get_result(values):
    return MISSING if math.isnan(values[0, 0]) else float(values[0, 0])
