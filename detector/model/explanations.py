"""Explanations of a score: the fields whose replacement by a typical value lowers the probability the most."""

import math
from datetime import UTC, datetime, timedelta
from functools import cache, partial

import numpy as np
from msgspec import Struct

from ..arrays import Floats
from ..privacy.card_numbers import contains_card_number, is_card_number
from ..privacy.hashing import is_digest
from ..privacy.redaction import REDACTED
from ..schema import DAY, UNSEEN_CATEGORY, Field
from .model import Model

MAX_REASONS = 3
EFFECT_DECIMALS = 6
HISTORY_DECIMALS = 4  # as many as an amount can have
UNSEEN_CATEGORY_TEXT = "(unseen)"
# A timestamp of a larger magnitude is shown as a number, because it may be outside the range of `datetime`.
MAX_DATETIME_SECONDS = 5e10

type DisplayValue = float | str | bool | None


class Reason(Struct, gc=False):
    """A field that raises a row's probability. The attribute names are part of the Python API and of alerts."""

    field: str
    value: DisplayValue
    typical: DisplayValue
    effect: float  # the decrease in probability when `value` is replaced by `typical`


def explain_rows(model: Model, values: Floats) -> list[list[Reason]]:
    """Return up to `MAX_REASONS` reasons for each row of `values`, by descending effect.

    Card numbers and personal data are replaced by `REDACTED`.

    This is expensive: `model` scores each row once more for each field.
    """
    fields = model.schema.fields
    format_value = partial(_format_safe_value, model)
    format_typical_value = cache(partial(_format_typical_value, model))
    rows_per_chunk = max(1, model.rows_per_chunk // (len(fields) + 1))
    reasons_by_row = []
    for start in range(0, len(values), rows_per_chunk):
        chunk = values[start : start + rows_per_chunk]
        effects = _compute_effects(model, chunk)
        top_columns = np.argsort(-effects, axis=1, kind="stable")[:, :MAX_REASONS]
        top_values = np.take_along_axis(chunk, top_columns, 1)
        top_effects = np.take_along_axis(effects, top_columns, 1)
        for row in zip(top_columns.tolist(), top_values.tolist(), top_effects.tolist(), strict=True):
            reasons = [
                Reason(fields[column].name, format_value(fields[column], value), format_typical_value(column), effect)
                for column, value, effect in zip(*row, strict=True)
                if effect > 0
            ]
            reasons_by_row.append(reasons)
    return reasons_by_row


def _compute_effects(model: Model, values: Floats) -> Floats:
    """Return, by row and field, the decrease in probability when the field is set to its typical value."""
    scaler = model.scaler
    row_count, field_count = values.shape
    # Variant i of a row has field i set to its typical value. The last variant is the unchanged row.
    variants = np.repeat(scaler.build_inputs(values)[:, None, :], field_count + 1, axis=1)
    variants[:, scaler.input_columns, np.arange(scaler.input_count)] = scaler.typical_inputs
    probability = model.classifier.classify(variants.reshape(-1, scaler.input_count))[0].reshape(row_count, -1)
    effects: Floats = (probability[:, -1:] - probability[:, :-1]).round(EFFECT_DECIMALS)
    return effects


def _format_typical_value(model: Model, column: int) -> DisplayValue:
    field = model.schema.fields[column]
    typical_value = float(model.scaler.typical_values[column])
    time_column = model.schema.time_column
    if field.kind == "timestamp" and time_column is not None:
        age_days = (model.scaler.typical_values[time_column] - typical_value) / DAY
        return f"{abs(age_days):.1f} days {'earlier' if age_days >= 0 else 'later'}"
    return _format_safe_value(model, field, typical_value)


def _format_safe_value(model: Model, field: Field, value: float) -> DisplayValue:
    display_value = _format_value(field, value)
    if display_value is None or display_value is UNSEEN_CATEGORY_TEXT:
        return display_value
    if field.kind == "category":
        is_sensitive = is_digest(str(display_value)) or contains_card_number(str(display_value))
    else:
        is_sensitive = is_card_number(value)
    return REDACTED if is_sensitive or field.name in model.sensitive_fields else display_value


def _format_value(field: Field, value: float) -> DisplayValue:
    if math.isnan(value):
        return None
    match field.kind:
        case "category":
            return UNSEEN_CATEGORY_TEXT if value == UNSEEN_CATEGORY else field.categories[int(value)]
        case "boolean":
            return bool(value)
        case "history":
            return round(value, HISTORY_DECIMALS)
        case "time":
            minute_of_day = int(value % DAY // 60)
            return f"{minute_of_day // 60:02}:{minute_of_day % 60:02}"
        case "timestamp" if abs(value) < MAX_DATETIME_SECONDS:
            return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=value)).isoformat()
        case _:
            return value
