"""One or several files as one table, whose columns can be read as text, categories, numbers or dates."""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from ...detector.arrays import Floats, Mask
from ...detector.errors import InputError, format_option
from ...detector.field_types.category import parse_category_key
from ...detector.field_types.date_formats import get_date_order
from ...detector.schema import normalize_name
from ..formatting import format_list, quote_value
from .dates import AmbiguousDateError, ParsedDates, parse_dates
from .envelopes import read_payloads
from .files import TableOrigin, iter_file_contents
from .frames import convert_frame_to_raw_table, convert_pandas_frame
from .numbers import MISSING_VALUE_TOKENS, AmbiguousNumberError, parse_numbers
from .options import DateOrder, DecimalMark, TableOptions
from .raw_table import RawTable, convert_to_text
from .readers import read_raw_table

type Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]
type TableSource = Paths | pl.DataFrame | Any  # or a pandas frame

_MAX_LISTED_COLUMNS = 40


class Table:
    """The rows of `raw_tables` in order, with their columns matched by normalized name."""

    def __init__(self, raw_tables: list[RawTable], options: TableOptions, timezone: str) -> None:
        self.raw_tables = raw_tables
        self.options = options
        self.timezone = timezone  # applies to dates without an offset
        self.display_name = raw_tables[0].origin.display_name
        if len(raw_tables) > 1:
            self.display_name += f" and {len(raw_tables) - 1} more"
        self._row_offsets = np.cumsum([0, *(len(raw_table.frame) for raw_table in raw_tables)])
        self._column_names_by_key: dict[str, str] = {}
        for raw_table in raw_tables:
            for key, column_name in raw_table.column_names_by_key.items():
                self._column_names_by_key.setdefault(key, column_name)
        self._parsed_dates_cache: dict[str, ParsedDates] = {}

    @classmethod
    def from_source(
        cls,
        source: TableSource,
        options: TableOptions,
        timezone: str,
        text_columns: Iterable[str | None],
        *,
        allow_empty: bool = False,
        field_names: Collection[str] = (),
    ) -> Self:
        """Read `source`, keeping the `text_columns` of a file as text even if they look like numbers.

        `field_names` are a model's fields, by which a file of envelopes is recognized.
        Raise `InputError` if it cannot be read, or if it has no rows and `allow_empty` is false.
        """
        if hasattr(source, "columns"):
            frame = source.lazy().collect() if hasattr(source, "lazy") else convert_pandas_frame(source)
            raw_tables = [convert_frame_to_raw_table(TableOrigin("the data frame", "row"), frame)]
        else:
            text_keys = {normalize_name(name) for name in text_columns if name}
            read_table = partial(
                read_raw_table,
                is_text_column=lambda name: normalize_name(name) in text_keys,
                decimal_mark=options.decimal,
            )
            raw_tables = [
                read_payloads(origin, content, options.payload_path, field_names, read_table)
                for path in _validate_paths(source)
                for origin, content in iter_file_contents(path)
            ]
        table = cls([raw_table for raw_table in raw_tables if len(raw_table.frame)] or raw_tables, options, timezone)
        if not len(table) and not allow_empty:
            raise InputError(f"There are no rows in {table.display_name}, only a header. Export it again.")
        return table

    def __len__(self) -> int:
        return int(self._row_offsets[-1])

    @property
    def column_names(self) -> list[str]:
        """The name of each column, as it is written in the first file that has it."""
        return list(self._column_names_by_key.values())

    def find_column(self, column_name: str | None) -> str | None:
        """Return the entry of `column_names` that is equivalent to `column_name`, or None."""
        return None if column_name is None else self._column_names_by_key.get(normalize_name(column_name))

    def require_column(self, column_name: str, formatted_option: str) -> str:
        """Return `find_column(column_name)`, or raise an `InputError` that names `formatted_option` as its source."""
        if matching_name := self.find_column(column_name):
            return matching_name
        raise InputError(
            f"{formatted_option} names {quote_value(column_name)}, but {self.display_name} has no such column. "
            f"It has {format_list(self.column_names, _MAX_LISTED_COLUMNS)}."
        )

    def resolve_row_location(self, row_index: int) -> tuple[str, int]:
        """Return the name of the file that holds `row_index`, and the one-based row number in that file."""
        raw_table, local_index = self._locate_row(row_index)
        return raw_table.origin.display_name, local_index + 1

    def get_cell_text(self, column_name: str, row_index: int) -> str:
        """Return the cell of `column_name` at `row_index` as text, for a message."""
        raw_table, local_index = self._locate_row(row_index)
        return str(raw_table.get_column(column_name)[local_index]).strip()

    @cached_property
    def malformed_rows(self) -> dict[int, str]:
        """The reason why each malformed row could not be split into cells, by row index."""
        return {
            int(offset) + local_index: reason
            for raw_table, offset in zip(self.raw_tables, self._row_offsets, strict=False)
            for local_index, reason in raw_table.malformed_rows.items()
        }

    def is_numeric_column(self, column_name: str) -> bool:
        """Return whether `column_name` has a numeric data type in every file, so that there is no text to parse."""
        return all(raw_table.get_column(column_name).dtype.is_numeric() for raw_table in self.raw_tables)

    def get_text(self, column_name: str) -> pl.Series:
        """Return `column_name` as stripped text, with null for an empty cell."""
        return self._concat_column(column_name, lambda _, cells: convert_to_text(cells))

    def get_normalized_text(self, column_name: str) -> pl.Series:
        """Return `column_name` as stripped text, with null for each of `MISSING_VALUE_TOKENS` too."""
        return self._concat_column(column_name, lambda _, cells: _normalize_missing_values(cells))

    def get_distinct_values(self, column_name: str) -> pl.Series:
        """Return each file's distinct non-null values of `get_normalized_text(column_name)`."""

        def select_distinct(_: RawTable, cells: pl.Series) -> pl.Series:
            return _normalize_missing_values(cells.unique(maintain_order=True))

        return self._concat_column(column_name, select_distinct).drop_nulls()

    def sample_values(self, column_name: str, sample_size: int) -> list[str]:
        """Return about `sample_size` evenly spaced non-null values of `get_normalized_text(column_name)` per file."""

        def select_sample(_: RawTable, cells: pl.Series) -> pl.Series:
            return _normalize_missing_values(cells.drop_nulls().gather_every(max(1, cells.count() // sample_size)))

        return self._concat_column(column_name, select_sample).drop_nulls().to_list()

    @cached_property
    def missing_tokens(self) -> set[str]:
        """The words, such as `NA`, that mark missing numbers or booleans in any of the files."""
        return set().union(*(raw_table.missing_tokens for raw_table in self.raw_tables))

    def map_distinct_values(self, column_name: str, convert: Callable[[str | float], Any], dtype: Any) -> pl.Series:
        """Map `column_name` to `dtype`, calling `convert` once per distinct non-null cell of each file."""

        def map_cells(_: RawTable, cells: pl.Series) -> pl.Series:
            if cells.dtype.is_float():
                cells = cells.fill_nan(None)
            distinct_cells = cells.unique().drop_nulls()
            return _replace_cells(cells, distinct_cells, pl.Series(list(map(convert, distinct_cells)), dtype=dtype))

        return self._concat_column(column_name, map_cells)

    def map_categories(self, column_name: str, encode_key: Callable[[str], Any], dtype: Any) -> pl.Series:
        """Map `column_name` to `dtype` by applying `encode_key` to each category key. A missing value is null.

        `missing_tokens` are missing, so the result depends on other rows. A model's fields are never read this way.
        """

        def encode_cell(cell: str | float) -> Any:
            key = parse_category_key(cell)
            # The first access to `missing_tokens` scans the files, so the cheap test comes first.
            if key is None or (key.lower() in MISSING_VALUE_TOKENS and key in self.missing_tokens):
                return None
            return encode_key(key)

        return self.map_distinct_values(column_name, encode_cell, dtype)

    def get_category_keys(self, column_name: str) -> pl.Series:
        """Return the category key of each cell of `column_name`, with null for a missing value."""
        return self.map_categories(column_name, str, pl.String)

    def parse_numbers(self, column_name: str) -> tuple[Floats, Mask]:
        """Return the numbers of `column_name`, and the mask of its unparsed cells. Those and missing values are NaN.

        Raise `InputError` if a file's decimal mark is ambiguous.
        """
        results = [self._parse_raw_table_numbers(raw_table, column_name) for raw_table in self.raw_tables]
        if len(results) == 1:
            return results[0]
        numbers, masks = zip(*results, strict=True)
        return np.concatenate(numbers), np.concatenate(masks)

    def parse_dates(self, column_name: str, training_date_format: str | None = None) -> ParsedDates:
        """Return the dates of `column_name`. The first result for a column is cached, whatever the later arguments.

        If the cells do not show the date order, it is that of `training_date_format`, else that of the other columns.
        Raise `InputError` if it is still ambiguous.
        """
        if column_name not in self._parsed_dates_cache:
            training_order = get_date_order(training_date_format)
            self._parsed_dates_cache[column_name] = self._parse_uncached_dates(column_name, training_order)
        return self._parsed_dates_cache[column_name]

    def _parse_uncached_dates(self, column_name: str, training_order: DateOrder | None) -> ParsedDates:
        text = self.get_normalized_text(column_name)
        try:
            return parse_dates(text, self.timezone, self.options.date_order, training_order)
        except AmbiguousDateError as error:
            row_index = error.row_index
        with suppress(AmbiguousDateError):
            return parse_dates(text, self.timezone, self.options.date_order, self._inferred_date_order)
        file_name, row_number = self.resolve_row_location(row_index)
        raise InputError(
            f"{file_name}, row {row_number:,}: {quote_value(column_name)} is {quote_value(text[row_index])}, and no "
            f"date in the column shows which part is the day. Set {format_option('date_order')} to dmy, mdy or ymd."
        )

    @cached_property
    def _inferred_date_order(self) -> DateOrder | None:
        """The date order of the unambiguous columns, if they agree."""
        date_orders = set()
        for column_name in self.column_names:
            if not self.is_numeric_column(column_name):
                with suppress(AmbiguousDateError):
                    dates = parse_dates(self.get_distinct_values(column_name), self.timezone, None)
                    date_orders.add(get_date_order(dates.date_format))
        date_orders.discard(None)
        return date_orders.pop() if len(date_orders) == 1 else None

    def _locate_row(self, row_index: int) -> tuple[RawTable, int]:
        table_index = int(np.searchsorted(self._row_offsets, row_index, side="right")) - 1
        return self.raw_tables[table_index], row_index - int(self._row_offsets[table_index])

    def _concat_column(self, column_name: str, transform: Callable[[RawTable, pl.Series], pl.Series]) -> pl.Series:
        return pl.concat([transform(raw_table, raw_table.get_column(column_name)) for raw_table in self.raw_tables])

    def _parse_raw_table_numbers(self, raw_table: RawTable, column_name: str) -> tuple[Floats, Mask]:
        cells = raw_table.get_column(column_name)
        if cells.dtype.is_numeric():
            return cells.cast(pl.Float64).to_numpy(), np.zeros(len(cells), bool)
        # A categorical column has few distinct values, and parsing only those is many times faster.
        is_categorical = cells.dtype == pl.Categorical
        input_cells = cells.unique(maintain_order=True).drop_nulls() if is_categorical else cells
        text = input_cells.cast(pl.String)
        if text.cast(pl.Float64, strict=False).null_count() > text.null_count():
            text = _normalize_missing_values(text)
        try:
            numbers = parse_numbers(text, self.options.decimal, partial(_infer_file_decimal_mark, raw_table))
        except AmbiguousNumberError as error:
            row_number = (cells == input_cells[error.row_index]).arg_true()[0] + 1
            raise InputError(
                f"{raw_table.origin.display_name}, row {row_number:,}: {quote_value(column_name)} is "
                f"{quote_value(text[error.row_index])}, and nothing in the file shows whether that mark separates "
                f"decimals or thousands. Set the decimal mark with {format_option('decimal', 'point')} or "
                f"{format_option('decimal', 'comma')}."
            ) from None
        is_unparsed = numbers.is_null() & text.is_not_null()
        if is_categorical:
            numbers = _replace_cells(cells, input_cells, numbers)
            is_unparsed = cells.is_in(input_cells.filter(is_unparsed).implode()).fill_null(False)
        return numbers.to_numpy(), is_unparsed.to_numpy()


def _replace_cells(cells: pl.Series, distinct_cells: pl.Series, replacements: pl.Series) -> pl.Series:
    return cells.replace_strict(distinct_cells, replacements, default=None, return_dtype=replacements.dtype)


def _normalize_missing_values(cells: pl.Series) -> pl.Series:
    cell = pl.first()
    is_present = ~cell.str.to_lowercase().is_in(MISSING_VALUE_TOKENS)
    return convert_to_text(cells).to_frame().select(pl.when(is_present).then(cell)).to_series()


def _infer_file_decimal_mark(raw_table: RawTable, is_plain_number: bool) -> DecimalMark | None:
    if len(raw_table.decimal_marks) == 1:
        return next(iter(raw_table.decimal_marks))
    return raw_table.default_decimal_mark if is_plain_number and not raw_table.decimal_marks else None


def _validate_paths(source: Paths) -> list[Path]:
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else [Path(path) for path in source]
    if not paths:
        raise InputError("The list of input files is empty. Name at least one file.")
    resolved_paths = set()
    for path in paths:
        if (resolved_path := path.resolve()) in resolved_paths:
            raise InputError(f"{quote_value(path)} is given twice, so its ids would collide. Remove the duplicate.")
        resolved_paths.add(resolved_path)
    for path in paths:
        if not resolved_paths.isdisjoint(path.resolve().parents):
            raise InputError(f"{quote_value(path)} is inside a directory that is also given. Remove one of them.")
    return paths
