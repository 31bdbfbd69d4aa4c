"""Walk-forward retraining and its label delay."""

import polars as pl
import pytest

from fraudline.replay.api import InputError, backtest

DAY_3_START_TIMESTAMP = 1_709_424_000  # 2024-03-03 00:00 UTC


@pytest.fixture(scope="module")
def summary(payments, model):
    return backtest(model, payments.filter(pl.col("day") <= 4), walk_forward=True, label_delay=1.5).summary


def test_models_train_only_on_available_labels(summary):
    retrainings = summary.walk_forward
    assert [(retraining.first_day, retraining.rows) for retraining in retrainings] == [
        ("2024-03-03", 600),
        ("2024-03-04", 1800),
    ]
    assert retrainings[0].last_time < DAY_3_START_TIMESTAMP - 1.5 * 86_400
    assert [(day.model, day.threshold, day.hindsight) for day in summary.days] == [
        (retraining.model, retraining.threshold, False) for retraining in retrainings
    ]
    assert "Left out 2,400 rows from before the first model" in summary.notes[0]


def test_unavailable_labels_do_not_affect_results(payments, model, summary):
    is_unavailable = pl.int_range(pl.len()).is_between(600, 2399)
    flipped_labels = pl.when(is_unavailable).then(1 - pl.col("is_fraud")).otherwise("is_fraud")
    result = backtest(model, payments.with_columns(is_fraud=flipped_labels), day=3, walk_forward=True, label_delay=1.5)
    assert result.summary.days == summary.days[:1]


def test_retraining_interval_combines_with_fixed_baseline(payments, model):
    result = backtest(model, payments, day="3-4", walk_forward=True, label_delay=1.5, retrain_every=2, against=model)
    assert [retraining.first_day for retraining in result.summary.walk_forward] == ["2024-03-03"]
    assert result.summary.against.alerts == backtest(model, payments, day="3-4").summary.alerts


def test_label_delay_longer_than_data_is_rejected(payments, model):
    with pytest.raises(InputError, match="shorter `label_delay`"):
        backtest(model, payments, walk_forward=True, label_delay=30)
