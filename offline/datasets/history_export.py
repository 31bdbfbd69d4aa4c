"""Loading of the history in a table without scoring it, for the commands that send it to workers."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from msgspec import structs

from ...detector.errors import format_option
from ...detector.schema import Schema
from ..inference.column_roles import ColumnRoles, detect_card_number_ids, read_ids
from ..io.options import TableOptions
from ..io.table import TableSource
from .dataset import FRAUD, UNKNOWN, Labels
from .history import HistoryColumns, TableHistory, read_history_columns
from .labels import resolve_labels
from .preparation import prepare_table
from .selection import RowSelector


@dataclass(frozen=True)
class HistoryExport:
    """The history of a table's selected rows, with the messages for the user."""

    history: TableHistory
    notes: list[str]


def load_history(source: TableSource, schema: Schema, options: TableOptions | None = None) -> HistoryExport:
    """Read the history that the model with `schema` needs from the days of `source` that `options` select.

    The model's other fields may be absent. Raise `InputError` if the table is invalid.
    """
    assert schema.history
    schema = structs.replace(schema, fields=tuple(field for field in schema.fields if field.kind in ("time", "amount")))
    selector, roles, _ = prepare_table(source, options or TableOptions(), schema)
    selector.valid_mask = selector.requested_mask  # the other days give no history
    ids = read_ids(selector.table, roles.id)
    labels = resolve_labels(selector, roles.label if needs_labels(schema) else None, ids, roles.id, schema)
    columns = read_model_history(selector, roles, schema, ids, labels)
    has_own_id = np.zeros(len(ids), np.bool_)
    if roles.id:
        has_own_id = columns.ids.eq_missing(selector.table.get_text(roles.id)).to_numpy()
    selection = selector.build_selection()
    return HistoryExport(replace(columns, has_own_id=has_own_id).select_history(selection.row_mask), selection.notes)


def needs_labels(schema: Schema | None) -> bool:
    """Return whether confirmed frauds are features of the model with `schema`."""
    return bool(schema and schema.history and schema.history.uses_labels)


def read_model_history(
    selector: RowSelector, roles: ColumnRoles, schema: Schema, ids: pl.Series, labels: Labels
) -> HistoryColumns:
    """Parse the history columns of `schema` in the table of `selector`, which `ids` and `labels` cover."""
    assert schema.history
    amount = None
    if roles.amount and schema.amount_column is not None:
        amount = roles.amount, schema.fields[schema.amount_column]
    columns = read_history_columns(selector, schema.history, amount, ids, labels == FRAUD)
    if needs_labels(schema) and np.all(labels == UNKNOWN):
        selector.notes.append(
            "The table has no labels, so it supplies no fraud and the model misses what confirmed frauds would show. "
            f"Include the label column, or specify {format_option('labels')}."
        )
    if detect_card_number_ids(selector.table, roles.id, schema):  # an id's checksum is stored without a key
        return replace(columns, ids=read_ids(selector.table, roles.id, erases_card_numbers=True))
    return columns
