"""Heuristics that recognize columns which are not features: ids, row numbers, free text and times of day."""

import numpy as np
import polars as pl

from ...detector.arrays import Floats
from ...detector.schema import normalize_name
from .column_types import split_column_name

_ID_REASON = "an id"
_ROW_NUMBERS_REASON = "row numbers"
_FREE_TEXT_REASON = "free text"

_INDEX_NAMES = {"index", "idx", "row", "rowid", "rownum", "rownumber", "rowno", "level0", "indexlevel0", "#"}
_ID_WORDS = {"id", "uuid", "guid", "token", "pan", "iban", "hash"}
_ID_SUFFIXES = {"number", "num", "no", "nr", "ref", "reference", "key", "card", "account", "email", "phone", "ip"}
_FREE_TEXT_WORDS = {"note", "notes", "comment", "comments", "memo", "description", "remarks", "message"}
# A column with at most this many distinct values is not an id or free text, unless it has long numbers.
_MAX_LOW_CARDINALITY = 20
# Up to this many distinct ids, such as those of a few shops or terminals, are treated as categories.
_MAX_CATEGORICAL_IDS = 100
_MAX_DISTINCT_ENTITY_RATIO = 0.95
_MIN_LONG_ID = 1e12
_LONG_ID_PATTERN = r"^(\d[ -]?){13,19}$"
_TIME_OF_DAY_PATTERN = r"^\d\d?:\d\d"


def find_numeric_exclusion_reason(column_name: str, numbers: Floats) -> str | None:
    """Return the reason to exclude `column_name`, given its non-missing `numbers` in row order, or None."""
    if (numbers != np.floor(numbers)).any() or numbers.min() < 0:
        return None
    name_key, distinct_count = normalize_name(column_name), len(np.unique(numbers))
    if name_key.startswith("unnamed:") or (name_key in _INDEX_NAMES and distinct_count > len(numbers) / 100):
        return _ROW_NUMBERS_REASON
    has_long_ids = numbers.min() >= _MIN_LONG_ID
    if distinct_count <= _MAX_LOW_CARDINALITY:
        return _ID_REASON if has_long_ids else None
    is_unique = distinct_count == len(numbers)
    has_id_word = "id" in split_column_name(column_name)
    steps = np.diff(numbers)
    # Row numbers remain after rows are concatenated (mostly consecutive), shuffled (dense) or filtered (increasing).
    if (steps == 1).mean() > 0.9 or (is_unique and (np.ptp(numbers) < 2 * distinct_count or (steps > 0).all())):
        return _ID_REASON if has_id_word else _ROW_NUMBERS_REASON
    is_named_id = (_is_id_name(column_name) and distinct_count > _MAX_CATEGORICAL_IDS) or (is_unique and has_id_word)
    return _ID_REASON if is_named_id or has_long_ids else None


def find_text_exclusion_reason(column_name: str, distinct_values: pl.Series, cell_count: int) -> str | None:
    """Return the reason to exclude `column_name`, whose `cell_count` filled cells have `distinct_values`, or None."""
    # Numbers of this length identify a card or an account at any cardinality, even if they fail the Luhn check.
    if _has_long_ids(distinct_values):
        return _ID_REASON
    distinct_count = len(distinct_values)
    if distinct_count <= _MAX_LOW_CARDINALITY:
        return None
    if distinct_values.str.contains(_TIME_OF_DAY_PATTERN).all():
        return "times of day without their dates"
    mean_word_count = distinct_values.str.count_matches(r"\S+").to_numpy().mean()
    if distinct_count > cell_count / 2:
        return _FREE_TEXT_REASON if mean_word_count >= 2 else _ID_REASON
    is_high_cardinality = distinct_count > _MAX_CATEGORICAL_IDS
    has_free_text_name = not _FREE_TEXT_WORDS.isdisjoint(split_column_name(column_name))
    if (mean_word_count >= 5 and is_high_cardinality) or (mean_word_count >= 2 and has_free_text_name):
        return _FREE_TEXT_REASON
    return _ID_REASON if is_high_cardinality and _is_id_name(column_name) else None


def find_entity_exclusion_reason(column_name: str, distinct_values: pl.Series, cell_count: int) -> str | None:
    """Like `find_text_exclusion_reason`, for codes such as those of merchants, which may be long and numerous."""
    is_nearly_unique = len(distinct_values) > _MAX_DISTINCT_ENTITY_RATIO * cell_count
    # A BIN is the start of a card number, so a long one is the rest of it too.
    is_bin = any(word.endswith(("bin", "iin")) for word in split_column_name(column_name))
    if is_nearly_unique or (is_bin and _has_long_ids(distinct_values)):
        return find_text_exclusion_reason(column_name, distinct_values, cell_count)
    return None


def _has_long_ids(distinct_values: pl.Series) -> bool:
    return 2 * distinct_values.str.contains(_LONG_ID_PATTERN).sum() > len(distinct_values)


def _is_id_name(column_name: str) -> bool:
    """Match names such as `card_id`, `id_client` and `account_no`, but not `id_02` or `age_of_account`."""
    words = split_column_name(column_name) or [""]
    return (
        words[-1] in _ID_WORDS
        or (words[-1] in _ID_SUFFIXES and len(words) <= 2)
        or (words[0] in _ID_WORDS and not words[-1].isdigit())
    )
