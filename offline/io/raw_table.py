"""The cells of one file, before column roles and types are inferred."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from ...detector.errors import InputError
from ...detector.schema import normalize_name
from ..formatting import quote_value
from .files import TableOrigin
from .numbers import MISSING_VALUE_TOKENS, detect_decimal_marks
from .options import DecimalMark

_NUMBER_OR_BOOLEAN_PATTERN = r"(?i)^([-+.,\de]*\d|true|false)$"


@dataclass(frozen=True)
class SparseColumn:
    """The non-null `cells` of a column that few rows have, and the index of the row of each."""

    row_indices: pl.Series
    cells: pl.Series


@dataclass
class RawTable:
    """The parsed content of one file, with what its reader detected about the format."""

    origin: TableOrigin
    frame: pl.DataFrame  # Float64, Int64, String or Categorical columns, without empty rows
    dropped_columns: dict[str, str] = field(default_factory=dict)  # the reason for each column omitted from `frame`
    malformed_rows: dict[int, str] = field(default_factory=dict)  # the reason for each blanked row, by row index
    notes: list[str] = field(default_factory=list)  # messages for the user
    is_sparse: bool = False  # whether a column without any value may be absent, as in JSON Lines
    is_delimited: bool = False  # whether the file is CSV or similar text, which a spreadsheet may have saved
    default_decimal_mark: DecimalMark | None = "point"  # how to read `1.234` if no other cell disambiguates it
    # The decimal marks and missing-value tokens of the columns that the reader has already parsed as numbers.
    parsed_decimal_marks: set[DecimalMark] = field(default_factory=set)
    parsed_missing_tokens: set[str] = field(default_factory=set)
    sparse_columns: dict[str, SparseColumn] = field(default_factory=dict)  # further columns, by name

    @cached_property
    def column_names_by_key(self) -> dict[str, str]:
        """Each column name, keyed by its normalized form."""
        return {normalize_name(name): name for name in (*self.frame.columns, *self.sparse_columns)}

    def get_column(self, column_name: str) -> pl.Series:
        """Return the column that matches `column_name`, or a column of nulls if there is none.

        The series is renamed, because polars might interpret the original name as a regular expression.
        """
        if actual_name := self.column_names_by_key.get(normalize_name(column_name)):
            if sparse_column := self.sparse_columns.get(actual_name):
                nulls = sparse_column.cells.clear(self.frame.height).alias("cell")
                return nulls.scatter(sparse_column.row_indices, sparse_column.cells)
            return self.frame[actual_name].alias("cell")
        return pl.repeat(None, self.frame.height, dtype=pl.String, eager=True)

    @cached_property
    def decimal_marks(self) -> set[DecimalMark]:
        """The decimal marks that some column uses unambiguously."""
        return self.parsed_decimal_marks.union(*map(detect_decimal_marks, self._iter_distinct_text()))

    @cached_property
    def missing_tokens(self) -> set[str]:
        """The missing-value tokens that occur in numeric or boolean columns.

        A token that occurs only among text is a category: `NA` may be Namibia, and `None` a valid value.
        """
        tokens = set(self.parsed_missing_tokens)
        for text in self._iter_distinct_text():
            is_token = text.str.to_lowercase().is_in(MISSING_VALUE_TOKENS)
            other_values = text.filter(~is_token)
            if len(other_values) and other_values.str.contains(_NUMBER_OR_BOOLEAN_PATTERN).all():
                tokens.update(text.filter(is_token))
        return tokens

    def _iter_distinct_text(self) -> Iterator[pl.Series]:
        """Yield the distinct values of each text column."""
        columns = [
            *map(self.get_column, self.frame.columns),
            *(column.cells for column in self.sparse_columns.values()),
        ]
        return (convert_to_text(column.unique()).drop_nulls() for column in columns if not column.dtype.is_numeric())


def convert_to_text(column: pl.Series) -> pl.Series:
    """Convert `column` to trimmed text, with null for each empty cell."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    trimmed_text = pl.first().cast(pl.String).str.strip_chars()
    return column.to_frame().select(pl.when(trimmed_text != "").then(trimmed_text)).to_series()


def check_unique_column_names(origin: TableOrigin, column_names: Iterable[str]) -> None:
    """Raise an `InputError` that names `origin` if two of `column_names` are equal after normalization."""
    names_by_key: dict[str, str] = {}
    for name in column_names:
        if (key := normalize_name(name)) in names_by_key:
            raise InputError(
                f"{origin.display_name} has duplicate column names, {quote_value(names_by_key[key])} and "
                f"{quote_value(name)}. Rename one of the columns."
            )
        names_by_key[key] = name
