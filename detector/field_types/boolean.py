"""The field type of booleans."""

from ..schema import BOOLEAN_WORDS, normalize_category
from .base import FieldType, Scalar


class BooleanType(FieldType):
    """A boolean, the number 0 or 1, or one of `BOOLEAN_WORDS` in any letter case."""

    description = "true or false"

    def _convert(self, scalar: Scalar) -> float | None:
        return BOOLEAN_WORDS.get(normalize_category(scalar).lower())
