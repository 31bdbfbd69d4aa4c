"""Selection of the valid rows of a table on the requested days."""

from dataclasses import dataclass

from ...detector.arrays import Floats, Mask
from ...detector.errors import InputError, format_option
from ...detector.schema import Field
from ..formatting import format_count
from ..inference.column_types import infer_column_date_format
from ..inference.field_fitting import fit_field
from ..inference.field_parser import parse_column
from ..io.bad_rows import BadRow, BadRowCollector
from ..io.table import Table
from .days import DayIndex


@dataclass(frozen=True)
class RowSelection:
    """The selected rows of a table, and the messages that describe them."""

    row_mask: Mask
    days: DayIndex | None  # covers the selected rows; None if there is no time column
    range_description: str
    skipped_rows: tuple[BadRow, ...]
    notes: list[str]


class RowSelector:
    """Tracks which rows of `table` remain selected while its columns are parsed.

    `valid_mask` has the well-formed rows with a valid time in `time_column`, which is read as a model's
    `time_field`, if any. `requested_mask` has those of them that match the `day` option. Callers add to `bad_rows` and
    `notes` as they parse, and then call `build_selection`.
    """

    def __init__(self, table: Table, time_column: str | None, time_field: Field | None = None) -> None:
        self.table = table
        self.bad_rows = BadRowCollector(table)
        self.notes = [note for raw_table in table.raw_tables for note in raw_table.notes]
        self.times: Floats | None = None
        self._days: DayIndex | None = None
        # A row without a valid time could belong to any day, so it is invalid regardless of the requested days.
        if time_column:
            if time_field is None:
                time_field = Field(time_column, "time", date_format=infer_column_date_format(table, time_column))
                time_field = fit_field(table, time_field, ~self.bad_rows.mask)
            self.times = parse_column(table, time_column, time_field, ~self.bad_rows.mask, self.bad_rows)
        self.valid_mask = self.requested_mask = ~self.bad_rows.mask
        if not self.valid_mask.any():
            raise self.bad_rows.make_no_valid_rows_error()
        if self.times is not None:
            self._days = DayIndex.from_times(self.times, self.valid_mask, table.timezone)
        if (day_range := table.options.day) is not None:
            if self._days is None:
                raise InputError(
                    f"{format_option('day')} requires a time column, and {table.display_name} has none. "
                    f"Specify one with {format_option('time')}."
                )
            self.requested_mask = self._days.match_day_range(str(day_range), self.valid_mask, table.display_name)

    def require_valid_rows(self) -> Mask:
        """Return the mask of the requested rows that are not in `bad_rows`. Raise `InputError` if there are none."""
        row_mask = self.requested_mask & ~self.bad_rows.mask
        if not row_mask.any():
            raise self.bad_rows.make_no_valid_rows_error()
        return row_mask

    def build_selection(self) -> RowSelection:
        """Return the current selection. Raise `InputError` if it is empty, or if invalid rows may not be skipped."""
        row_mask = self.require_valid_rows()
        skipped_rows = self.bad_rows.resolve_skipped_rows()
        days = self._days.select_rows(row_mask) if self._days else None
        if days and self.times is not None:
            range_description = days.describe_time_range(self.times[row_mask])
        else:
            range_description = f"Selected {format_count(int(row_mask.sum()), 'row')}."
        notes = [range_description, *self.notes]
        if skipped_rows:
            notes.append(f"Skipped {format_count(len(skipped_rows), 'row')}:")
            notes.extend(f"  {row}" for row in skipped_rows)
        return RowSelection(row_mask, days, range_description, skipped_rows, notes)
