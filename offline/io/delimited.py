"""Reader for CSV and other delimited text.

A well-formed file is parsed once, by polars, with its float columns typed. Polars pads short rows with nulls and can
merge lines at a stray quote, so its result is verified against the bytes. If that fails, the standard library's slower
and stricter reader rewrites the file, and polars parses the rewritten text.
"""

import csv
import io
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from ...detector.errors import InputError
from ..formatting import format_count
from .dialects import Dialect, detect_dialect, iter_lines
from .files import FileContent, MappedFile, TableOrigin
from .footers import strip_footer
from .limits import check_shape
from .numbers import MISSING_VALUE_TOKENS
from .options import DecimalMark
from .quoting import may_have_quoted_cells, unquote_cells, unquote_name
from .raw_table import RawTable, check_unique_column_names

_DECIMAL_CHARACTERS: dict[DecimalMark, str] = {"point": ".", "comma": ","}
_MAX_CATEGORICAL_VALUES = 50
_COUNT_CHUNK_BYTES = 2**18
_SPACES_AFTER_QUOTE_PATTERN = rb'" +(?=[,;|\t\r\n]|$)'
_OPENING_SINGLE_QUOTE_PATTERN = rb"[,;|\t\r\n] *'"
_SEPARATOR_ONLY_LINE_PATTERN = rb"\n[ \t\"]*[,;|\t][ \t\",;|]*\r?(\n|$)"


@dataclass
class _ParsePlan:
    """The arguments of the polars CSV parser. Each column's key is its index as a string."""

    separator: str
    decimal_mark: DecimalMark
    dtypes: dict[str, Any] = field(default_factory=dict)
    missing_tokens: dict[str, str] = field(default_factory=dict)

    @property
    def float_columns(self) -> list[str]:
        return [column_key for column_key, dtype in self.dtypes.items() if dtype == pl.Float64]

    def scan_csv(self, data: FileContent, skip_lines: int = 0, dtypes: dict[str, Any] | None = None) -> pl.LazyFrame:
        """Scan `data` after its first `skip_lines` lines. `dtypes` overrides the plan's column types."""
        return pl.scan_csv(
            data.path if isinstance(data, MappedFile) else data,
            glob=False,
            has_header=False,
            separator=self.separator,
            skip_lines=skip_lines,
            schema=dtypes or self.dtypes,
            null_values=self.missing_tokens or None,
            decimal_comma=self.decimal_mark == "comma",
            raise_if_empty=False,
        )


def read_delimited(
    origin: TableOrigin, data: FileContent, is_text_column: Callable[[str], bool], decimal_mark: DecimalMark | None
) -> RawTable:
    """Parse `data`, the delimited text of `origin`.

    A column whose name satisfies `is_text_column` stays text even if it looks numeric. `decimal_mark` is the user's
    explicit choice, or None to infer it.
    """
    dialect = detect_dialect(origin, data, is_text_column)
    check_unique_column_names(origin, filter(None, dialect.column_names))
    data, notes = strip_footer(origin, data, dialect)
    if dialect.preamble_line_count:
        preamble = format_count(dialect.preamble_line_count, "line")
        notes.append(f"Skipped {preamble} above the header of {origin.display_name}.")
    data_line_count = _count_character(data, "\n") + (data[-1:] != b"\n") - len(dialect.leading_lines)
    check_shape(origin.display_name, len(dialect.column_names), data_line_count)

    plan = _build_parse_plan(dialect, data, is_text_column, decimal_mark)
    malformed_rows: dict[int, str] = {}
    frame = _parse_well_formed(data, dialect, plan, data_line_count)
    if frame is None:
        data, malformed_rows = _repair_rows(origin, data, dialect)
        frame = _parse_repaired(data, plan)
    if may_have_quoted_cells(data):
        frame = pl.DataFrame(list(map(unquote_cells, frame)))

    names_by_key = {str(index): name for index, name in enumerate(dialect.column_names) if name}
    unnamed_keys = [str(index) for index, name in enumerate(dialect.column_names) if not name]
    dropped_columns = {
        f"(column {int(key) + 1})": "has no name" for key in unnamed_keys if frame[key].null_count() < len(frame)
    }
    return RawTable(
        origin,
        frame.drop(unnamed_keys).rename(names_by_key),
        dropped_columns=dropped_columns,
        malformed_rows=malformed_rows,
        notes=notes,
        is_delimited=True,
        default_decimal_mark=None if dialect.separator == ";" else "point",
        parsed_decimal_marks={plan.decimal_mark} if plan.float_columns else set(),
        parsed_missing_tokens=set(plan.missing_tokens.values()),
    )


def _count_character(data: FileContent, character: str) -> int:
    """Count `character` in `data`. This is several times faster than `bytes.count`, and releases the GIL."""
    byte_values = np.frombuffer(data, np.uint8)
    return sum(
        int(np.count_nonzero(byte_values[start : start + _COUNT_CHUNK_BYTES] == ord(character)))
        for start in range(0, len(byte_values), _COUNT_CHUNK_BYTES)
    )


def _build_parse_plan(
    dialect: Dialect, data: FileContent, is_text_column: Callable[[str], bool], explicit_mark: DecimalMark | None
) -> _ParsePlan:
    """Assign Float64 to the columns whose sample rows are unambiguous floats, and a text type to the others.

    This is only an optimization: parsing still validates every row.
    """
    # In decimal-comma mode polars also reads a point as a decimal mark, although it may be a thousands separator.
    # That mode is therefore safe only if no row contains a point.
    has_points = data.find(b".", data.find(b"\n", 0)) >= 0
    plan = _ParsePlan(dialect.separator, "point" if has_points else "comma")
    mark = re.escape(_DECIMAL_CHARACTERS[plan.decimal_mark])
    number_pattern = re.compile(rf"-?\d+({mark}\d+)?([eE][+-]?\d+)?")
    unambiguous_float_pattern = re.compile(rf"(?!-?[1-9]\d{{0,2}}{mark}\d{{3}}$)-?\d+{mark}")
    for index, column_name in enumerate(dialect.column_names):
        cells = {row[index] for row in dialect.sample_rows if index < len(row)} - {""}
        missing_tokens = {cell for cell in cells if cell.lower() in MISSING_VALUE_TOKENS}
        if (
            explicit_mark in (None, plan.decimal_mark)
            and len(missing_tokens) <= 1
            and not is_text_column(column_name)
            and any(map(unambiguous_float_pattern.match, cells))
            and all(map(number_pattern.fullmatch, cells - missing_tokens))
        ):
            plan.dtypes[str(index)] = pl.Float64
            plan.missing_tokens |= {str(index): token for token in missing_tokens}
        else:
            plan.dtypes[str(index)] = pl.Categorical if len(cells) <= _MAX_CATEGORICAL_VALUES else pl.String
    return plan


def _parse_well_formed(
    data: FileContent, dialect: Dialect, plan: _ParsePlan, data_line_count: int
) -> pl.DataFrame | None:
    """Parse `data` with polars alone. Return None if it needs `_repair_rows`."""
    if not dialect.is_well_formed or not dialect.sample_rows or dialect.has_units_row:
        return None
    try:
        frame = plan.scan_csv(data, len(dialect.leading_lines)).collect()
    except pl.exceptions.PolarsError:
        return None
    # With a float column, a repeated header has already failed to parse.
    name_index, column_name = next((index, name) for index, name in enumerate(dialect.column_names) if name)
    has_repeated_header = not plan.float_columns and (unquote_cells(frame[str(name_index)]) == column_name).any()
    if len(frame) != data_line_count or has_repeated_header:
        return None
    # A short or empty row would have no value in the last column.
    last_column = frame[:, -1]
    if not last_column.has_nulls() and (
        last_column.dtype.is_float() or last_column.cast(pl.String).str.contains(r"\S").all()
    ):
        return frame
    return _verify_row_widths(frame, data, dialect, plan)


def _verify_row_widths(
    frame: pl.DataFrame, data: FileContent, dialect: Dialect, plan: _ParsePlan
) -> pl.DataFrame | None:
    """Return `frame` without its empty rows, or None if the separator count of `data` implies a short row."""
    text_cells = pl.exclude(plan.float_columns).cast(pl.String)
    is_blank_text = text_cells.str.strip_chars().fill_null("") == ""
    is_empty_row = pl.all_horizontal(pl.col(plan.float_columns).is_null(), is_blank_text)
    empty_row_mask = frame.lazy().select(is_empty_row).collect().to_series()
    has_empty_rows = empty_row_mask.any()
    if has_empty_rows:
        frame = frame.filter(~empty_row_mask)

    leading_count = sum(line.count(dialect.separator) for line in dialect.leading_lines)
    quoted_counts = frame.lazy().select(text_cells.str.count_matches(dialect.separator, literal=True).sum()).collect()
    quoted_count = sum(sum(row) for row in quoted_counts.rows())
    separator_count = _count_character(data, dialect.separator) - leading_count - quoted_count
    # The separators of an empty row could compensate for those that a short row lacks.
    is_count_unreliable = has_empty_rows and re.search(_SEPARATOR_ONLY_LINE_PATTERN, data)
    return frame if separator_count == len(frame) * (frame.width - 1) and not is_count_unreliable else None


def _repair_rows(origin: TableOrigin, data: FileContent, dialect: Dialect) -> tuple[bytes, dict[int, str]]:
    """Apply `_rewrite_rows` with double quotes, or with single quotes if that gives fewer malformed rows."""
    try:
        repaired_data, malformed_rows = _rewrite_rows(origin, data, dialect, '"')
    except InputError:
        # The strict reader accepts spaces before a quoted cell, but not after it.
        data = re.sub(_SPACES_AFTER_QUOTE_PATTERN, b'"', data)
        repaired_data, malformed_rows = _rewrite_rows(origin, data, dialect, '"')
    if malformed_rows and re.search(_OPENING_SINGLE_QUOTE_PATTERN, data):
        with suppress(InputError):
            single_quote_result = _rewrite_rows(origin, data, dialect, "'")
            if len(single_quote_result[1]) < len(malformed_rows):
                return single_quote_result
    return repaired_data, malformed_rows


def _rewrite_rows(
    origin: TableOrigin, data: FileContent, dialect: Dialect, quote_character: str
) -> tuple[bytes, dict[int, str]]:
    """Rewrite the data rows of `data`, quoted with `quote_character`, omitting empty rows and repeated headers.

    A malformed row is written with empty cells. Return the new text, and the reason for each malformed row by index.
    """
    leading_line_count = len(dialect.leading_lines)
    lines = islice(iter_lines(data), leading_line_count, None)
    # Strict mode detects an unclosed quote, which would otherwise merge the following rows into one cell.
    reader = csv.reader(
        lines, delimiter=dialect.separator, quotechar=quote_character, skipinitialspace=True, strict=True
    )
    buffer = io.BytesIO()
    stream = io.TextIOWrapper(buffer, encoding="utf-8", newline="")
    writer = csv.writer(stream, delimiter=dialect.separator)
    column_count = len(dialect.column_names)
    headers = (dialect.raw_header, list(map(unquote_name, dialect.raw_header)))
    row_index, line_number = 0, leading_line_count + 1
    malformed_rows = {}
    try:
        for row in reader:
            if "".join(row).strip() and [row[0].lstrip("\ufeff"), *row[1:]] not in headers:
                if len(row) < column_count or "".join(row[column_count:]).strip():
                    malformed_rows[row_index] = (
                        f"line {line_number:,} has {format_count(len(row), 'cell')} where the header has {column_count}"
                    )
                elif row_index == 0 and dialect.has_units_row:
                    malformed_rows[row_index] = (
                        f"line {line_number:,} has no number, unlike the following lines, "
                        "so it looks like a second line of the header"
                    )
                writer.writerow([""] * column_count if row_index in malformed_rows else row[:column_count])
                row_index += 1
            line_number = leading_line_count + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{origin.display_name}, line {line_number:,}: a quote is not closed at the end of its cell. "
            "Close it, and escape a quote inside a cell by doubling it."
        ) from None
    stream.flush()
    return buffer.getvalue(), malformed_rows


def _parse_repaired(data: FileContent, plan: _ParsePlan) -> pl.DataFrame:
    """Parse the output of `_repair_rows`. A float column of `plan` that has a non-numeric cell becomes text."""
    if not data:
        return pl.DataFrame(schema=plan.dtypes)
    if plan.float_columns:
        cells = pl.col(plan.float_columns)
        normalized_cells = cells.str.replace(_DECIMAL_CHARACTERS[plan.decimal_mark], ".", literal=True)
        is_non_numeric = cells.is_not_null() & normalized_cells.cast(pl.Float64, strict=False).is_null()
        text_frame = plan.scan_csv(data, dtypes=dict.fromkeys(plan.dtypes, pl.String))
        has_non_numeric_cells = text_frame.select(is_non_numeric.any()).collect()
        plan.dtypes |= {column.name: pl.String for column in has_non_numeric_cells if column.item()}
    return plan.scan_csv(data).collect()
