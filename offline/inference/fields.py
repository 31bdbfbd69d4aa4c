"""Inference of a model's fields from the columns of a training table."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec.structs import replace

from ...detector.arrays import Floats, Mask
from ...detector.errors import InputError, format_option
from ...detector.privacy.card_numbers import contains_card_number, mask_card_numbers
from ...detector.privacy.sensitive_data import SensitiveData
from ...detector.schema import Field, normalize_name
from ..formatting import escape_unprintable, format_count, format_list, quote_value
from ..io.bad_rows import BadRowCollector
from ..io.limits import MAX_CATEGORIES
from ..io.table import Table
from .code_columns import has_code_values, is_code_name, is_entity_name
from .column_roles import ColumnRoles, resolve_column_names
from .column_types import infer_column_date_format, infer_column_type
from .exclusion import find_entity_exclusion_reason, find_numeric_exclusion_reason, find_text_exclusion_reason
from .field_fitting import fit_field
from .field_parser import parse_column
from .sensitive_columns import classify_categories, classify_numbers, protect_categories
from .time_dependence import find_time_exclusion_reason

EXCLUDED = "excluded"

_MAX_NAME_WIDTH = 40
_MAX_LISTED_COLUMNS = 10


@dataclass(frozen=True)
class ColumnUsage:
    """How training uses a column, for display to the user."""

    name: str
    usage: str  # a field kind, "label", "id" or EXCLUDED
    detail: str = ""  # a summary of the values, or the reason for the exclusion


@dataclass(frozen=True)
class _TrainingRows:
    """The rows of a table that decide exclusions. Each array covers the whole table."""

    mask: Mask
    times: Floats | None  # None if the model has no time field
    is_fraud: Mask

    def find_time_exclusion_reason(self, field: Field, values: Floats) -> str | None:
        """Apply `find_time_exclusion_reason` to `field`, whose `values` cover the rows of `mask`."""
        times = None if self.times is None else self.times[self.mask]
        return find_time_exclusion_reason(field, values, times, self.is_fraud[self.mask])


def infer_fields(
    table: Table, roles: ColumnRoles, row_mask: Mask, times: Floats | None, is_fraud: Mask
) -> tuple[list[Field], list[ColumnUsage]]:
    """Return the model fields of `table` under `roles`, and the usage of every column.

    Field kinds are inferred from all rows. Categories, optionality and exclusions depend only on the rows in
    `row_mask`, and on their `times` and `is_fraud`, which cover the whole table. Raise `InputError` if every column is
    excluded, or if a file lacks one of the fields.
    """
    kept_names = resolve_column_names(table, table.options.keep, "keep")
    category_names = resolve_column_names(table, table.options.category, "category")
    rows = _TrainingRows(row_mask, None if roles.time in roles.ignored else times, is_fraud)
    dropped_columns = {
        name: reason for raw_table in table.raw_tables for name, reason in raw_table.dropped_columns.items()
    }
    fields = []
    usages = [ColumnUsage(_format_column_name(name), EXCLUDED, reason) for name, reason in dropped_columns.items()]
    for name in table.column_names:
        if name == roles.label:
            usage, detail = "label", ""
        elif name == roles.id:
            usage, detail = "id", ""
        elif roles.clock and name == roles.clock.name:
            usage, detail = "time", f"times of day, joined with {quote_value(roles.time)}"
        elif name in roles.ignored:
            usage, detail = EXCLUDED, f"named by {format_option('ignore')}"
        elif contains_card_number(name):
            usage, detail = EXCLUDED, "a card number in its name"
        else:
            is_declared = name in category_names
            initial_field = Field(name, "category") if is_declared else _infer_initial_field(table, name, roles)
            field, detail = _evaluate_field(
                table, initial_field, rows, is_kept=name in kept_names, is_declared_category=is_declared
            )
            usage = field.kind if field else EXCLUDED
            if field:
                fields.append(field)
        usages.append(ColumnUsage(_format_column_name(name), usage, detail))
    _check_fields_in_all_files(table, fields)
    if not fields:
        reasons = "; ".join(
            f"{quote_value(column.name)}: {column.detail or column.usage}" for column in usages[:_MAX_LISTED_COLUMNS]
        )
        raise InputError(f"{table.display_name} has no feature column ({reasons}). Export more columns or more rows.")
    return fields, usages


def describe_columns(usages: Iterable[ColumnUsage]) -> str:
    """Format `usages` as aligned text with one line per column."""
    usages = list(usages)
    width = min(_MAX_NAME_WIDTH, max(len(column.name) for column in usages))
    return "\n".join(f"  {column.name:<{width}}  {column.usage:<9}  {column.detail}".rstrip() for column in usages)


def _format_column_name(column_name: str) -> str:
    return escape_unprintable(mask_card_numbers(column_name))


def _infer_initial_field(table: Table, column_name: str, roles: ColumnRoles) -> Field:
    if column_name == roles.time:
        return Field(column_name, "time", date_format=infer_column_date_format(table, column_name), clock=roles.clock)
    if column_name == roles.amount:
        return Field(column_name, "amount")
    field = infer_column_type(table, column_name)
    if field.kind == "number" and is_code_name(column_name) and has_code_values(table.parse_numbers(column_name)[0]):
        return Field(column_name, "category")
    return field


def _evaluate_field(
    table: Table, field: Field, rows: _TrainingRows, *, is_kept: bool, is_declared_category: bool
) -> tuple[Field | None, str]:
    """Return the completed `field` and a summary of its values, or None and the reason to exclude it.

    `is_kept` means that the `keep` option names the column, which disables the exclusion heuristics and admits
    personal data as hashed categories. It never admits card numbers or security codes. `is_declared_category` means
    that the `category` option names the column, which disables the heuristics but admits no personal data.
    """
    field = fit_field(table, field, rows.mask)
    if field.kind == "time":
        return field, _describe_date_format(field)
    if data_class := classify_numbers(table, field, rows.mask):
        if not is_kept:
            return None, data_class.value
        field = fit_field(table, Field(field.name, "category"), rows.mask)
    if field.kind == "category":
        category_keys = table.get_category_keys(field.name).filter(rows.mask)
        return _evaluate_category_field(category_keys, field, rows, is_kept=is_kept, is_declared=is_declared_category)
    bad_rows = BadRowCollector(table)
    values = parse_column(table, field.name, replace(field, optional=True), rows.mask, bad_rows)
    rows = dataclasses.replace(rows, mask=rows.mask & ~bad_rows.mask)
    values = values[rows.mask]
    present_values = values[~np.isnan(values)]
    missing_count = len(values) - len(present_values)
    if not len(present_values):
        return None, "empty"
    if field.kind != "amount" and not is_kept:
        if not missing_count and present_values.min() == present_values.max():
            return None, "constant"
        if field.kind == "number" and (reason := find_numeric_exclusion_reason(field.name, present_values)):
            return None, reason
        if reason := rows.find_time_exclusion_reason(field, values):
            return None, reason
    details = [_describe_date_format(field), _format_missing_rate(missing_count, len(values))]
    return replace(field, optional=missing_count > 0), ", ".join(filter(None, details))


def _evaluate_category_field(
    category_keys: pl.Series, field: Field, rows: _TrainingRows, *, is_kept: bool, is_declared: bool
) -> tuple[Field | None, str]:
    key_counts = category_keys.drop_nulls().alias("key").value_counts()
    categories = key_counts.sort("count", "key", descending=[True, False])["key"]
    missing_count = category_keys.null_count()
    if not len(categories):
        return None, "empty"
    data_class = classify_categories(field.name, categories)
    distinct_count = len(categories)
    is_truncated = distinct_count > MAX_CATEGORIES and (is_declared or is_entity_name(field.name))
    # The first classification examined only a sample of so many keys, and every stored key must be examined.
    if is_truncated:
        data_class = data_class or classify_categories(field.name, categories[:MAX_CATEGORIES])
    if not is_kept:
        if len(categories) == 1 and not missing_count:
            return None, "constant"
        if data_class:
            return None, data_class.value
        if not is_declared and (reason := _find_category_exclusion_reason(field, category_keys, categories, rows)):
            return None, reason
    if distinct_count > MAX_CATEGORIES and not is_truncated:
        reason = f"{distinct_count:,} distinct values, and the limit for categories is {MAX_CATEGORIES:,}"
        if is_kept:
            raise InputError(
                f"{format_option('keep')} names {quote_value(field.name)}, which has {reason}. "
                f"Group its values, exclude it, or use the most frequent ones with {format_option('category')}."
            )
        return None, reason
    stored_keys = tuple(categories[:MAX_CATEGORIES])
    field = protect_categories(replace(field, optional=missing_count > 0, categories=stored_keys), data_class)
    if not field.categories:
        return None, f"{data_class}, which {format_option('keep')} cannot include"
    details = [
        format_count(len(field.categories), "value"),
        f"the most frequent of {distinct_count:,}" if is_truncated else "",
        "card numbers removed" if data_class is SensitiveData.CARD_NUMBERS else "",
        "stored as hashes" if field.hashed else "",
        _format_missing_rate(missing_count, len(category_keys)),
    ]
    return field, ", ".join(filter(None, details))


def _find_category_exclusion_reason(
    field: Field, category_keys: pl.Series, categories: pl.Series, rows: _TrainingRows
) -> str | None:
    """Return the reason to exclude `field`, which has `category_keys` in `rows` and the distinct `categories`."""
    if is_entity_name(field.name):
        return find_entity_exclusion_reason(field.name, categories, category_keys.count())
    if reason := find_text_exclusion_reason(field.name, categories, category_keys.count()):
        return reason
    category_indices = category_keys.cast(pl.Enum(categories)).to_physical().cast(pl.Float64)
    return rows.find_time_exclusion_reason(field, category_indices.to_numpy())


def _describe_date_format(field: Field) -> str:
    return f"dates as {escape_unprintable(field.date_format)}" if field.date_format else ""


def _format_missing_rate(missing_count: int, row_count: int) -> str:
    if not missing_count:
        return ""
    return f"{missing_count / row_count:.0%} missing" if missing_count >= row_count / 100 else "under 1% missing"


def _check_fields_in_all_files(table: Table, fields: list[Field]) -> None:
    for raw_table in table.raw_tables:
        if raw_table.is_sparse:
            continue
        column_keys = raw_table.column_names_by_key
        if absent_names := [field.name for field in fields if normalize_name(field.name) not in column_keys]:
            raise InputError(
                f"{raw_table.origin.display_name} has no column {format_list(absent_names)}, which another input file "
                f"has. Use files with the same columns, or exclude these columns with {format_option('ignore')}."
            )
