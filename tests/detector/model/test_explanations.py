"""Tests of the reasons that explain a score."""

import numpy as np
import pytest

from fraudline.detector.model.explanations import explain_rows
from tests.support.models import RISK_COLUMN, SCHEMA, make_mixed_dataset, train_mixed_model

VALUES = make_mixed_dataset(row_count=500, fraud_count=100, seed=1).values


@pytest.fixture
def model():
    return train_mixed_model()


@pytest.fixture
def alert_rows(model):
    return VALUES[model.score(VALUES).probability > model.threshold]


def test_first_reason_is_the_predictive_field(model, alert_rows):
    first_reasons = [reasons[0] for reasons in explain_rows(model, alert_rows)]
    assert len(first_reasons) > 30
    expected_reasons = [("risk", value) for value in alert_rows[:, RISK_COLUMN]]
    assert [(reason.field, reason.value) for reason in first_reasons] == expected_reasons
    assert first_reasons[0].typical == pytest.approx(0, abs=0.15)


def test_effect_is_probability_decrease_at_typical_value(model, alert_rows):
    for row, reasons in zip(alert_rows, explain_rows(model, alert_rows), strict=True):
        effects = [reason.effect for reason in reasons]
        assert len(effects) <= 3
        assert effects == sorted(effects, reverse=True)
        for reason in reasons:
            column = SCHEMA.names.index(reason.field)
            # A timestamp's input is its age at the transaction time, so these two kinds cannot be varied independently.
            if SCHEMA.fields[column].kind in ("time", "timestamp"):
                continue
            modified_row = row.copy()
            modified_row[column] = model.scaler.typical_values[column]
            original_probability, modified_probability = model.score(np.stack([row, modified_row])).probability
            assert 0 < reason.effect == pytest.approx(original_probability - modified_probability, abs=1e-6)


def test_reasons_do_not_depend_on_batch(model):
    assert explain_rows(model, VALUES)[-40:] == [explain_rows(model, row[None])[0] for row in VALUES[-40:]]


def test_typical_row_has_no_reasons(model):
    assert explain_rows(model, model.scaler.typical_values[None]) == [[]]
