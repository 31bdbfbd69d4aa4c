"""Recognition, by name, of columns whose values are codes: they identify something, and their order means nothing."""

import re

import numpy as np

from ...detector.arrays import Floats
from .column_types import split_column_name

_CODE_SUFFIX = r"(?: ?(?:id|identifier|code|cd|number|num|no|nr|key|ref|name|prefix|\d+))*"
# Many transactions share each of these, and their values exist before the transaction does.
_ENTITY_NOUNS = (
    r"(?:sub)?merchant|merch|[mt]id|terminal|store|shop|seller|vendor|retailer|outlet|branch|atm|pos|acquirer|issuer"
    r"|(?:card ?)?acceptor|bank|mcc|sic|naics|merchant ?category|(?:card)?(?:bin|iin)|first ?(?:6|8|six|eight)"
    r"|(?:billing|shipping)?(?:zip|post(?:al)? ?code|postal)|plz|cep|pin ?code"
    r"|country|currency|state|province|region|county|city"
)
_match_entity_name = re.compile(rf"\b(?:{_ENTITY_NOUNS}){_CODE_SUFFIX}$").search
_match_code_name = re.compile(r"(?:code|\bcd|\btype|\bcategory|\bmode|\bchannel|\beci)(?: id)?$").search
# These make a name such as `distance_to_merchant` or `amount_bin` a measurement.
_QUANTITY_WORDS = {
    *("n", "nb", "cnt", "count", "total", "sum", "avg", "mean", "median", "std", "min", "max", "distinct", "unique"),
    *("per", "by", "at", "to", "from", "since", "with", "in", "of", "same", "is", "has", "rate", "ratio", "freq"),
    *("amount", "amt", "price", "income", "age", "distance", "dist", "score", "risk", "rating", "rank", "velocity"),
    *("seconds", "minutes", "hour", "hours", "days", "txns", "transactions", "purchases", "visits", "orders"),
}
_ADDRESS_PREFIX_PATTERN = re.compile(r"^(?:bill|ship|sold|deliver) (?:to|from) ")


def is_entity_name(column_name: str) -> bool:
    """Return whether `column_name` names a merchant, terminal, merchant category, postcode, BIN or similar code."""
    return bool(_match_entity_name(_normalize_code_name(column_name)))


def is_code_name(column_name: str) -> bool:
    """Return whether `column_name` names an entity or any other code, as `response_code` and `device_type` do."""
    return is_entity_name(column_name) or bool(_match_code_name(_normalize_code_name(column_name)))


def has_code_values(numbers: Floats) -> bool:
    """Return whether `numbers`, in which NaN is missing, are integers and not only the 0 and 1 of a flag."""
    numbers = numbers[np.isfinite(numbers)]
    return bool((numbers == np.floor(numbers)).all() and (numbers > 1).any())


def _normalize_code_name(column_name: str) -> str:
    """Return the words of `column_name` joined by spaces, or an empty string if they name a quantity."""
    name = _ADDRESS_PREFIX_PATTERN.sub("", " ".join(split_column_name(column_name)))
    words = name.split()
    is_quantity = not _QUANTITY_WORDS.isdisjoint(words) or name.startswith(("num ", "number "))
    return "" if is_quantity else name
