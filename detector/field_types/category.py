"""The field type of categories."""

import math
import re

from ..privacy.hashing import hash_category
from ..schema import UNSEEN_CATEGORY, Field, normalize_category
from .base import MISSING_WORDS, FieldType, InvalidValueError, Scalar

# Case-sensitive, and fewer than for other types, since `NA` may be Namibia and `None` may be a category.
MISSING_CATEGORY_WORDS = frozenset({"NULL", "null", "(null)", "\\N", "#N/A", "<NA>", "NaN", "nan", "NaT"})
MAX_CODE_WIDTH = 32

# A spreadsheet applies its number format to codes too, so that the code 7995 is saved as `7,995`.
_GROUPED_DIGITS_PATTERN = re.compile(r"[1-9]\d{0,2}([,. '])\d{3}(?:\1\d{3})*")


def parse_category_key(scalar: Scalar) -> str | None:
    """Return the category key of `scalar`, or None if it is blank or one of `MISSING_CATEGORY_WORDS`."""
    key = normalize_category(scalar)
    return key if key and key not in MISSING_CATEGORY_WORDS else None


def is_padded_code(key: str) -> bool:
    """Return whether the category `key` is digits with a leading zero, such as `01201`."""
    return 1 < len(key) <= MAX_CODE_WIDTH and key[0] == "0" and key.isascii() and key.isdigit()


class CategoryType(FieldType):
    """Any scalar. Its value is the index of its key in the categories of `field`, or `UNSEEN_CATEGORY`.

    The first of these rules that applies decides:

    1. A key that is a category has its index.
    2. `MISSING_CATEGORY_WORDS` and the field's `missing_words` are missing.
    3. A key matches the only category that differs from it in letter case alone, or by the key's final period.
    4. A code matches the only category that differs from it in leading zeros alone, if one side has lost them. Its
       thousands separators are ignored.
    5. In an optional field, any other word for a missing value, such as `n/a`, is missing.
    """

    description = "text"

    def __init__(self, field: Field) -> None:
        self._field = field
        self.missing_words = MISSING_CATEGORY_WORDS.union(field.missing_words).difference(field.categories)
        self._codes = {key: float(code) for code, key in enumerate(field.categories)}
        self._caseless_codes: dict[str, float] = {}
        for key, code in self._codes.items():
            caseless_key = key.casefold()
            self._caseless_codes[caseless_key] = UNSEEN_CATEGORY if caseless_key in self._caseless_codes else code
        self._code_width = field.code_width or max(map(len, filter(is_padded_code, field.categories)), default=0)

    def is_missing(self, text: str) -> bool:
        """Return whether the stripped `text` means a missing value."""
        return not text or text in self.missing_words

    def _convert(self, scalar: Scalar) -> float:
        key = normalize_category(scalar)
        if self.is_missing(key):
            return math.nan
        code = self._find_code(key)
        if code is None:
            code = self._caseless_codes.get(key.casefold())
        if code is None and key.endswith("."):
            code = self._caseless_codes.get(key[:-1].casefold())
        if code is None and (match := _GROUPED_DIGITS_PATTERN.fullmatch(key)):
            key = key.replace(match[1], "")
            code = self._find_code(key)
        if code is None and key.isdigit():
            code = self._match_leading_zeros(key)
        if code is None:
            return math.nan if self._field.optional and key.lower() in MISSING_WORDS else UNSEEN_CATEGORY
        return code

    def _find_code(self, key: str) -> float | None:
        code = self._codes.get(key)
        return self._codes.get(hash_category(self._field.name, key)) if code is None and self._field.hashed else code

    def _match_leading_zeros(self, key: str) -> float | None:
        if is_padded_code(key):
            # If training had codes with leading zeros, another count of zeros is another code.
            return self._find_code(key.lstrip("0") or "0") if self._field.code_width == 0 else None
        padded_keys = map(key.zfill, range(len(key) + 1, self._code_width + 1))
        codes = [code for code in map(self._find_code, padded_keys) if code is not None]
        if len(codes) > 1:
            raise InvalidValueError("wrong-type", "is a code without leading zeros that matches several categories")
        return codes[0] if codes else None
