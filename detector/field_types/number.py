"""The field type of numbers and amounts."""

import re
import unicodedata

from ..arrays import Floats, Mask
from ..schema import MAX_NUMBER
from .base import FieldType, InvalidValueError, Scalar

# The public patterns are valid both in Python and in polars.
EXPONENT_PATTERN = r"(?:[eE][+-]?\d+)?"
AMBIGUOUS_POINT_PATTERN = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"  # the point could separate decimals or thousands

_CURRENCY_SYMBOLS = "$¢-¥\u058f\u060b\u07fe\u07ff\u09f2\u09f3\u09fb\u0af1\u0bf9\u0e3f\u17db\u20a0-\u20cf\ua838"
_CURRENCY_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD"
_CURRENCY_PATTERN = rf"(?:[A-Z]{{0,2}}[{_CURRENCY_SYMBOLS}]|{_CURRENCY_CODES}|kr\.?|zł|Kč)"

# Financial notation becomes a plain number in three steps: these characters, NFKC, and then each of these rules once.
CHARACTER_REPLACEMENTS = {
    "−": "-",
    "–": "-",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    **dict.fromkeys("⁰¹²³⁴⁵⁶⁷⁸⁹", "^"),  # keeps `10²` invalid, which NFKC would turn into 102
}
NOTATION_RULES = (
    (rf"^([(+-]?){_CURRENCY_PATTERN} ?| ?{_CURRENCY_PATTERN}(\)?)$", r"\1\2"),
    (r"^\((.+)\)$|^(.+)-$", r"-\1\2"),
    (r" ?%$", "e-2"),
)

_CHARACTER_TABLE = str.maketrans(CHARACTER_REPLACEMENTS)
_match_plain_number = re.compile(rf"[+-]?(?:\d+(?:\.\d*)?|\.\d+){EXPONENT_PATTERN}", re.ASCII).fullmatch
_match_infinity = re.compile(r"[+-]?inf(?:inity)?", re.IGNORECASE | re.ASCII).fullmatch


class NumberType(FieldType):
    """A number within the range of a 32-bit float.

    Text may be plain (`-12.5`, `1e+05`) or in financial notation (`$12.50`, `12.50 EUR`, `(12.50)`, `12.50-`, `5%`).
    Decimal commas and thousands separators are invalid, since `1,500` has two meanings. A file reader removes them
    first, once it has inferred the file's decimal mark.
    """

    description = "a number"

    @staticmethod
    def find_out_of_range(numbers: Floats) -> Mask:
        """Return the mask of the `numbers` that `parse` rejects."""
        return abs(numbers) > MAX_NUMBER

    def _convert(self, scalar: Scalar) -> float | None:
        return convert_to_number(scalar)


def convert_to_number(scalar: Scalar) -> float | None:
    """Return `scalar` as a float, or None if it is not a number. Raise `InvalidValueError` if it is out of range."""
    if isinstance(scalar, bool):
        return None
    number = _parse_text(scalar) if isinstance(scalar, str) else scalar
    if number is None:
        return None
    if abs(number) > MAX_NUMBER:
        raise InvalidValueError("out-of-range", "is outside the range of a 32-bit float")
    return float(number)


def _parse_text(text: str) -> float | None:
    if _match_plain_number(text):
        return float(text)
    if _match_infinity(text):
        raise InvalidValueError("not-finite", "is infinite")
    text = unicodedata.normalize("NFKC", text.translate(_CHARACTER_TABLE))
    for pattern, replacement in NOTATION_RULES:
        text = re.sub(pattern, replacement, text, count=1)
    # `€1.500` was formatted for a locale, so unlike the plain `1.500` it needs a file's decimal mark.
    return float(text) if _match_plain_number(text) and not re.match(AMBIGUOUS_POINT_PATTERN, text) else None
