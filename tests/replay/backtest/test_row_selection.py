"""The selection of a backtest's rows, and the notes that describe it."""

import polars as pl
import polars.selectors as cs
import pytest

from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.training.options import TrainingOptions
from fraudline.offline.training.trainer import train_model
from fraudline.replay.api import InputError, backtest


@pytest.mark.parametrize(
    ("file_name", "write_file"),
    [
        ("renamed.csv", lambda frame, path: frame.write_csv(path)),
        ("sorted.csv", lambda frame, path: frame.sort("amount").write_csv(path)),
        ("rounded.csv", lambda frame, path: frame.write_csv(path, float_precision=3)),
        ("without-ids.csv", lambda frame, path: frame.drop("id").write_csv(path)),
        ("narrow.parquet", lambda frame, path: frame.cast({cs.float(): pl.Float32}).write_parquet(path)),
    ],
)
def test_training_rows_are_excluded_in_any_file_format(payments, model, tmp_path, file_name, write_file):
    write_file(payments, tmp_path / file_name)
    summary = backtest(model, tmp_path / file_name, day="2-3").summary
    assert (summary.transactions, summary.trained_rows_left_out) == (1200, 1200)
    assert [day.day for day in summary.days] == ["2024-03-03"]
    assert "Left out 1,200 rows that the model was trained or tuned on." in summary.notes


def test_training_rows_are_recognized_in_another_timezone(payments, model):
    assert backtest(model, payments, timezone="Asia/Tokyo").summary.trained_rows_left_out == 1200


def test_selecting_only_training_rows_is_rejected(payments, model):
    with pytest.raises(InputError, match=r"only for 1,200 rows that the model was trained.*`include_trained`"):
        backtest(model, payments, day=2)


def test_included_training_rows_are_reported(payments, model):
    result = backtest(model, payments, day=2, include_trained=True)
    assert (result.summary.transactions, result.summary.trained_rows_included) == (1200, 1200)
    assert "Included 1,200 rows that the model was trained or tuned on" in repr(result)


def test_days_before_training_are_marked_as_hindsight(payments, model):
    result = backtest(model, payments)
    assert [day.hindsight for day in result.summary.days] == [True, False, False, False]
    assert "Hindsight on day 2024-03-01" in repr(result)


def test_partial_day_adds_note(payments, model):
    assert backtest(model, payments, day=3).summary.notes == []
    assert "span only 2.0 hours" in backtest(model, payments[2400:2501]).summary.notes[0]


def test_missing_day_error_lists_available_days(payments, model):
    with pytest.raises(InputError, match="It has days 1-5"):
        backtest(model, payments, day=9)


def test_table_without_times_or_amounts_has_one_period_and_no_monetary_metrics(payments, tmp_path):
    features_and_labels = payments.select("speed", "distance", "risk", "is_fraud")
    model = train_model(load_for_training(features_and_labels[:1000]).dataset, TrainingOptions())
    result = backtest(model, features_and_labels[:2000])
    assert (result.summary.transactions, result.summary.net_saving) == (1000, None)
    assert result.summary.verdict.startswith("On these rows")
    assert len(result.alerts()) == result.summary.alerts > 0
    result.save_report(tmp_path / "report.html")
    with pytest.raises(InputError, match="needs the transactions' times"):
        backtest(model, features_and_labels, walk_forward=True)


def test_invalid_row_is_rejected_or_skipped_for_both_models(payments, model, weaker_model):
    rows = payments.filter(day=3).with_columns(speed=pl.when(pl.col("id") != "p2500").then("speed"))
    with pytest.raises(InputError, match="speed"):
        backtest(model, rows)
    summary = backtest(model, rows, against=weaker_model, skip_bad_rows=True).summary
    assert "Skipped 1 row that could not be scored." in summary.notes
    assert summary.against == backtest(model, rows.drop_nulls(), against=weaker_model).summary.against
