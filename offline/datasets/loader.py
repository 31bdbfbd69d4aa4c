"""Loading of a table as a `Dataset`, with an inferred schema for training or with the schema of a model."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from msgspec import UNSET

from ...detector.arrays import Floats, Integers, Mask
from ...detector.errors import InputError, format_option
from ...detector.history.features import HistoryFeatures
from ...detector.history.keys import KeyHasher
from ...detector.history_spec import COLD_FRACTION
from ...detector.schema import DAY, UNSEEN_CATEGORY, Field, Schema
from ..formatting import format_count, format_list, quote_value
from ..inference.column_roles import detect_card_number_ids, read_ids, resolve_column_names
from ..inference.field_parser import parse_value_matrix
from ..inference.fields import ColumnUsage, infer_fields
from ..inference.leakage import detect_label_leakage
from ..io.bad_rows import BadRow
from ..io.options import TableOptions
from ..io.table import TableSource
from .card_frauds import CardFrauds
from .dataset import FRAUD, UNKNOWN, Dataset, Labels
from .days import DayIndex
from .history import HistoryColumns, TableHistory, hash_column, read_history_columns
from .history_export import needs_labels, read_model_history
from .history_training import add_history_fields, build_history_spec, describe_history_columns, suggest_card_option
from .label_coverage import find_immature_labels, reject_selective_labels
from .labels import resolve_labels
from .preparation import prepare_table
from .selection import RowSelector


@dataclass(frozen=True)
class LoadResult:
    """A dataset, with a report of how its rows and columns were selected."""

    dataset: Dataset
    days: DayIndex | None  # None if there is no time column
    range_description: str  # a sentence that states the row count and the time range
    skipped_rows: tuple[BadRow, ...]
    notes: list[str]  # all messages for the user, including the range, the joined labels and the skipped rows
    column_usages: tuple[ColumnUsage, ...] = ()  # set only by `load_for_training`
    history: TableHistory | None = None  # set by `load_for_model`, for a model with history
    card_frauds: CardFrauds | None = None  # set by `load_for_model`, if a card column is known
    history_warnings: tuple[str, ...] = ()  # the notes that say why every score is less accurate


def load_for_training(source: TableSource, options: TableOptions | None = None) -> LoadResult:
    """Read `source` with `options`, and infer its schema. Unlabelled rows are included with the label UNKNOWN.

    Raise `InputError` if the table is invalid, has no labels or selective labels, or has a column that leaks the label.
    """
    options = options or TableOptions()
    selector, roles, _ = prepare_table(source, options, None)
    table = selector.table
    if not roles.label and not options.labels:
        raise InputError(
            f"{table.display_name} has no column with a conventional label name, such as is_fraud or Class. "
            f"Specify the column with {format_option('label')}, or a label file with {format_option('labels')}. "
            f"The columns are {format_list(table.column_names, 40)}."
        )
    ids = read_ids(table, roles.id)
    labels = resolve_labels(selector, roles.label, ids, roles.id, None)
    history_columns = None
    if spec := build_history_spec(table, roles):
        amount = (
            (roles.amount, Field(roles.amount, "amount"))
            if roles.amount not in (None, *roles.ignored) and roles.amount
            else None
        )
        history_columns = read_history_columns(selector, spec, amount, ids, labels == FRAUD)
        history_names = filter(None, [*spec.key_names, table.find_column(spec.label_time)])
        roles = replace(roles, ignored=(*roles.ignored, *history_names))
    # If parsing finds rows to skip, infer the fields again, so that those rows do not affect the schema.
    while True:
        row_mask = selector.require_valid_rows()
        fields, column_usages = infer_fields(table, roles, row_mask, selector.times, labels == FRAUD)
        values = parse_value_matrix(table, [field.name for field in fields], fields, row_mask, selector.bad_rows)
        if np.array_equal(selector.build_selection().row_mask, row_mask):
            break
    if has_card_number_ids := detect_card_number_ids(table, roles.id):
        ids = _replace_card_number_ids(selector, roles.id)
    schema = Schema(
        tuple(fields), roles.id, roles.label, options.positive, table.timezone, has_card_number_ids or UNSET
    )
    result = _build_load_result(selector, schema, ids, values, row_mask, labels)
    _reject_label_leakage(result.dataset, resolve_column_names(table, options.keep, "keep"))
    if history_columns is None:
        notes = [*result.notes, *suggest_card_option(table, roles)]
        return replace(result, notes=notes, column_usages=tuple(column_usages))
    dataset, notes = add_history_fields(result.dataset, history_columns, row_mask)
    column_usages = describe_history_columns(column_usages, history_columns.spec)
    return replace(result, dataset=dataset, notes=[*result.notes, *notes], column_usages=tuple(column_usages))


def load_for_model(
    source: TableSource, schema: Schema, options: TableOptions | None = None, *, labelled: bool = True
) -> LoadResult:
    """Read `source`, which is paths or a polars or pandas frame, as the fields of `schema`, with `options`.

    The label column is read only if `labelled` is true. Raise `InputError` if the table is invalid, does not match
    `schema`, or has selective labels.
    """
    options = options or TableOptions()
    model_schema, schema = schema, schema.input_schema
    selector, roles, field_columns = prepare_table(source, options, schema)
    table, row_mask = selector.table, selector.requested_mask
    ids = read_ids(table, roles.id)
    values = parse_value_matrix(table, field_columns, schema.fields, row_mask, selector.bad_rows)
    labels = resolve_labels(selector, roles.label if labelled or needs_labels(schema) else None, ids, roles.id, schema)
    is_fraud, history_columns, history_warnings = labels == FRAUD, None, []
    if schema.history:
        note_count = len(selector.notes)
        history_columns = read_model_history(selector, roles, schema, ids, labels)
        history_warnings = selector.notes[note_count:]
        labels = labels if labelled else np.full_like(labels, UNKNOWN)
    if detect_card_number_ids(table, roles.id, schema):
        ids = _replace_card_number_ids(selector, roles.id)
    result = _build_load_result(selector, schema, ids, values, row_mask, labels)
    result = replace(
        result,
        notes=[*result.notes, *_describe_unseen_categories(result.dataset)],
        card_frauds=_read_card_frauds(selector, schema, is_fraud, history_columns) if labelled else None,
        history_warnings=tuple(history_warnings),
    )
    if history_columns is None:
        return result
    return _append_history_fields(result, model_schema, history_columns.select_history(selector.require_valid_rows()))


def _append_history_fields(result: LoadResult, schema: Schema, history: TableHistory) -> LoadResult:
    """Extend the dataset of `result`, which has the input fields of `schema`, to all of its fields."""
    features, dataset = HistoryFeatures.from_schema(schema), result.dataset
    assert features and schema.history and dataset.times is not None
    longest_seconds = schema.history.longest_seconds
    is_cold = dataset.times < history.find_start_seconds(longest_seconds) + COLD_FRACTION * longest_seconds
    values = np.hstack([dataset.values, history.compute_features(features)])
    notes, warnings = list(result.notes), result.history_warnings
    if cold_count := int(np.count_nonzero(is_cold)):
        notes.append(
            f"The windows of {format_count(cold_count, 'row')} are still filling, so their scores are less accurate. "
            f"Include the {longest_seconds / DAY:g} days before them, and select days with {format_option('day')}."
        )
        warnings += (notes[-1],) if is_cold.all() else ()
    dataset = replace(dataset, schema=schema, values=values, is_cold=is_cold)
    return replace(result, dataset=dataset, notes=notes, history=history, history_warnings=warnings)


def _replace_card_number_ids(selector: RowSelector, id_column: str | None) -> pl.Series:
    """Return ids that are safe to show. Call this after the label join, which needs the original ids."""
    selector.notes.append(f"Card numbers in the id column {quote_value(id_column)} are replaced by generated ids.")
    return read_ids(selector.table, id_column, erases_card_numbers=True)


def _build_load_result(
    selector: RowSelector, schema: Schema, ids: pl.Series, values: Floats, parsed_row_mask: Mask, labels: Labels
) -> LoadResult:
    """Keep the selected rows. `ids` and `labels` cover the whole table, and `values` covers `parsed_row_mask`."""
    selection = selector.build_selection()
    is_selected = selection.row_mask[parsed_row_mask]
    labels, label_notes = _select_usable_labels(selector, labels, selection.row_mask)
    dataset = Dataset(
        schema=schema,
        ids=ids.filter(selection.row_mask),
        values=values if is_selected.all() else values[is_selected],
        labels=labels,
        sources=tuple(raw_table.origin.filename for raw_table in selector.table.raw_tables),
        cards=_read_cards(selector, schema, selection.row_mask),
    )
    notes = [*selection.notes, *label_notes]
    return LoadResult(dataset, selection.days, selection.range_description, selection.skipped_rows, notes)


def _read_cards(selector: RowSelector, schema: Schema, row_mask: Mask) -> Integers | None:
    table = selector.table
    card_name = table.options.card or (schema.history.card if schema.history else None)
    if card_name is None:
        return None
    return hash_column(
        table.get_text(table.require_column(card_name, format_option("card"))).filter(row_mask), KeyHasher()
    )


def _read_card_frauds(
    selector: RowSelector, schema: Schema, is_fraud: Mask, history_columns: HistoryColumns | None
) -> CardFrauds | None:
    """Return the frauds of the whole table, or None if it has no card or no time."""
    row_mask = is_fraud & selector.valid_mask
    if selector.times is None or (cards := _read_cards(selector, schema, row_mask)) is None:
        return None
    label_times = np.full(len(cards), np.nan) if history_columns is None else history_columns.label_times[row_mask]
    return CardFrauds(cards, selector.times[row_mask], label_times)


def _select_usable_labels(selector: RowSelector, labels: Labels, row_mask: Mask) -> tuple[Labels, list[str]]:
    """Return the `labels` of `row_mask`, with UNKNOWN for those that `legitimate_after` makes too recent, and notes.

    Raise `InputError` if the labels are selective, or if all of them are too recent.
    """
    times, valid_mask = selector.times, selector.valid_mask
    if selector.table.options.legitimate_after is None or times is None:
        reject_selective_labels(labels[valid_mask], None if times is None else times[valid_mask], row_mask[valid_mask])
        return labels[row_mask], []
    labels, option = labels[row_mask], format_option("legitimate_after")
    is_immature = find_immature_labels(labels, times[row_mask])
    if not is_immature.any():
        return labels, []
    labels[is_immature] = UNKNOWN
    if (labels == UNKNOWN).all():
        raise InputError(
            f"Every selected row is more recent than {option} allows, so no label can be used. "
            "Select earlier days, or specify a shorter age."
        )
    return labels, [
        f"Left out {format_count(int(is_immature.sum()), 'label')} more recent than {option} allows, "
        "because the other rows of that period have no label yet."
    ]


def _describe_unseen_categories(dataset: Dataset) -> list[str]:
    schema = dataset.schema
    occurrences = ", ".join(
        f"{quote_value(schema.names[column_index])} in {format_count(row_count, 'row')}"
        for column_index in schema.get_columns("category")
        if (row_count := int(np.count_nonzero(dataset.values[:, column_index] == UNSEEN_CATEGORY)))
    )
    return [f"Categories unseen in training are scored as rare categories: {occurrences}."] if occurrences else []


def _reject_label_leakage(dataset: Dataset, kept_names: tuple[str, ...]) -> None:
    labelled_indices = np.flatnonzero(dataset.labels != UNKNOWN)
    is_fraud = dataset.labels[labelled_indices] == FRAUD
    reasons_by_name = {
        field.name: reason
        for column_index, field in enumerate(dataset.schema.fields)
        # The time and the amount cannot leak, because they are always available when a transaction arrives.
        if field.kind not in ("time", "amount")
        and field.name not in kept_names
        and (reason := detect_label_leakage(field, dataset.values[labelled_indices, column_index], is_fraud))
    }
    if reasons_by_name:
        causes = " ".join(
            f"The column {quote_value(name)} leaks the label: {reason}." for name, reason in reasons_by_name.items()
        )
        ignore_options = " ".join(f"{format_option('ignore')} {quote_value(name)}" for name in reasons_by_name)
        raise InputError(
            f"{causes} Exclude it with {ignore_options}. "
            f"If its value is available when a transaction arrives, include it with {format_option('keep')}."
        )
