"""Selective labels: frauds that are labelled while their neighbours are not."""

import numpy as np
import polars as pl
import pytest

from fraudline.offline.datasets.dataset import UNKNOWN
from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.io.options import TableOptions
from tests.support.tables import get_error_message

DAY = 86_400
ROWS_PER_DAY = 400
ROW_COUNT = 10 * ROWS_PER_DAY
DAYS = np.arange(ROW_COUNT) // ROWS_PER_DAY + 1
FRAUD_DRAWS, LABEL_DRAWS, AMOUNTS = np.random.default_rng(0).random((3, ROW_COUNT))
IS_FRAUD = FRAUD_DRAWS < 0.04
RECENT_CHARGEBACKS = (DAYS <= 6) | IS_FRAUD


def make_frame(is_labelled):
    """Build ten days of transactions, with labels only in the rows of the mask `is_labelled`."""
    return pl.DataFrame(
        {
            "id": [f"T{index}" for index in range(ROW_COUNT)],
            "timestamp": 20_000 * DAY + np.arange(ROW_COUNT) * (DAY // ROWS_PER_DAY),
            "amount": AMOUNTS,
            "is_fraud": pl.Series(IS_FRAUD).set(pl.Series(~is_labelled), None),
        }
    )


@pytest.mark.parametrize(
    "is_labelled",
    [
        pytest.param(RECENT_CHARGEBACKS, id="recent-chargebacks"),
        pytest.param(IS_FRAUD, id="only-chargebacks"),
        pytest.param((np.arange(ROW_COUNT) < ROW_COUNT - 200) | IS_FRAUD, id="last-hours"),
        pytest.param((DAYS != 4) | IS_FRAUD, id="one-earlier-day"),
        pytest.param(RECENT_CHARGEBACKS | (LABEL_DRAWS < 0.15), id="recent-reviewed-alerts"),
        pytest.param(IS_FRAUD | (LABEL_DRAWS < 0.05), id="only-reviewed-alerts"),
        pytest.param(np.where(DAYS <= 7, LABEL_DRAWS < 0.2, IS_FRAUD), id="sample-then-chargebacks"),
    ],
)
def test_selective_labels_are_rejected_for_training_and_backtests(is_labelled):
    schema = load_for_training(make_frame(DAYS > 0)).dataset.schema
    frame = make_frame(is_labelled).sample(fraction=1, shuffle=True, seed=0)
    assert "`legitimate_after`" in get_error_message(load_for_training, frame)
    assert "`legitimate_after`" in get_error_message(load_for_model, frame, schema)
    assert len(load_for_model(frame, schema, labelled=False).dataset) == ROW_COUNT


@pytest.mark.parametrize(
    "is_labelled",
    [DAYS <= 6, LABEL_DRAWS < 0.9, LABEL_DRAWS < 0.35, LABEL_DRAWS < 0.05, (DAYS <= 6) | (LABEL_DRAWS < 0.1)],
)
def test_labels_that_are_missing_independently_of_the_class_are_accepted(is_labelled):
    assert np.array_equal(load_for_training(make_frame(is_labelled)).dataset.labels != UNKNOWN, is_labelled)


def test_selected_days_are_tested_against_the_fraud_rate_of_the_other_days():
    frame = make_frame(RECENT_CHARGEBACKS | (LABEL_DRAWS < 0.2))
    assert "`legitimate_after`" in get_error_message(load_for_training, frame, TableOptions(day="7-10"))
    assert np.array_equal(load_for_training(frame, TableOptions(day="1-6")).dataset.labels, IS_FRAUD[DAYS <= 6])


def test_selective_labels_without_times_are_found_in_row_order():
    message = get_error_message(load_for_training, make_frame(RECENT_CHARGEBACKS).drop("timestamp"))
    assert "requires a time column" in message


def test_legitimate_after_uses_no_label_of_the_recent_period(tmp_path):
    label_path = tmp_path / "chargebacks.csv"
    make_frame(IS_FRAUD).select("id", fraud="is_fraud").drop_nulls().write_csv(label_path)
    frame = make_frame(DAYS <= 6)
    assert "`legitimate_after`" in get_error_message(load_for_training, frame, TableOptions(labels=label_path))

    result = load_for_training(frame, TableOptions(labels=label_path, legitimate_after=2 * DAY))
    assert np.array_equal(result.dataset.labels, np.where(DAYS <= 8, IS_FRAUD, UNKNOWN))
    assert f"Left out {IS_FRAUD[DAYS > 8].sum()} labels" in result.notes[-1]

    options = TableOptions(labels=label_path, legitimate_after=2 * DAY, day="10")
    assert "no label can be used" in get_error_message(load_for_training, frame, options)


def test_legitimate_after_keeps_a_recent_period_that_is_mostly_labelled():
    is_labelled = LABEL_DRAWS < 0.95
    labels = load_for_training(make_frame(is_labelled), TableOptions(legitimate_after=2 * DAY)).dataset.labels
    assert np.array_equal(labels != UNKNOWN, is_labelled | (DAYS <= 8))
