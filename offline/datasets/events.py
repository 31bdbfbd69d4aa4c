"""Converts a table to events from which a worker parses the same values as `load_for_model` does."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from ...detector.arrays import Floats, Integers
from ...detector.errors import InputError
from ...detector.field_types.category import parse_category_key
from ...detector.field_types.time_units import MAX_YEAR, MIN_YEAR
from ...detector.schema import Field, Schema, normalize_name
from ..inference.column_roles import (
    LABEL_NAMES,
    ColumnRoles,
    detect_card_number_ids,
    find_conventional_columns,
    read_ids,
)
from ..inference.column_types import infer_column_type
from ..inference.field_parser import parse_column
from ..inference.time_parser import ParsedTimes, parse_times
from ..io.options import TableOptions
from ..io.raw_table import convert_to_text
from ..io.table import Table, TableSource
from .dataset import UNKNOWN, Labels
from .history import TableHistory
from .history_export import needs_labels, read_model_history
from .labels import resolve_labels
from .preparation import prepare_table
from .selection import RowSelector

_EXACT_INTEGER_LIMIT = 2**53
_DIGEST_ROW_COUNT = 1000
_ISO_FORMAT = "%Y-%m-%dT%H:%M:%S%.f"


@dataclass(frozen=True)
class EventHistory:
    """The history that the model with `schema` sees in a table, which includes rows that are not events."""

    schema: Schema
    table: TableHistory
    positions: Integers  # of each event in `table`, in ascending order


@dataclass(frozen=True)
class EventTable:
    """Events in sending order: by time, and then by row index."""

    frame: pl.DataFrame  # ready for `write_ndjson`; never holds the label
    ids: pl.Series
    times: Floats | None
    labels: Labels
    row_indices: Integers  # of each event in the source table
    source_digest: str  # identifies the source table, whichever model it was read for
    notes: list[str]
    history: EventHistory | None = None  # for a model with history


def load_events(
    source: TableSource, options: TableOptions | None = None, schema: Schema | None = None, *, labelled: bool = True
) -> EventTable:
    """Read `source` as events for `schema`, or for any model if it is None. Raise `InputError` if it is invalid.

    If `labelled` is false, the label column is parsed only for a model whose features need it.
    """
    options = options or TableOptions()
    model_schema, schema = schema, schema.input_schema if schema else None
    selector, roles, field_column_names = prepare_table(source, options, schema)
    table = selector.table
    ids = read_ids(table, roles.id)
    labels = resolve_labels(selector, roles.label if labelled or needs_labels(schema) else None, ids, roles.id, schema)
    history_columns = read_model_history(selector, roles, schema, ids, labels) if schema and schema.history else None
    labels = labels if labelled else np.full_like(labels, UNKNOWN)
    if detect_card_number_ids(table, roles.id, schema):
        ids = read_ids(table, roles.id, erases_card_numbers=True)
    id_name = (schema.id if schema else roles.id) or "id"
    frame = _build_event_frame(selector, roles, ids.alias(id_name), schema, field_column_names)

    selection = selector.build_selection()
    row_indices, history = np.flatnonzero(selection.row_mask), None
    if history_columns and model_schema:
        table_history = history_columns.select_history(selection.row_mask)
        history = EventHistory(model_schema, table_history, np.flatnonzero(table_history.dataset_rows >= 0))
        row_indices = row_indices[table_history.dataset_rows[history.positions]]
    elif selector.times is not None:
        row_indices = row_indices[np.argsort(selector.times[row_indices], kind="stable")]
    is_contiguous = (np.diff(row_indices) == 1).all()
    frame = frame.slice(int(row_indices[0]), len(row_indices)) if is_contiguous else frame[row_indices]
    return EventTable(
        frame=frame,
        ids=frame[id_name].alias("id"),
        times=None if selector.times is None else selector.times[row_indices],
        labels=labels[row_indices],
        row_indices=row_indices,
        source_digest=_compute_table_digest(table),
        notes=selection.notes,
        history=history,
    )


def _build_event_frame(
    selector: RowSelector, roles: ColumnRoles, ids: pl.Series, schema: Schema | None, field_column_names: list[str]
) -> pl.DataFrame:
    """Return an event for every row of the table. `field_column_names` has the column of each field of `schema`."""
    table = selector.table
    fields = dict(zip(field_column_names, schema.fields, strict=True)) if schema else {}
    # Without a time zone from the model or the options, naive dates stay naive, and the worker applies its model's.
    has_timezone = bool(schema or table.options.timezone)
    excluded_names = [roles.label, roles.id, *roles.ignored]
    if schema:
        excluded_names += find_conventional_columns(LABEL_NAMES, table.column_names)
    key_columns = {}
    if schema and schema.history:
        excluded_names.append(table.find_column(schema.history.label_time))
        key_columns = {table.find_column(name): name for name in schema.history.key_names}
    columns = {normalize_name(ids.name): ids}
    for column_name in dict.fromkeys([*table.column_names, *field_column_names]):
        if field := fields.get(column_name):
            column = _format_field_column(selector, column_name, field, has_timezone).alias(field.name)
        elif column_name in key_columns and normalize_name(column_name) not in columns:
            column = table.get_text(column_name).alias(key_columns[column_name])  # the text that `score` hashes
        elif column_name in excluded_names or normalize_name(column_name) in columns:
            continue
        elif schema:
            column = _format_context_column(table, column_name).alias(column_name)
        else:
            field = _infer_optional_field(table, column_name, roles)
            column = _format_field_column(selector, column_name, field, has_timezone).alias(column_name)
        columns[normalize_name(column.name)] = column
    return pl.DataFrame(list(columns.values()))


def _compute_table_digest(table: Table) -> str:
    """Hash a sample of rows, without the characters that depend on whether a column was read as numbers or as text."""
    digest = hashlib.sha256()
    for raw_table in table.raw_tables:
        for cells in raw_table.frame.gather_every(max(1, len(raw_table.frame) // _DIGEST_ROW_COUNT)):
            digest.update(convert_to_text(cells).str.replace_all("[0.,]", "").str.join("\n").item().encode())
    return digest.hexdigest()


def _infer_optional_field(table: Table, column_name: str, roles: ColumnRoles) -> Field:
    """Infer a field without a model. It is optional, since only the worker knows which fields its model requires."""
    if column_name == roles.time:
        return Field(column_name, "time", optional=True)
    kind = "amount" if column_name == roles.amount else infer_column_type(table, column_name).kind
    return Field(column_name, kind, optional=True)


def _format_field_column(selector: RowSelector, column_name: str, field: Field, has_timezone: bool) -> pl.Series:
    """Return the column in a form that needs no file context, and add its invalid rows to `selector.bad_rows`."""
    table = selector.table
    values = parse_column(table, column_name, field, selector.requested_mask, selector.bad_rows)
    if field.kind in ("category", "boolean"):
        # polars and Python format some floats differently, and category keys have Python's format.
        get_text = table.get_category_keys if table.is_numeric_column(column_name) else table.get_text
        is_missing = pl.Series(np.isnan(values))
        if field.kind == "category":
            # Only the worker's model knows whether a word such as `NA` is a category, so it is sent as it is written.
            is_missing &= table.map_distinct_values(column_name, parse_category_key, pl.String).is_null()
        text = get_text(column_name).set(is_missing, None)
        is_boolean = text.unique().str.to_lowercase().is_in(["true", "false"]).all()
        return text.str.to_lowercase() == "true" if is_boolean else text
    if field.kind in ("time", "timestamp"):
        if (times := parse_times(table, column_name, field)).has_dates:
            return _format_dates(table, column_name, times, has_timezone)
        return _format_numeric_column(table, column_name).set(pl.Series(times.is_placeholder), None)
    return _format_numeric_column(table, column_name)


def _format_dates(table: Table, column_name: str, times: ParsedTimes, has_timezone: bool) -> pl.Series:
    """Format `times` as ISO 8601 in UTC. Without a time zone, naive dates were parsed as UTC and get no offset."""
    microseconds = pl.Series(np.round(times.seconds * 1e6)).cast(pl.Int64, strict=False)
    dates = microseconds.cast(pl.Datetime("us"))
    text = dates.dt.to_string(_ISO_FORMAT)
    text = text.zip_with(pl.Series(times.is_naive & (not has_timezone)), text + "+00:00")
    # In UTC, a date on the first or last valid day can be out of range, so it is sent as it is written.
    is_in_range = dates.dt.year().is_between(MIN_YEAR, MAX_YEAR).fill_null(True)
    return text if is_in_range.all() else text.zip_with(is_in_range, table.get_text(column_name))


def _format_context_column(table: Table, column_name: str) -> pl.Series:
    """Format a column that the model does not read, but that a worker may copy into alerts. It has no invalid cells."""
    with suppress(InputError):  # ambiguous numbers or dates are sent as they are written
        if infer_column_type(table, column_name).kind == "number" and not table.parse_numbers(column_name)[1].any():
            return _format_numeric_column(table, column_name)
    return table.get_text(column_name)


def _format_numeric_column(table: Table, column_name: str) -> pl.Series:
    numbers = pl.Series(table.parse_numbers(column_name)[0], nan_to_null=True)
    if not (numbers == numbers.floor()).all():
        return numbers
    if (numbers.abs() < _EXACT_INTEGER_LIMIT).all():
        return numbers.cast(pl.Int64)
    # A float would change the last digits of a long card number.
    digits = table.get_normalized_text(column_name)
    return digits if digits.str.contains(r"^-?[1-9]\d*$").all() else numbers
