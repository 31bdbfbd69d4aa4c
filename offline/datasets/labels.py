"""Resolution of each row's label from the label column, a label file and the row's age."""

import os
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from ...detector.arrays import Mask
from ...detector.errors import InputError, format_option
from ...detector.schema import BOOLEAN_WORDS, Schema, normalize_category, normalize_name
from ..formatting import format_count, format_list, quote_value
from ..inference.column_roles import ID_NAMES, LABEL_NAMES, find_conventional_column
from ..io.bad_rows import BadRowCollector
from ..io.numbers import MISSING_VALUE_TOKENS
from ..io.options import TableOptions
from ..io.table import Table, TableSource
from ..io.writers import remove_formula_escapes
from .dataset import FRAUD, LEGITIMATE, UNKNOWN, Labels
from .mangled_ids import MANGLED_ID_HINT, add_mangled_id_rows
from .selection import RowSelector

_INVALID_LABEL = -2


def read_label_file(
    path: str | os.PathLike[str], options: TableOptions | None = None, known_ids: pl.Series | None = None
) -> pl.DataFrame:
    """Read the label file at `path` as a frame with the columns `id` and `fraud`.

    `options` may specify the id column, the label column and the positive value. Empty labels are ignored, and the
    last label of a repeated id takes precedence. `known_ids` has the ids of the transactions, if available. Raise
    `InputError` if a column is absent, a row is invalid, or a spreadsheet has mangled an id.
    """
    return parse_label_table(open_label_table(path, options or TableOptions()), known_ids).drop("row")


def open_label_table(
    source: TableSource, options: TableOptions, timezone: str = "UTC", text_columns: Iterable[str | None] = ()
) -> Table:
    """Read the label file `source`, keeping its id and `text_columns` as text. `timezone` applies to naive dates."""
    options = replace(options, skip_bad_rows=False)
    return Table.from_source(source, options, timezone, [options.id, *ID_NAMES, *text_columns], allow_empty=True)


def parse_label_table(table: Table, known_ids: pl.Series | None = None, *, is_all_fraud: bool = False) -> pl.DataFrame:
    """Return what `read_label_file` does for `table`, and each label's index in `table` in the column `row`.

    With `is_all_fraud`, every row is a fraud, and `table` needs no label column.
    """
    options = table.options
    id_column = table.find_column(options.id) or find_conventional_column(ID_NAMES, table.column_names)
    label_column = table.find_column(options.label) or find_conventional_column(LABEL_NAMES, table.column_names)
    if not id_column or not (label_column or is_all_fraud):
        hint = f" To send every row as a fraud, run `fraudline labels` with {format_option('all_fraud')}."
        hint = hint if id_column else ""
        raise InputError(
            f"{table.display_name} has no {'label' if id_column else 'id'} column, only "
            f"{format_list(table.column_names)}. A label file requires the columns id and fraud.{hint}"
        )
    bad_rows = BadRowCollector(table)
    if label_column and not is_all_fraud:
        positive = _resolve_positive_value(table, label_column, options.positive)
        labels = _parse_label_column(table, label_column, positive, ~bad_rows.mask, bad_rows, require_positive=False)
    else:
        _reject_legitimate_rows(table, label_column)
        labels = np.full(len(table), FRAUD, np.int8)
    ids = remove_formula_escapes(table.get_text(id_column))
    bad_rows.add_rows(ids.is_null().to_numpy() & (labels != UNKNOWN), lambda _: "the label has no id")
    bad_rows.raise_if_any("Fix the file.")
    ids = _remove_zero_fractions(ids, known_ids)
    add_mangled_id_rows(table, id_column, ids.set(pl.Series(labels == UNKNOWN), None), known_ids, bad_rows)
    bad_rows.raise_if_any(MANGLED_ID_HINT)
    label_frame = pl.DataFrame({"id": ids, "fraud": labels == FRAUD}).with_row_index("row")
    return label_frame.filter(labels != UNKNOWN).unique("id", keep="last", maintain_order=True)


def resolve_labels(
    selector: RowSelector, label_column: str | None, ids: pl.Series, id_column: str | None, schema: Schema | None
) -> Labels:
    """Return the label of every row of the table of `selector`, and add notes and invalid rows to `selector`.

    Labels come from `label_column`, whose positive value defaults to that of `schema`. The label file is more recent,
    so it overrides them; it is joined on `ids`, which were read from `id_column`. The `legitimate_after` option then
    applies to the rows that are still unlabelled.
    """
    table, options = selector.table, selector.table.options
    positive_value = options.positive or (schema.positive if schema else None)
    labels = np.full(len(table), UNKNOWN, np.int8)
    if label_column:
        labels = _parse_label_column(
            table,
            label_column,
            positive_value,
            selector.requested_mask,
            selector.bad_rows,
            require_positive=bool(options.positive),
        )
    if options.labels:
        label_file_options = replace(options, id=id_column, label=label_column, positive=positive_value)
        labels = _join_label_frame(selector, labels, ids, read_label_file(options.labels, label_file_options, ids))
    if options.legitimate_after is not None:
        _mark_old_rows_legitimate(selector, labels, options.legitimate_after)
    return labels


def _reject_legitimate_rows(table: Table, label_column: str | None) -> None:
    """Raise `InputError` if `label_column` of `table`, whose rows are all said to be frauds, has a false value."""
    if label_column is None:
        return
    keys = table.get_category_keys(label_column).drop_nulls().unique()
    if false_values := sorted(key for key in keys if BOOLEAN_WORDS.get(key.lower()) == 0):
        raise InputError(
            f"{quote_value(label_column)} in {table.display_name} contains {format_list(false_values)}, so not every "
            f"row is a fraud. Omit {format_option('all_fraud')}, or remove that column."
        )


def _remove_zero_fractions(ids: pl.Series, known_ids: pl.Series | None) -> pl.Series:
    """Convert each of `ids` that is written like `17.0`, and is not in `known_ids`, to its integer."""
    integer_ids = ids.str.replace(r"^(\d+)\.0+$", "${1}")
    return integer_ids if known_ids is None else ids.zip_with(ids.is_in(known_ids.implode()), integer_ids)


def _join_label_frame(selector: RowSelector, labels: Labels, ids: pl.Series, label_frame: pl.DataFrame) -> Labels:
    """Return `labels`, overridden for each of `ids` that occurs in `label_frame`."""
    label_path = selector.table.options.labels
    file_ids, file_labels = label_frame["id"], label_frame["fraud"].cast(pl.Int8)
    joined_labels = ids.replace_strict(file_ids, file_labels, default=UNKNOWN).to_numpy()
    is_matched = joined_labels != UNKNOWN
    if len(label_frame) and not is_matched.any():
        raise InputError(
            f"No id in {label_path} is in {selector.table.display_name}: the label file has ids such as "
            f"{quote_value(file_ids[0])}, and the data has ids such as {quote_value(ids[0])}. "
            f"Specify the id column of the data with {format_option('id')}."
        )
    labelled_count = int((is_matched & selector.requested_mask).sum())
    unmatched_count = len(label_frame) - ids.filter(is_matched).n_unique()
    suffix = f"; {unmatched_count:,} of its ids are not in the data" if unmatched_count else ""
    selector.notes.append(f"{label_path} labelled {format_count(labelled_count, 'row')}{suffix}.")
    return np.where(is_matched, joined_labels, labels).astype(np.int8)


def _mark_old_rows_legitimate(selector: RowSelector, labels: Labels, min_age_seconds: float) -> None:
    """Set the unknown `labels` of requested rows that are at least `min_age_seconds` old to LEGITIMATE, in place."""
    if selector.times is None:
        raise InputError(
            f"{format_option('legitimate_after')} requires a time column, and {selector.table.display_name} has none. "
            f"Specify one with {format_option('time')}."
        )
    # Age is relative to the newest row, not to the current time, so that the same files produce the same model.
    cutoff_time = selector.times[selector.valid_mask].max() - min_age_seconds
    row_mask = (labels == UNKNOWN) & (selector.times <= cutoff_time) & selector.requested_mask
    labels[row_mask] = LEGITIMATE
    selector.notes.append(f"Counted {format_count(int(row_mask.sum()), 'unlabelled row')} as legitimate, based on age.")


def _resolve_positive_value(table: Table, label_column: str, positive_value: str | None) -> str | None:
    """Return the data's `positive_value` if it also applies to the label file `table`, or None to read booleans."""
    category_keys = table.get_category_keys(label_column).unique().drop_nulls()
    label_values = {key.lower() for key in category_keys} - set(MISSING_VALUE_TOKENS)
    if positive_value is None or not label_values <= BOOLEAN_WORDS.keys():
        return positive_value
    positive_key = normalize_category(positive_value).lower()
    is_boolean = positive_key in BOOLEAN_WORDS
    if normalize_name(label_column) == "fraud" or not (is_boolean or positive_key.lstrip("-").isdigit()):
        return None
    if not is_boolean and any(map(BOOLEAN_WORDS.get, label_values)):
        raise InputError(
            f"{quote_value(label_column)} in {table.display_name} contains {format_list(sorted(label_values))}, but "
            f"{quote_value(positive_value)} means fraud in the data, so these labels are ambiguous. "
            "Rename the column to fraud, and use the values true and false."
        )
    return positive_value


def _parse_label_column(
    table: Table,
    label_column: str,
    positive_value: str | None,
    row_mask: Mask,
    bad_rows: BadRowCollector,
    *,
    require_positive: bool,
) -> Labels:
    """Parse `label_column`. An invalid cell becomes UNKNOWN, and is added to `bad_rows` if it is in `row_mask`."""
    value_counts = table.map_categories(label_column, str.lower, pl.String).drop_nulls().alias("value").value_counts()
    label_values = value_counts.sort("count", "value", descending=[True, False])["value"].to_list()
    positive_key = normalize_category(positive_value).lower() if positive_value else None
    labels_by_value = _infer_label_mapping(label_values, positive_key, require_positive=require_positive)
    if labels_by_value is None:
        mismatch = f"None of them is {quote_value(positive_value)}. " if positive_value else ""
        raise InputError(
            f"The labels in {quote_value(label_column)} of {table.display_name} are {format_list(label_values)}. "
            f"{mismatch}Specify the value that means fraud with {format_option('positive')}, "
            f"or another column with {format_option('label')}."
        )

    def encode_label(key: str) -> int:
        return labels_by_value.get(key.lower(), UNKNOWN if key.lower() in MISSING_VALUE_TOKENS else _INVALID_LABEL)

    encoded_labels = table.map_categories(label_column, encode_label, pl.Int8)
    labels: Labels = encoded_labels.fill_null(UNKNOWN).to_numpy(writable=True)
    is_invalid = labels == _INVALID_LABEL
    valid_values = format_list(value for value in label_values if value in labels_by_value)
    bad_rows.add_invalid_cells(row_mask & is_invalid, label_column, f"but a label must be {valid_values} or empty")
    labels[is_invalid] = UNKNOWN
    return labels


def _infer_label_mapping(
    label_values: list[str], positive_key: str | None, *, require_positive: bool
) -> dict[str, int] | None:
    """Map each valid label value to its label, or return None if the user must specify the positive value.

    `label_values` is in descending order of frequency. If it has several values but not `positive_key`, they are read
    as booleans, unless `require_positive` is true.
    """
    present_values = [value for value in label_values if value not in MISSING_VALUE_TOKENS]
    if positive_key and (positive_key in label_values or len(present_values) <= 1):
        negative_key = next((value for value in present_values if value != positive_key), "none")
        return {negative_key: LEGITIMATE, positive_key: FRAUD}
    if positive_key and require_positive:
        return None
    boolean_mapping = {word: int(value) for word, value in BOOLEAN_WORDS.items()}
    # For pairs such as -1 and 1, or F and N, the boolean mapping would produce a single class or the wrong class.
    labels = [boolean_mapping.get(value) for value in present_values]
    if len(labels) == 2 and (None in labels or labels[0] == labels[1]):
        return None
    return boolean_mapping if not labels or labels[0] is not None else None
