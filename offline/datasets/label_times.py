"""The times at which frauds were reported."""

from dataclasses import replace

import numpy as np
import polars as pl

from ...detector.arrays import Floats, Mask
from ...detector.field_types.time_units import EPOCH_WINDOW_SECONDS
from ...detector.schema import DAY, Field, FieldKind
from ..inference.column_roles import ID_NAMES, find_conventional_column
from ..inference.column_types import infer_column_date_format
from ..inference.field_fitting import fit_field
from ..inference.field_parser import parse_column
from ..io.bad_rows import BadRowCollector
from ..io.table import Table
from ..io.writers import remove_formula_escapes
from .selection import RowSelector


def read_label_times(selector: RowSelector, column_name: str | None, ids: pl.Series, row_mask: Mask) -> Floats:
    """Return the time in `column_name` for each row of the table of `selector`, or NaN.

    The column may be in the table, and in the label file, which is joined on `ids` and takes precedence. The rows of
    `row_mask` whose time is invalid are added to the selector's bad rows.
    """
    table, options = selector.table, selector.table.options
    assert selector.times is not None
    is_relative = bool(np.quantile(selector.times[selector.valid_mask], 0.01) < EPOCH_WINDOW_SECONDS)
    times = parse_label_times(table, column_name, row_mask, selector.bad_rows, has_relative_clock=is_relative)
    if column_name is None or options.labels is None:
        return times
    file_options = replace(options, skip_bad_rows=False)
    label_table = Table.from_source(
        options.labels, file_options, table.timezone, [options.id, *ID_NAMES], allow_empty=True
    )
    id_column = label_table.find_column(options.id) or find_conventional_column(ID_NAMES, label_table.column_names)
    if id_column is None or not len(label_table):
        return times
    bad_rows = BadRowCollector(label_table)
    file_times = parse_label_times(label_table, column_name, ~bad_rows.mask, bad_rows, has_relative_clock=is_relative)
    bad_rows.raise_if_any("Fix the file.")
    reports = pl.DataFrame({"id": remove_formula_escapes(label_table.get_text(id_column)), "time": file_times})
    reports = reports.drop_nulls().unique("id", keep="last")
    joined_times = ids.replace_strict(reports["id"], reports["time"], default=np.nan).to_numpy()
    return np.where(np.isnan(joined_times), times, joined_times)


def parse_label_times(
    table: Table, column_name: str | None, row_mask: Mask, bad_rows: BadRowCollector, *, has_relative_clock: bool
) -> Floats:
    """Return `column_name` of `table` in seconds, with NaN where it is empty, invalid or absent.

    A date without a clock time is the end of its day.
    The invalid rows of `row_mask` are added to `bad_rows`. With `has_relative_clock`, the transactions' times are
    counted from a start, so a small number is a time and not a placeholder.
    """
    if (column_name := table.find_column(column_name)) is None:
        return np.full(len(table), np.nan)
    date_format = infer_column_date_format(table, column_name)
    kind: FieldKind = "time" if has_relative_clock and not date_format else "timestamp"
    field = Field(column_name, kind, optional=True, date_format=date_format)
    times = parse_column(table, column_name, fit_field(table, field, row_mask), row_mask, bad_rows)
    if date_format and "%H" not in date_format and "%I" not in date_format:
        times = times + (DAY - 1)  # from midnight, the rest of that day would see the report before it was made
    return np.where(np.isfinite(times), times, np.nan)
