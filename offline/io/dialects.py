"""Detection of the separator and the header of delimited text, which may follow a preamble such as a title."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from ...detector.errors import InputError
from .files import SUPPORTED_FORMATS, FileContent, TableOrigin
from .limits import check_shape
from .quoting import unquote_name

_SEPARATORS = ",;\t|"
_MAX_PREAMBLE_LINES = 50
_SAMPLE_ROW_COUNT = 500
_HEAD_BYTES = 2**21
_DIGIT_PATTERN = re.compile(r"\d")
_LETTER_PATTERN = re.compile(r"[^\W\d_]")
# Matches a cell that is a float, a date or a time of day. A line with such a cell is not a header.
_DATA_VALUE_PATTERN = re.compile(
    r"(?:^|[,;\t|])[\s\"'=]*(?:-?\d+\.\d+(?:e[+-]?\d+)?[\s\"']*(?:$|[,;\t|])|\d+[-/.:]\d+[-/.:]\d+)"
)

csv.field_size_limit(2**24)


@dataclass(frozen=True)
class Dialect:
    """The structure of a delimited file, as detected from its first lines."""

    separator: str
    column_names: list[str]  # an empty string for an unnamed column
    raw_header: list[str]  # the header's cells before normalization
    leading_lines: list[str]  # the lines before the first data row, including the header
    preamble_line_count: int  # the number of lines above the header that contain text
    sample_rows: list[list[str]]  # the first non-empty data rows
    is_well_formed: bool  # whether polars can parse the sampled lines without repair

    @property
    def has_units_row(self) -> bool:
        """Whether the first row has no number while the next rows have several, like a second header line."""
        numeric_cell_counts = [sum(bool(_DIGIT_PATTERN.search(cell)) for cell in row) for row in self.sample_rows[:10]]
        return len(numeric_cell_counts) > 2 and numeric_cell_counts[0] == 0 and min(numeric_cell_counts[1:]) > 2


class _HeaderCandidate(NamedTuple):
    score: float
    line_index: int
    separator: str


def iter_lines(data: FileContent) -> io.TextIOWrapper:
    """Iterate over the UTF-8 lines of `data`, keeping their line endings and dropping a byte-order mark."""
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")


def detect_dialect(origin: TableOrigin, data: FileContent, is_known_name: Callable[[str], bool]) -> Dialect:
    """Detect the dialect of `data`. Raise an `InputError` that names `origin` if it is not text with a header.

    A file may have a single column, such as a list of ids, if its first line satisfies `is_known_name`.
    """
    lines = _read_head_lines(origin, data)
    best_candidate = max(
        (candidate for separator in _SEPARATORS for candidate in _iter_header_candidates(lines, separator)),
        key=lambda candidate: (candidate.score, -candidate.line_index),
        default=None,
    )
    if (best_candidate is None or best_candidate.score < 1) and is_known_name(
        unquote_name(lines[0].strip().strip('"'))
    ):
        best_candidate = _HeaderCandidate(1, 0, ",")
    if best_candidate is None or best_candidate.score == 0:
        raise InputError(
            f"{origin.display_name} has no header: none of its first {_MAX_PREAMBLE_LINES} lines has two or more "
            f"column names separated by commas, semicolons, tabs or pipes. "
            f"Save it as {SUPPORTED_FORMATS}, with column names."
        )
    _, header_index, separator = best_candidate
    reader = csv.reader(lines[header_index:], delimiter=separator, skipinitialspace=True)
    header = next(reader)
    check_shape(origin.display_name, len(header))
    leading_lines = lines[: header_index + reader.line_num]
    sample_rows = [row for row in islice(reader, _SAMPLE_ROW_COUNT) if "".join(row).strip()]
    return Dialect(
        separator=separator,
        column_names=_normalize_column_names(header, sample_rows),
        raw_header=header,
        leading_lines=leading_lines,
        preamble_line_count=sum(bool(re.search(r"\w", line)) for line in lines[:header_index]),
        sample_rows=sample_rows,
        is_well_formed=not any(line.endswith("\r") or f'{separator} "' in line for line in lines),
    )


def _read_head_lines(origin: TableOrigin, data: FileContent) -> list[str]:
    """Decode enough complete lines of `data` for the preamble, the header and the sample rows."""
    head = data[:_HEAD_BYTES]
    if len(head) < len(data):
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
        if not head:
            raise InputError(
                f"{origin.display_name} has no line ending in its first {_HEAD_BYTES // 2**20} MiB. "
                f"Save it as {SUPPORTED_FORMATS}."
            )
    lines = list(islice(iter_lines(head), _MAX_PREAMBLE_LINES + _SAMPLE_ROW_COUNT))
    if "\0" in lines[0]:
        raise InputError(f"{origin.display_name} is not UTF-8 text. Save it as {SUPPORTED_FORMATS}, in UTF-8.")
    return lines


def _iter_header_candidates(lines: list[str], separator: str) -> Iterator[_HeaderCandidate]:
    """Yield each possible header, scored by its number of distinct names and by the widths of the following rows."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line_index = [], 0
    for row in islice(reader, 2 * _MAX_PREAMBLE_LINES):
        if "".join(row).strip():
            rows.append((line_index, row))
        line_index = reader.line_num
    for row_index, (line_index, row) in enumerate(rows):
        if line_index < _MAX_PREAMBLE_LINES and len(row) > 1 and not _DATA_VALUE_PATTERN.search(lines[line_index]):
            names = {cell for cell in row if _LETTER_PATTERN.search(cell)}
            following_widths = [len(following_row) for _, following_row in rows[row_index + 1 :]]
            # The widths may differ by one, because of an index column or a trailing separator.
            matching_count = sum(width > 1 and abs(width - len(row)) <= 1 for width in following_widths)
            matches_width = 2 * matching_count >= len(following_widths) if following_widths else row_index == 0
            yield _HeaderCandidate(len(names) * (1 if matches_width else 0.1), line_index, separator)


def _normalize_column_names(header: list[str], sample_rows: list[list[str]]) -> list[str]:
    """Unquote `header`, collapse its whitespace, and align it with the modal width of `sample_rows`."""
    names = [" ".join(unquote_name(cell).split()) for cell in header]
    row_width = Counter(map(len, sample_rows)).most_common(1)[0][0] if sample_rows else len(names)
    while len(names) > row_width and not names[-1]:
        names.pop()
    # R writes a column of row numbers that has no cell in the header.
    if row_width == len(names) + 1 and any(row[-1].strip() for row in sample_rows):
        first_cells = [row[0] for row in sample_rows]
        if len(sample_rows) > 2 and first_cells == [str(number) for number in range(1, len(sample_rows) + 1)]:
            names.insert(0, "")
    return names
