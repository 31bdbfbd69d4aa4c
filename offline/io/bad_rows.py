"""Collection of invalid rows, which are an error unless `skip_bad_rows` is set."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...detector.arrays import Mask
from ...detector.errors import InputError, format_option
from ..formatting import format_count, quote_value
from .table import Table


@dataclass(frozen=True)
class BadRow:
    """The location of an invalid row, and the reason why it is invalid."""

    file: str
    row_number: int  # 1-based, among the file's data rows
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, row {self.row_number:,}: {self.reason}"


class BadRowCollector:
    """Accumulates the invalid rows of `table` in `mask`, starting with its malformed rows.

    Reasons are formatted only for the rows that are reported. A row's first reason takes precedence.
    """

    def __init__(self, table: Table) -> None:
        self.mask: Mask = np.zeros(len(table), bool)
        self._table = table
        self._causes: list[tuple[Mask, Callable[[int], str]]] = []
        is_malformed = self.mask.copy()
        is_malformed[list(table.malformed_rows)] = True
        self.add_rows(is_malformed, table.malformed_rows.__getitem__)

    def add_rows(self, row_mask: Mask, get_reason: Callable[[int], str]) -> None:
        """Mark the rows in `row_mask` as invalid. `get_reason` maps a row index to its reason."""
        if row_mask.any():
            self._causes.append((row_mask, get_reason))
            self.mask = self.mask | row_mask

    def add_invalid_cells(self, row_mask: Mask, column_name: str, reason: str) -> None:
        """Mark the rows in `row_mask` as invalid, quoting each row's cell of `column_name` before `reason`."""

        def describe_cell(row_index: int) -> str:
            cell = self._table.get_cell_text(column_name, row_index)
            return f"{quote_value(column_name)} is {quote_value(cell)}, {reason}"

        self.add_rows(row_mask, describe_cell)

    def resolve_skipped_rows(self) -> tuple[BadRow, ...]:
        """Return the invalid rows. Raise `InputError` if there are any and `skip_bad_rows` is not set."""
        if not self._table.options.skip_bad_rows:
            self.raise_if_any(f"Fix the file, or use {format_option('skip_bad_rows')} to skip and list invalid rows.")
        return tuple(map(self._describe_row, np.flatnonzero(self.mask).tolist()))

    def raise_if_any(self, hint: str) -> None:
        """Raise an `InputError` that describes the first invalid row, if there is one, and ends with `hint`."""
        if row_count := int(self.mask.sum()):
            remainder = f" Found {format_count(row_count - 1, 'more invalid row')}." if row_count > 1 else ""
            raise InputError(f"{self._describe_first_row()}.{remainder} {hint}")

    def make_no_valid_rows_error(self) -> InputError:
        """Build the error for a selection in which every row is invalid."""
        return InputError(f"{self._describe_first_row()}. No other row is valid either. Fix the file.")

    def _describe_first_row(self) -> BadRow:
        return self._describe_row(int(self.mask.argmax()))

    def _describe_row(self, row_index: int) -> BadRow:
        reason = next(get_reason(row_index) for row_mask, get_reason in self._causes if row_mask[row_index])
        return BadRow(*self._table.resolve_row_location(row_index), reason)
