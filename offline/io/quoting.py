"""Removal of the quoting that is not part of CSV: single quotes, and a spreadsheet's markers for text."""

import re

import polars as pl

from .files import FileContent

# `="02139"` and `'02139` both keep a spreadsheet from converting a code to a number.
_TEXT_FORMULA_PATTERN = r'(?s)^\s*="(.*)"\s*$'
_TEXT_PREFIX_PATTERN = r"^\s*'(\d+)\s*$"
_SINGLE_QUOTES_PATTERN = r"(?s)^\s*'(.*)'\s*$"
_ESCAPED_SINGLE_QUOTE_PATTERN = r"['\\]'"


def may_have_quoted_cells(data: FileContent) -> bool:
    """Return False if `unquote_cells` would change no cell of the delimited text `data`."""
    return data.find(b"'", 0) >= 0 or data.find(b"=", 0) >= 0


def unquote_cells(cells: pl.Series) -> pl.Series:
    """Remove the quoting from each of `cells`, independently of the others. A numeric column is returned unchanged."""
    if cells.dtype.is_numeric():
        return cells
    text = cells.cast(pl.String)
    if not text.str.contains(r"^\s*['=]").any():
        return cells
    unquoted_text = pl.select(
        pl.coalesce(
            text.str.extract(_TEXT_FORMULA_PATTERN).str.replace_all('""', '"', literal=True),
            text.str.extract(_SINGLE_QUOTES_PATTERN).str.replace_all(_ESCAPED_SINGLE_QUOTE_PATTERN, "'"),
            text.str.extract(_TEXT_PREFIX_PATTERN),
            text,
        )
    )
    return unquoted_text.to_series().alias(cells.name).cast(cells.dtype)


def unquote_name(column_name: str) -> str:
    """Remove single quotes or a text formula from around `column_name`."""
    match = re.match(_TEXT_FORMULA_PATTERN, column_name) or re.match(_SINGLE_QUOTES_PATTERN, column_name)
    return match[1] if match else column_name
