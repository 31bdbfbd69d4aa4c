"""The card, the entities and the report time of each label, from a label file and from the transactions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ...detector.arrays import Floats, Integers, Mask
from ...detector.errors import InputError, format_option
from ...detector.history.events import TICKS_PER_SECOND
from ...detector.history.keys import MISSING_KEY, KeyHasher
from ...detector.schema import Field, Schema
from ..formatting import format_count, format_list, quote_value
from ..inference.clock_columns import join_clock_column
from ..inference.column_roles import read_ids
from ..inference.field_parser import parse_column
from ..io.bad_rows import BadRowCollector
from ..io.options import TableOptions
from ..io.table import Table, TableSource
from .history import hash_column
from .label_times import parse_label_times
from .labels import open_label_table, parse_label_table

REPORT_TIME_NAME = "reported_at"
CARD_NAME = "card"  # as on the labels topic, it stands for the card column, whatever that is called


@dataclass(frozen=True)
class LabelContext:
    """How a namespace's history names and times its transactions."""

    schema: Schema  # has the time field, the id and the time zone
    key_names: Sequence[str]  # the card, then the entities
    label_delay: float | None = None
    label_time: str | None = None

    @property
    def time_field(self) -> Field:
        """The field of the transactions' time."""
        return self.schema.fields[self.schema.get_columns("time")[0]]


@dataclass(frozen=True)
class DetailedLabels:
    """The last label of each id."""

    ids: pl.Series
    is_fraud: pl.Series
    reported_at: Floats  # in seconds; NaN means the time at which the label is sent
    key_sources: list[list[pl.Series]]  # for each key name, its texts in clear from each source, in order of precedence
    notes: list[str]

    @property
    def has_keys(self) -> bool:
        """Whether any label has a card or an entity."""
        return any(texts.count() for sources in self.key_sources for texts in sources)

    def hash_keys(self, hasher: KeyHasher) -> Integers:
        """Return a row per label, with the key of its card and of each entity, or `MISSING_KEY`."""
        keys = np.full((len(self.ids), len(self.key_sources)), MISSING_KEY, np.int64)
        for column, sources in zip(keys.T, self.key_sources, strict=True):
            for texts in sources:
                column[:] = np.where(column == MISSING_KEY, hash_column(texts, hasher), column)
        return keys


def read_detailed_labels(
    path: TableSource,
    options: TableOptions,
    context: LabelContext,
    transactions: TableSource | None,
    *,
    is_all_fraud: bool,
    current_time: float,
) -> DetailedLabels:
    """Read the label file at `path`, and complete each label from the first row of `transactions` that has its id.

    A label without a report time gets its transaction's time plus the label delay, if that is before `current_time`.
    Only frauds get keys. Raise `InputError` if a file is invalid.
    """
    schema, text_columns = context.schema, [*context.key_names, CARD_NAME]
    transaction_table = transaction_ids = None
    if transactions is not None:
        transaction_table, transaction_ids = _read_transactions(transactions, options, context)
    table = open_label_table(path, replace(options, payload_path=None), schema.timezone, [schema.id, *text_columns])
    if options.id is None and table.find_column(schema.id):
        table = Table(table.raw_tables, replace(table.options, id=schema.id), table.timezone)
    labels = parse_label_table(table, transaction_ids, is_all_fraud=is_all_fraud)
    label_time = table.require_column(options.label_time, format_option("label_time")) if options.label_time else None
    label_time = label_time or table.find_column(context.label_time) or REPORT_TIME_NAME
    details = [_read_details(table, labels["row"], context, label_time)]
    notes = []
    if transaction_table is not None and transaction_ids is not None:
        index = pl.DataFrame({"id": transaction_ids}).with_row_index().unique("id", keep="first")
        rows = labels.select("id").join(index, "id", "left", maintain_order="left")["index"]
        details.append(_read_details(transaction_table, rows, context, context.label_time))
        # A transaction's own label time is that of its fraud, not that of a correction.
        details[1].reported_at[~labels["fraud"].to_numpy()] = np.nan
        if unmatched_count := rows.null_count():
            example = quote_value(labels["id"].filter(rows.is_null())[0])
            notes.append(
                f"The transactions lack the id of {format_count(unmatched_count, 'label')}, such as {example}."
            )
    times = _coalesce([item.times for item in reversed(details)])
    due_times = times + (np.nan if context.label_delay is None else context.label_delay)
    reported_at = _coalesce(
        [*(item.reported_at for item in details), np.where(due_times < current_time, due_times, np.nan)]
    )
    # A fraud is never known to its own transaction, whatever its label time.
    reported_at = np.where(reported_at <= times, times + 1 / TICKS_PER_SECOND, reported_at)
    key_sources = [
        [item.key_texts[column].set(~labels["fraud"], None) for item in details]
        for column in range(len(context.key_names))
    ]
    return DetailedLabels(labels["id"], labels["fraud"], reported_at, key_sources, notes)


@dataclass(frozen=True)
class _Details:
    """What one table says of each label. Absent values are null or NaN."""

    key_texts: list[pl.Series]
    times: Floats  # of the transactions
    reported_at: Floats


def _read_transactions(source: TableSource, options: TableOptions, context: LabelContext) -> tuple[Table, pl.Series]:
    schema = context.schema
    id_names = [schema.id, options.id, "id"]
    text_columns = [*id_names, *context.key_names, CARD_NAME]
    field_names = [*schema.names, *context.key_names]
    table = Table.from_source(source, options, schema.timezone, text_columns, field_names=field_names)
    id_column = next(filter(None, map(table.find_column, id_names)), None)
    has_card = table.find_column(context.key_names[0]) or table.find_column(CARD_NAME)
    if missing_name := (schema.id if id_column is None else None) or (None if has_card else context.key_names[0]):
        raise InputError(
            f"{table.display_name} has no column {quote_value(missing_name)}, only "
            f"{format_list(table.column_names, 40)}. The transactions must have the model's id and card columns."
        )
    return table, read_ids(table, id_column)


def _read_details(table: Table, rows: pl.Series, context: LabelContext, label_time: str | None) -> _Details:
    """Read `rows` of `table`, where a null row is absent. Raise `InputError` if one has an invalid `label_time`."""
    row_mask = np.zeros(len(table), np.bool_)
    row_mask[rows.drop_nulls().to_numpy()] = True
    bad_rows = BadRowCollector(table)
    field = context.time_field
    is_relative = not field.date_format and (field.time_range is None or field.time_range[0] <= 0)
    reported_at = parse_label_times(table, label_time, row_mask, bad_rows, has_relative_clock=is_relative)
    if (bad_rows.mask & row_mask).any():
        bad_rows.raise_if_any("Fix the file.")
    column_names = [table.find_column(name) for name in context.key_names]
    column_names[0] = column_names[0] or table.find_column(CARD_NAME)
    no_texts = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
    return _Details(
        [table.get_text(name).gather(rows) if name else no_texts for name in column_names],
        _gather_times(_parse_transaction_times(table, field, row_mask), rows),
        _gather_times(reported_at, rows),
    )


def _parse_transaction_times(table: Table, field: Field, row_mask: Mask) -> Floats:
    """Return the time `field` for each row of `table`, or NaN where it is absent or invalid."""
    if (column_name := table.find_column(field.name)) is None:
        return np.full(len(table), np.nan)
    table = join_clock_column(table, column_name, field.clock) if field.clock else table
    bad_rows = BadRowCollector(table)
    times = parse_column(table, column_name, field, row_mask, bad_rows)
    return np.where(bad_rows.mask, np.nan, times)


def _gather_times(times: Floats, rows: pl.Series) -> Floats:
    return pl.Series(times).gather(rows).fill_null(np.nan).to_numpy(writable=True)


def _coalesce(candidates: Sequence[Floats]) -> Floats:
    """Return the first value among `candidates` that is not NaN, for each row."""
    values = candidates[0]
    for fallback in candidates[1:]:
        values = np.where(np.isnan(values), fallback, values)
    return values
