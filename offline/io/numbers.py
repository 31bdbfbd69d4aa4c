"""Parses a column of numbers: infers its decimal mark, and applies a vectorized form of `NumberType`."""

import re
from collections.abc import Callable

import polars as pl

from ...detector.field_types.number import (
    AMBIGUOUS_POINT_PATTERN,
    CHARACTER_REPLACEMENTS,
    EXPONENT_PATTERN,
    NOTATION_RULES,
    NumberType,
)
from .options import DecimalMark

MISSING_VALUE_TOKENS = sorted(NumberType.missing_words)  # a list, for `is_in`

_MANTISSA_PATTERNS: dict[DecimalMark, str] = {
    "point": r"(?:\d+|[1-9]\d{0,2}(?:(?:,\d{2,3})*,\d{3}|(?:[ ']\d{3})+))(?:\.\d*)?|\.\d+",
    "comma": r"(?:\d+|[1-9]\d{0,2}(?:[. ']\d{3})+)(?:,\d*)?|,\d+",
}
_NUMBER_PATTERNS = {mark: rf"^[+-]?(?:{mantissa}){EXPONENT_PATTERN}$" for mark, mantissa in _MANTISSA_PATTERNS.items()}
_SEPARATOR_REPLACEMENTS: dict[DecimalMark, dict[str, str]] = {
    "point": {",": "", " ": "", "'": ""},
    "comma": {".": "", " ": "", "'": "", ",": "."},
}


class AmbiguousNumberError(Exception):
    """The number at `row_index`, such as `1,234`, has two meanings, and nothing shows the decimal mark."""

    def __init__(self, row_index: int) -> None:
        super().__init__(row_index)
        self.row_index = row_index


def parse_numbers(
    text: pl.Series, explicit_mark: DecimalMark | None, get_file_mark: Callable[[bool], DecimalMark | None]
) -> pl.Series:
    """Parse the stripped `text` as Float64, with null for each cell that is not a number.

    A column has one decimal mark: `explicit_mark`, else the one that its cells show, else the result of
    `get_file_mark`. Its argument is whether the ambiguous cells are plain numbers, as `1.234` is and `1,234` is not.
    Raise `AmbiguousNumberError` if the mark matters and is unknown.
    """
    plain_numbers = text.cast(pl.Float64, strict=False)
    is_plain = plain_numbers.null_count() == text.null_count()
    if is_plain and explicit_mark != "comma" and (explicit_mark or not _has_only_ambiguous_points(text)):
        return plain_numbers
    normalized_text = _normalize_notation(text)
    if explicit_mark:
        return _parse_with_mark(normalized_text, explicit_mark)
    with_point, with_comma = _parse_with_mark(normalized_text, "point"), _parse_with_mark(normalized_text, "comma")
    if with_point.null_count() != with_comma.null_count():
        return min(with_point, with_comma, key=pl.Series.null_count)
    is_ambiguous = with_point != with_comma
    if not is_ambiguous.any() or 2 * with_point.count() < text.count():
        return with_point
    has_commas = normalized_text.filter(is_ambiguous).str.contains(",", literal=True).any()
    if file_mark := get_file_mark(not has_commas):
        return with_point if file_mark == "point" else with_comma
    raise AmbiguousNumberError(is_ambiguous.arg_true()[0])


def detect_decimal_marks(text: pl.Series) -> set[DecimalMark]:
    """Return the only decimal mark with which all of `text` is numbers, or an empty set if there is not exactly one."""
    normalized_text = _normalize_notation(text.filter(~text.str.to_lowercase().is_in(MISSING_VALUE_TOKENS)))
    marks = {mark for mark, pattern in _NUMBER_PATTERNS.items() if normalized_text.str.contains(pattern).all()}
    return marks if len(marks) == 1 else set()


def _has_only_ambiguous_points(text: pl.Series) -> bool:
    cells_with_point = text.filter(text.str.contains(".", literal=True))
    return len(cells_with_point) > 0 and cells_with_point.str.contains(AMBIGUOUS_POINT_PATTERN).all()


def _normalize_notation(text: pl.Series) -> pl.Series:
    """Rewrite currencies, signs and percentages as `NumberType` does."""
    if not text.str.contains(r"[^0-9.,eE+-]|-$").any():
        return text
    text = text.str.replace_many(CHARACTER_REPLACEMENTS).str.normalize("NFKC")
    for pattern, replacement in NOTATION_RULES:
        text = text.str.replace(pattern, re.sub(r"\\(\d)", r"${\1}", replacement))  # polars writes `\1` as `${1}`
    return text


def _parse_with_mark(normalized_text: pl.Series, mark: DecimalMark) -> pl.Series:
    cell = pl.first()
    number = cell.str.replace_many(_SEPARATOR_REPLACEMENTS[mark]).cast(pl.Float64, strict=False)
    is_number = cell.str.contains(_NUMBER_PATTERNS[mark])
    return normalized_text.to_frame().select(pl.when(is_number).then(number)).to_series()
