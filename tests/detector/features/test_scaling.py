"""Tests of the conversion of field values to model inputs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudline.detector.features.scaling import INPUT_LIMIT, FeatureScaler
from fraudline.detector.schema import DAY, MAX_NUMBER, UNSEEN_CATEGORY, Field, Schema
from tests.support.models import (
    AMOUNT_COLUMN,
    CHANNEL_COLUMN,
    NOISE_COLUMN,
    OPENED_COLUMN,
    RISK_COLUMN,
    SCHEMA,
    TIME_COLUMN,
    make_mixed_dataset,
)

VALUES = make_mixed_dataset().values
SCALER = FeatureScaler.fit(SCHEMA, VALUES)


def make_rows(column, column_values):
    """Return typical rows in which `column` is set to each of `column_values`."""
    rows = np.repeat(SCALER.typical_values[None], len(column_values), axis=0)
    rows[:, column] = column_values
    return rows


def build_column_inputs(column, column_values):
    """Return only the inputs that derive from `column`, for each of `column_values`."""
    return SCALER.build_inputs(make_rows(column, column_values))[:, SCALER.input_columns == column]


def test_timestamp_input_depends_only_on_age_at_transaction_time():
    shifted_values = VALUES.copy()
    shifted_values[:, [TIME_COLUMN, OPENED_COLUMN]] += 365 * DAY
    np.testing.assert_array_equal(SCALER.build_inputs(shifted_values), SCALER.build_inputs(VALUES))


def test_training_rows_are_standardized():
    inputs = SCALER.build_inputs(VALUES)[:, [TIME_COLUMN, AMOUNT_COLUMN, RISK_COLUMN, OPENED_COLUMN]]
    assert inputs.mean(axis=0) == pytest.approx([0] * 4, abs=1e-4)
    assert inputs.std(axis=0) == pytest.approx([1] * 4, abs=1e-4)


def test_missing_value_is_distinguishable_from_mean():
    assert build_column_inputs(NOISE_COLUMN, [np.nan, SCALER.scalings[NOISE_COLUMN].center]).tolist() == [
        [0, 1],
        [0, 0],
    ]


def test_unseen_category_is_rarest_and_is_not_a_missing_value():
    inputs = build_column_inputs(CHANNEL_COLUMN, [0, 1, 2, UNSEEN_CATEGORY, np.nan])
    assert (np.diff(inputs[:4, 0]) > 0).all()
    assert inputs[:, 1:].tolist() == [[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0], [1, 0, 0, 0]]


@given(
    st.sampled_from([TIME_COLUMN, AMOUNT_COLUMN, RISK_COLUMN, NOISE_COLUMN, OPENED_COLUMN]),
    st.floats(-MAX_NUMBER, MAX_NUMBER),
)
def test_inputs_are_within_limit_for_any_value(column, value):
    assert (np.abs(SCALER.build_inputs(make_rows(column, [value]))) <= INPUT_LIMIT).all()


def test_fields_that_were_constant_or_empty_in_training_give_finite_inputs():
    schema = Schema((Field("constant", "number"), Field("empty", "number", optional=True)))
    scaler = FeatureScaler.fit(schema, np.array([[7, np.nan]] * 5))
    assert scaler.build_inputs(np.array([[7, np.nan], [8, 2]])).tolist() == [[0, 0, 1], [1, 2, 0]]


def test_build_inputs_does_not_modify_values():
    values = VALUES.copy()
    SCALER.build_inputs(values)
    np.testing.assert_array_equal(values, VALUES)
