"""Detection of the ids in a label file that a spreadsheet or a float conversion has changed irreversibly."""

import polars as pl

from ..io.bad_rows import BadRowCollector
from ..io.table import Table

MANGLED_ID_HINT = (
    "Export the labels again from their source. To edit them in a spreadsheet, import the id column as text."
)

_SPREADSHEET_DIGITS = 15
_EXACT_FLOAT_LIMIT = 2**53
# The chance that this many digits of intact random ids are all zero is one in a thousand.
_MIN_ZEROED_DIGITS = 3
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
# A hexadecimal id such as `12e45` has neither a decimal mark nor a plus sign.
_REASONS_BY_PATTERN = {
    r"^\d([.,]\d+[eE]\+?|[eE]\+)\d+$": "a number that a spreadsheet has rounded to scientific notation",
    r"^\d{1,3}(,\d{3})+(\.00?)?$": "a number that a spreadsheet has formatted with thousands separators",
    rf"^(\d\d?-{_MONTH}|{_MONTH}-\d\d)$": "an id that a spreadsheet has converted to a date",
    r"^(#{3,}|#N/A|#NAME\?|#(REF|VALUE|NUM|DIV/0)!)$": "a spreadsheet's error value in place of an id",
}


def find_mangled_ids(ids: pl.Series) -> pl.Series:
    """Return the mask of the `ids` whose format alone shows that a spreadsheet has changed them."""
    return ids.str.contains("|".join(_REASONS_BY_PATTERN)).fill_null(False)


def add_mangled_id_rows(
    table: Table, id_column: str, ids: pl.Series, known_ids: pl.Series | None, bad_rows: BadRowCollector
) -> None:
    """Add each row of `table` to `bad_rows` whose entry of `ids`, read from `id_column`, is mangled.

    `known_ids` has the ids of the transactions, if they are available. They show dropped zeros and rounded digits.
    """

    def add_rows(row_mask: pl.Series, reason: str) -> None:
        bad_rows.add_invalid_cells(row_mask.fill_null(False).to_numpy(), id_column, reason)

    for pattern, reason in _REASONS_BY_PATTERN.items():
        add_rows(ids.str.contains(pattern), reason)
    is_inexact_float = pl.concat(
        cells.abs() >= _EXACT_FLOAT_LIMIT if cells.dtype.is_float() else pl.repeat(False, len(cells), eager=True)
        for cells in (raw_table.get_column(id_column) for raw_table in table.raw_tables)
    )
    add_rows(is_inexact_float, "a floating-point number, which cannot hold all digits of the id")

    rounding_reason = f"a number that a spreadsheet has cut to {_SPREADSHEET_DIGITS} significant digits"
    is_long_number = ids.str.contains(rf"^[1-9]\d{{{_SPREADSHEET_DIGITS},}}$")
    is_rounded = is_long_number & ids.str.slice(_SPREADSHEET_DIGITS).str.contains("^0+$")
    if known_ids is None:
        # The zeros of a round number, which begin before the spreadsheet's limit, are no evidence.
        is_round = ids.str.slice(_SPREADSHEET_DIGITS - _MIN_ZEROED_DIGITS).str.contains("^0+$")
        zeroed_digit_count = (ids.filter(is_rounded & ~is_round).unique().str.len_chars() - _SPREADSHEET_DIGITS).sum()
        is_text_file = all(raw_table.is_delimited for raw_table in table.raw_tables)
        if is_text_file and is_rounded.equals(is_long_number) and zeroed_digit_count >= _MIN_ZEROED_DIGITS:
            add_rows(is_rounded, f"{rounding_reason} (if the ids do end in zeros, save the file as JSON Lines)")
        return
    is_unknown = ~ids.is_in(known_ids.implode())
    if is_rounded.equals(is_long_number):
        add_rows(is_unknown & is_rounded & _is_near_known_id(ids, known_ids), rounding_reason)
    # A spreadsheet drops the leading zeros of every id, so one that has them shows that the file is intact.
    if not ids.str.contains(r"^0\d+$").any():
        unpadded_ids = known_ids.str.extract(r"^0+(\d+)$").drop_nulls()
        add_rows(is_unknown & ids.is_in(unpadded_ids.implode()), "an id whose leading zeros a spreadsheet has dropped")


def _is_near_known_id(ids: pl.Series, known_ids: pl.Series) -> pl.Series:
    """Return the mask of the `ids` whose significant digits are those of a known id, truncated or rounded up."""
    known_prefixes = known_ids.str.extract(rf"^(\d{{{_SPREADSHEET_DIGITS}}})\d+$").cast(pl.Int64, strict=False)
    prefixes = ids.str.head(_SPREADSHEET_DIGITS).cast(pl.Int64, strict=False)
    return prefixes.is_in(known_prefixes.implode()) | (prefixes - 1).is_in(known_prefixes.implode())
