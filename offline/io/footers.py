"""Removal of a trailing totals row or code fence from delimited text."""

import csv
import re

from ...detector.errors import InputError
from .dialects import Dialect
from .files import FileContent, TableOrigin

_TAIL_BYTES = 2**16
_TOTALS_ROW_PATTERN = re.compile(rb"[\s\",;|]*((?:grand )?totals?|sum):?[\s\",;|][-+\d\s\".,;|eE]*", re.IGNORECASE)


def strip_footer(origin: TableOrigin, data: FileContent, dialect: Dialect) -> tuple[FileContent, list[str]]:
    """Return `data` without its footer, and the notes for the user.

    Raise an `InputError` that names `origin` if, under `dialect`, the last line could be totals or a transaction.
    """
    tail = data[-_TAIL_BYTES:]
    last_line = tail.rstrip(b" \t\r\n,;|").rpartition(b"\n")[2]
    offset_in_tail = tail.rfind(last_line)
    footer_offset = len(data) - len(tail) + offset_in_tail
    if last_line == b"```":
        return data[:footer_offset], []
    match = _TOTALS_ROW_PATTERN.fullmatch(last_line + b" ")
    # "Total" is also a merchant name, so the keyword must not occur in any other row.
    if not match or data.find(match[1], data.find(b"\n", 0), footer_offset) >= 0:
        return data, []
    _reject_ambiguous_totals_row(origin, tail[offset_in_tail:].decode().strip(), match[1].decode(), dialect)
    return data[:footer_offset], [f"Skipped the last line of {origin.display_name}, which contains totals."]


def _reject_ambiguous_totals_row(origin: TableOrigin, footer: str, keyword: str, dialect: Dialect) -> None:
    """Raise `InputError` unless `footer` has empty cells, or has `keyword` in a column of numbers or dates."""
    cells = next(csv.reader([footer.splitlines()[0]], delimiter=dialect.separator))
    column_index = next(index for index, cell in enumerate(cells) if keyword in cell)
    sample_cells = [row[column_index] for row in dialect.sample_rows if column_index < len(row)]
    is_complete_row = len(cells) == len(dialect.column_names) and all(map(str.strip, cells))
    if is_complete_row and any(cell[:2].isalpha() and keyword not in cell for cell in sample_cells):
        raise InputError(
            f"The last line of {origin.display_name} could be totals, or a transaction with the name {keyword}. "
            "Delete the line if it contains totals; otherwise move it up by one line."
        )
