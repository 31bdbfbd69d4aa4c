"""Parses columns into the value matrix, with the field types that a worker applies to events."""

import math
from collections.abc import Sequence
from itertools import batched

import numpy as np
import polars as pl

from ...detector.arrays import Floats, Mask
from ...detector.field_types.base import InvalidValueError
from ...detector.field_types.factory import create_field_type
from ...detector.field_types.number import NumberType
from ...detector.field_types.placeholder_dates import PLACEHOLDER_DESCRIPTION
from ...detector.schema import UNSEEN_CATEGORY, Field
from ..formatting import quote_value
from ..io.bad_rows import BadRowCollector
from ..io.table import Table
from .time_parser import parse_times

_FIRST_ERROR_CODE = UNSEEN_CATEGORY - 1  # below every valid category or boolean
_BLOCK_COLUMNS = 16
_BLOCK_ROWS = 2048


def parse_column(table: Table, column_name: str, field: Field, row_mask: Mask, bad_rows: BadRowCollector) -> Floats:
    """Return the values of `column_name` as `field` for all rows. Add the invalid rows of `row_mask` to `bad_rows`."""
    requirement = "every row needs a time" if field.kind == "time" else "it had no missing values in training"
    match field.kind:
        case "category" | "boolean":
            values, invalid_masks = _parse_distinct_values(table, column_name, field)
        case "time" | "timestamp":
            times = parse_times(table, column_name, field)
            values, invalid_masks = times.seconds, times.invalid_masks
            if not field.optional:
                invalid_masks[f"is {PLACEHOLDER_DESCRIPTION}, and {requirement}"] = times.is_placeholder
        case "number" | "amount" | "history":
            values, is_unparsed = table.parse_numbers(column_name)
            is_too_large = NumberType.find_out_of_range(values)
            invalid_masks = {"is too large for a 32-bit float": is_too_large, "is not a number": is_unparsed}
    for predicate, is_invalid in invalid_masks.items():
        bad_rows.add_invalid_cells(row_mask & is_invalid, column_name, f"which {predicate}")
    if not field.optional:
        message = f"{quote_value(column_name)} has no value, and {requirement}"
        bad_rows.add_rows(row_mask & np.isnan(values), lambda _: message)
    return values


def parse_value_matrix(
    table: Table, column_names: Sequence[str], fields: Sequence[Field], row_mask: Mask, bad_rows: BadRowCollector
) -> Floats:
    """Return the value matrix of the rows of `row_mask`, including those that this adds to `bad_rows`.

    Each of `column_names` is parsed as the field at the same index of `fields`.
    """
    row_selector = _convert_to_slice_if_contiguous(row_mask)
    values = np.empty((int(row_mask.sum()), len(fields)))
    # Writing in blocks of rows and columns makes the matrix pass through the CPU cache fewer times.
    for column_indices in batched(range(len(fields)), _BLOCK_COLUMNS, strict=False):
        columns = [
            parse_column(table, column_names[index], fields[index], row_mask, bad_rows)[row_selector]
            for index in column_indices
        ]
        column_block = slice(column_indices[0], column_indices[-1] + 1)
        for start in range(0, len(values), _BLOCK_ROWS):
            row_block = slice(start, start + _BLOCK_ROWS)
            values[row_block, column_block] = np.array([column[row_block] for column in columns]).T
    return values


def _convert_to_slice_if_contiguous(row_mask: Mask) -> slice | Mask:
    """Indexing with a slice makes no copy."""
    start, row_count = int(row_mask.argmax()), int(row_mask.sum())
    return slice(start, start + row_count) if row_mask[start : start + row_count].all() else row_mask


def _parse_distinct_values(table: Table, column_name: str, field: Field) -> tuple[Floats, dict[str, Mask]]:
    """Apply the type of `field` to each distinct cell. Return the values, and the invalid cells' masks by predicate."""
    field_type = create_field_type(field, table.timezone)
    error_codes: dict[str, float] = {}

    def parse_cell(cell: str | float) -> float:
        try:
            return field_type.parse(cell)
        except InvalidValueError as error:
            predicate = "is neither true nor false" if field.kind == "boolean" else str(error)
            return error_codes.setdefault(predicate, _FIRST_ERROR_CODE - len(error_codes))

    values = table.map_distinct_values(column_name, parse_cell, pl.Float64).to_numpy()
    invalid_masks = {predicate: values == code for predicate, code in error_codes.items()}
    return np.where(values <= _FIRST_ERROR_CODE, math.inf, values) if error_codes else values, invalid_masks
