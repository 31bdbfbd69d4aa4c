"""Stateless transforms of field values, which precede both feature scaling and drift binning."""

import math

import numpy as np

from ..arrays import Floats, Integers
from ..jit import compile_kernel
from ..schema import DAY, HOUR, Schema


def transform_values(schema: Schema, values: Floats) -> Floats:
    """Return a copy of `values` in which each column is transformed according to its field kind in `schema`.

    An amount or a history field becomes its signed logarithm, and the time becomes the UTC hour of day. If there is a
    time field, any other timestamp becomes the signed logarithm of its age in days. Other columns are unchanged.
    """
    transformed_values, time_column = values.copy(), schema.time_column
    amount_columns = np.array(schema.get_columns("amount", "history"), np.int64)
    timestamp_columns = np.array(schema.get_columns("timestamp"), np.int64)
    _transform_rows(transformed_values, amount_columns, -1 if time_column is None else time_column, timestamp_columns)
    return transformed_values


@compile_kernel
def _transform_rows(rows: Floats, amount_columns: Integers, time_column: int, timestamp_columns: Integers) -> None:
    """Overwrite `rows` with their transformed values. `time_column` is -1 if there is no time field."""
    for row in rows:
        for column in amount_columns:
            row[column] = _compute_signed_log(row[column])
        if time_column >= 0:
            for column in timestamp_columns:
                row[column] = _compute_signed_log((row[time_column] - row[column]) / DAY)
            row[time_column] = row[time_column] % DAY / HOUR


@compile_kernel
def _compute_signed_log(number: float) -> float:
    return math.copysign(math.log1p(abs(number)), number)
