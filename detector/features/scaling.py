"""Standardization and encoding of field values as model inputs, for both training and scoring."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ..arrays import Floats, Floats32, Integers
from ..jit import compile_kernel
from ..schema import HOUR, Schema
from .transforms import transform_values
from .typical_time import HOURS_PER_DAY, find_typical_hour, find_typical_time

MAX_ONE_HOT_CATEGORIES = 16
# Inputs are clipped to this magnitude. It is far beyond any training row, and small enough that no sum of squares in
# an ONNX graph overflows float32.
INPUT_LIMIT = 1e4


class Scaling(Struct, frozen=True, omit_defaults=True, rename={"scale": "spread"}):
    """The training statistics of one field."""

    center: float  # the mean of the transformed values, or of the rarities of a category field
    scale: float  # their standard deviation, or 1 if they are constant
    typical: float  # the median, the most frequent category's code, or a time at the typical hour or the median age
    rarity: tuple[float, ...] = ()  # the negative log frequency of each category, then that of an unseen category
    target_encoding: tuple[float, ...] = ()  # the smoothed log of each category's observed over expected frauds


class FeatureScaler:
    """Builds the float32 inputs of the ONNX graphs and the forests. `scalings` has one entry per field of `schema`.

    Input `i` is field `i`, transformed and standardized. A missing value becomes 0, and a category is first replaced
    by its rarity. Indicator inputs follow: one for a missing value in each optional field, and one for each frequent
    category. Those are the first `unsupervised_input_count` inputs. Last comes one for each field that has a target
    encoding, which is 0 for a missing or unseen category. `input_columns` holds the column index behind each input.
    """

    def __init__(self, schema: Schema, scalings: tuple[Scaling, ...]) -> None:
        self.schema = schema
        self.scalings = scalings
        self._centers = np.array([scaling.center for scaling in scalings])
        self._inverse_scales = 1 / np.array([scaling.scale for scaling in scalings])
        self._rarities = np.array([rarity for scaling in scalings for rarity in scaling.rarity], np.float64)
        self._rarity_offsets = np.cumsum([0, *(len(scaling.rarity) for scaling in scalings)])
        indicators = _list_indicators(schema)
        self._indicator_values = np.array([value for _, value in indicators], np.float64)
        self._encodings = np.array([value for scaling in scalings for value in scaling.target_encoding], np.float64)
        self._encoding_offsets = np.cumsum([0, *(len(scaling.target_encoding) for scaling in scalings)])
        encoded_columns = [column for column, scaling in enumerate(scalings) if scaling.target_encoding]
        self.input_columns = np.array([*range(len(scalings)), *(column for column, _ in indicators), *encoded_columns])
        self.unsupervised_input_count = len(scalings) + len(indicators)
        self.typical_values = np.array([scaling.typical for scaling in scalings])
        self.typical_inputs = self.build_inputs(self.typical_values[None])[0]

    @classmethod
    def fit(cls, schema: Schema, values: Floats) -> Self:
        """Fit a scaler for the fields of `schema` to the training rows in `values`."""
        transformed_values = transform_values(schema, values)
        scalings = tuple(
            _fit_scaling(values[:, column], transformed_values[:, column], len(field.categories))
            for column, field in enumerate(schema.fields)
        )
        return cls(schema, _fit_typical_times(schema, scalings, values))

    def with_target_encodings(self, encodings: Mapping[int, Floats]) -> Self:
        """Return a scaler that also has `encodings`, which maps a column index to the encoding of each category."""
        scalings = list(self.scalings)
        for column, encoding in encodings.items():
            scalings[column] = replace(scalings[column], target_encoding=tuple(encoding.tolist()))
        return type(self)(self.schema, tuple(scalings))

    @property
    def input_count(self) -> int:
        """The number of inputs per row."""
        return len(self.input_columns)

    def build_inputs(self, values: Floats) -> Floats32:
        """Return the inputs for each row of `values`, which is not modified."""
        inputs = np.empty((len(values), self.input_count), np.float32)
        _fill_inputs(
            inputs,
            transform_values(self.schema, values),
            self._centers,
            self._inverse_scales,
            self._rarities,
            self._rarity_offsets,
            self.input_columns,
            self._indicator_values,
            self._encodings,
            self._encoding_offsets,
        )
        return inputs


def shift_to_typical_hour(schema: Schema, scalings: tuple[Scaling, ...], hour_counts: Integers) -> tuple[Scaling, ...]:
    """Return `scalings` with the typical time moved by whole hours into the typical hour of `hour_counts`.

    Timestamps move with it, so their typical ages are unchanged.
    """
    if schema.time_column is None:
        return scalings
    stored_hour = scalings[schema.time_column].typical // HOUR % HOURS_PER_DAY
    shift = (find_typical_hour(hour_counts) - stored_hour) * HOUR
    return tuple(
        replace(scaling, typical=scaling.typical + shift) if field.kind in ("time", "timestamp") else scaling
        for field, scaling in zip(schema.fields, scalings, strict=True)
    )


def _fit_typical_times(schema: Schema, scalings: tuple[Scaling, ...], values: Floats) -> tuple[Scaling, ...]:
    """Return `scalings` with the typical time of `values`, and with each timestamp at its median age from that time."""
    if schema.time_column is None:
        return scalings
    times = values[:, schema.time_column]
    typical_time = find_typical_time(times[~np.isnan(times)])
    fitted_scalings = list(scalings)
    for column in schema.get_columns("time", "timestamp"):
        ages = times - values[:, column]
        if not np.isnan(ages).all():
            median_age = float(np.nanquantile(ages, 0.5, method="lower"))
            fitted_scalings[column] = replace(scalings[column], typical=typical_time - median_age)
    return tuple(fitted_scalings)


def _list_indicators(schema: Schema) -> list[tuple[int, float]]:
    """Return the column that each indicator input reads and the value that sets it, which is NaN or a category code."""
    missing_indicators = [(column, np.nan) for column, field in enumerate(schema.fields) if field.optional]
    category_indicators = [
        (column, code)
        for column in schema.get_columns("category")
        for code in range(min(len(schema.fields[column].categories), MAX_ONE_HOT_CATEGORIES))
    ]
    return [*missing_indicators, *category_indicators]


@compile_kernel
def _fill_inputs(
    inputs: Floats32,
    transformed_values: Floats,
    centers: Floats,
    inverse_scales: Floats,
    rarities: Floats,
    rarity_offsets: Integers,
    input_columns: Integers,
    indicator_values: Floats,
    encodings: Floats,
    encoding_offsets: Integers,
) -> None:
    """Write the inputs of each row of `transformed_values` to `inputs`. A value that differs from itself is NaN."""
    field_count = len(centers)
    for row in range(len(transformed_values)):
        row_values, row_inputs = transformed_values[row], inputs[row]
        for column in range(field_count):
            value = row_values[column]
            start, stop = rarity_offsets[column], rarity_offsets[column + 1]
            if start < stop and value == value:
                value = rarities[start + int(value) if 0 <= value < stop - start else stop - 1]
            scaled = (value - centers[column]) * inverse_scales[column]
            row_inputs[column] = min(max(scaled, -INPUT_LIMIT), INPUT_LIMIT) if scaled == scaled else 0
        for indicator in range(len(indicator_values)):
            input_index = field_count + indicator
            value, expected = row_values[np.uint64(input_columns[input_index])], indicator_values[indicator]
            row_inputs[input_index] = (value == expected) | ((value != value) & (expected != expected))
        for input_index in range(field_count + len(indicator_values), len(input_columns)):
            column = input_columns[input_index]
            code, start, stop = row_values[column], encoding_offsets[column], encoding_offsets[column + 1]
            row_inputs[input_index] = encodings[start + int(code)] if 0 <= code < stop - start else 0


def _fit_scaling(values: Floats, transformed_values: Floats, category_count: int) -> Scaling:
    is_present = ~np.isnan(transformed_values)
    values, transformed_values = values[is_present], transformed_values[is_present]
    rarities = np.empty(0)
    if category_count:
        codes = values.astype(np.intp)
        # The modulo maps the code of an unseen category, -1, to the last count.
        counts = np.bincount(codes % (category_count + 1), minlength=category_count + 1)
        rarities = -np.log((counts + 1) / (len(codes) + 1))
        transformed_values = rarities[codes]
    if not len(values):
        return Scaling(center=0.0, scale=1.0, typical=0.0, rarity=tuple(rarities.tolist()))
    typical_value = rarities[:-1].argmin() if category_count else np.quantile(values, 0.5, method="lower")
    standard_deviation = float(transformed_values.std())
    return Scaling(
        center=float(transformed_values.mean()),
        scale=standard_deviation if standard_deviation > 1e-12 else 1.0,
        typical=float(typical_value),
        rarity=tuple(rarities.tolist()),
    )
