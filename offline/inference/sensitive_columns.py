"""Detection of the columns of a table that hold card data or personal data, and their protection in a model."""

import numpy as np
import polars as pl
from msgspec.structs import replace

from ...detector.arrays import Mask
from ...detector.field_types.base import MISSING_WORDS
from ...detector.privacy.card_numbers import MIN_CARD_NUMBER, contains_card_number, has_card_numbers
from ...detector.privacy.hashing import hash_category
from ...detector.privacy.sensitive_data import SensitiveData, classify_column, classify_name, has_long_digit_sequence
from ...detector.schema import Field
from ..io.limits import MAX_CATEGORIES
from ..io.table import Table

_SAMPLE_SIZE = 2000
# Among random ids, this many pass the Luhn check by chance, and are half of all, with a probability below 0.2%.
_MIN_CARD_NUMBERS_IN_IDS = 6
# A superset of the texts with a card number, which polars can test quickly.
_LONG_DIGIT_SEQUENCE_PATTERN = r"\d(?:[\W_]{0,3}\d){9}"


def classify_categories(column_name: str, categories: pl.Series) -> SensitiveData | None:
    """Return the class of the column `column_name` with the distinct keys `categories`, or None.

    Every key is examined if a model could store them all.
    """
    sample = categories if len(categories) <= MAX_CATEGORIES else _sample_evenly(categories)
    return classify_column(column_name, sample.to_list(), is_numeric=False)


def classify_numbers(table: Table, field: Field, row_mask: Mask) -> SensitiveData | None:
    """Return the class of the number or timestamp `field` of `table` in the rows of `row_mask`, or None."""
    if field.kind not in ("number", "timestamp") or field.date_format:
        return None
    numbers, is_unparsed = table.parse_numbers(field.name)
    if (row_mask & is_unparsed).any():
        words = _sample_distinct(table.get_text(field.name).filter(row_mask & is_unparsed))
        if data_class := classify_column(field.name, words, is_numeric=False):
            return data_class
    is_long = row_mask & (np.abs(numbers) >= MIN_CARD_NUMBER)
    # The text has the digits that a float rounds.
    if is_long.any() and has_card_numbers(_sample_distinct(table.get_text(field.name).filter(is_long))):
        return SensitiveData.CARD_NUMBERS
    if field.kind == "timestamp" or not classify_name(field.name):
        return None
    integers = pl.Series(numbers[row_mask & np.isfinite(numbers) & (numbers == np.floor(numbers))])
    sample = [str(int(integer)) for integer in _sample_evenly(integers.unique().sort())]
    return classify_column(field.name, sample, is_numeric=True)


def protect_categories(field: Field, data_class: SensitiveData | None) -> Field:
    """Return the category `field`, whose column has `data_class`, with no sensitive key in clear.

    Personal data is hashed. Card numbers and security codes are removed, because there are few enough to reverse a hash
    by enumeration. An id that passes the Luhn check by chance is hashed.
    """
    keys = [] if data_class is SensitiveData.SECURITY_CODES else list(field.categories)
    if data_class is SensitiveData.CARD_NUMBERS:
        keys = [key for key in keys if not has_long_digit_sequence(key) and not contains_card_number(key)]
        data_class = classify_column(field.name, keys, is_numeric=False)
    stored_keys = [
        hash_category(field.name, key)
        if (data_class and key.lower() not in MISSING_WORDS) or contains_card_number(key)
        else key
        for key in keys
    ]
    return replace(field, categories=tuple(dict.fromkeys(stored_keys)), hashed=stored_keys != keys)


def has_card_number_ids(column_name: str, ids: pl.Series, *, has_id_name: bool) -> bool:
    """Return whether the `ids` in the column `column_name` include card numbers, rather than resemble them.

    `has_id_name` means that the name is conventional for a transaction id. Unique integers under such a name are ids
    with a check digit, since a card has several transactions.
    """
    if classify_name(column_name) is SensitiveData.CARD_NUMBERS:
        return True
    long_ids = _select_long_ids(ids)
    numeric_ids = long_ids.filter(long_ids.str.contains(r"^[\d -]+$"))
    # Where long numbers are the exception, they are not the column's format of id, so one card number is enough.
    if 10 * len(numeric_ids) < ids.count() and has_card_numbers(_sample_distinct(numeric_ids)):
        return True
    if not has_card_numbers(_sample_distinct(long_ids), _MIN_CARD_NUMBERS_IN_IDS):
        return False
    is_unique = long_ids.n_unique() == ids.count()
    return not (has_id_name and is_unique and long_ids.str.contains(r"^\d+$").all())


def erase_card_number_ids(ids: pl.Series) -> pl.Series:
    """Return `ids` with null instead of each id that contains a card number."""
    card_ids = pl.Series(list(filter(contains_card_number, _select_long_ids(ids).unique())), dtype=pl.String)
    return ids.set(ids.is_in(card_ids.implode()).fill_null(False), None)


def _select_long_ids(ids: pl.Series) -> pl.Series:
    long_ids = ids.filter(ids.str.len_bytes() >= 13)
    return long_ids.filter(long_ids.str.contains(_LONG_DIGIT_SEQUENCE_PATTERN))


def _sample_distinct(texts: pl.Series) -> list[str]:
    return _sample_evenly(_sample_evenly(texts, 10 * _SAMPLE_SIZE).unique(maintain_order=True)).to_list()


def _sample_evenly(values: pl.Series, sample_size: int = _SAMPLE_SIZE) -> pl.Series:
    return values.gather_every(max(1, len(values) // sample_size))
