"""Creates the type of a field from what training stored in it."""

from ..schema import Field
from .base import FieldType
from .boolean import BooleanType
from .category import CategoryType
from .number import NumberType
from .timestamp import TimestampType


def create_field_type(field: Field, timezone: str) -> FieldType:
    """Return the type of `field`. Dates without an offset are in `timezone`."""
    match field.kind:
        case "number" | "amount" | "history":
            return NumberType()
        case "boolean":
            return BooleanType()
        case "category":
            return CategoryType(field)
        case "time" | "timestamp":
            return TimestampType(field, timezone)
