"""`score`, backtests and `inspect` with cards, on synthetic card traffic."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fraudline.detector.model.storage import load_model
from fraudline.detector.schema import DAY
from fraudline.offline.datasets.dataset import FRAUD
from fraudline.replay.api import InputError, backtest, score
from fraudline.replay.report.formatting import format_reasons

START_TIME = 1_709_251_200  # 2024-03-01 00:00 UTC
TIME = pl.col("time").str.to_datetime(time_zone="UTC")
DAY_NUMBER = (TIME.dt.date() - date(2024, 2, 29)).dt.total_days()


@pytest.fixture(scope="module")
def rows(cards_csv):
    return pl.read_csv(cards_csv)


@pytest.fixture(scope="module")
def history_model(cards_model):
    return load_model(cards_model)


@pytest.fixture(scope="module")
def scores(history_model, rows):
    return score(history_model, rows, features=True)


@pytest.fixture
def training_sets(monkeypatch, history_model):
    """The datasets that walk-forward passes to training, which is replaced because it is slow."""
    datasets = []
    monkeypatch.setattr(
        "fraudline.replay.backtest.walk_forward.train_model",
        lambda dataset, _: datasets.append(dataset) or history_model,
    )
    return datasets


def test_score_command_writes_features_as_parquet_with_labels_from_a_file(cli, cards_model, rows, scores, tmp_path):
    rows.drop("is_fraud").write_csv(table_path := tmp_path / "rows.csv")
    rows.filter(is_fraud=1).select(id="transaction_id", fraud=1).write_csv(label_path := tmp_path / "labels.csv")
    flags = ("--day", 50, "--features", "--labels", label_path, "--out", tmp_path / "scores.parquet")
    cli("score", table_path, "--model", cards_model, *flags)
    actual = pl.read_parquet(tmp_path / "scores.parquet")
    assert actual.columns[:5] == ["id", "probability", "anomaly_score", "alert", "card_count_1h"]
    assert_frame_equal(actual, scores.filter(rows.select(DAY_NUMBER == 50).to_series()))


def test_labels_within_the_last_delay_change_no_score(history_model, rows, scores):
    def flip_labels(age):
        is_fraud = pl.col("is_fraud")
        return rows.with_columns(is_fraud=pl.when(TIME.max() - age < TIME).then(1 - is_fraud).otherwise(is_fraud))

    assert_frame_equal(score(history_model, flip_labels(timedelta(days=2)), features=True), scores)
    assert not score(history_model, flip_labels(timedelta(days=2.5)))["probability"].equals(scores["probability"])


def test_score_warns_if_history_or_labels_are_absent(history_model, rows):
    with pytest.warns(UserWarning, match="has no labels"):
        score(history_model, rows.drop("is_fraud"), day=20)
    with pytest.warns(UserWarning, match="still filling"):
        score(history_model, rows.tail(100))


def test_training_rows_are_recognized_in_an_export_with_less_history(history_model, rows):
    export = rows.filter(DAY_NUMBER.is_between(38, 44))
    summary = backtest(history_model, export).summary
    assert summary.trained_rows_left_out == len(export.filter(DAY_NUMBER <= 40))


def test_known_cards_and_card_precision_equal_a_direct_count(history_model, rows, scores):
    frame = rows.with_columns(scores["probability"], day=DAY_NUMBER)
    frauds = frame.filter(TIME.dt.epoch("s") >= history_model.manifest.training.first_time, is_fraud=1)
    caught_cards, precisions, row_counts = set(), [], []
    for day in range(45, 56):
        known_cards = set(frauds.filter(pl.col("day") <= day - 3)["card"])
        day_rows = frame.filter(~pl.col("card").is_in(known_cards), day=day)
        cards = day_rows.group_by("card").agg(pl.max("probability", "is_fraud"))
        top_cards = cards.filter(~pl.col("card").is_in(caught_cards)).top_k(3, by="probability")
        caught_cards.update(top_cards.filter(is_fraud=1)["card"])
        precisions.append(top_cards["is_fraud"].mean())
        row_counts.append(len(day_rows))

    result = backtest(history_model, rows, day="45-55", exclude_known_cards=True, top_k=3)
    summary = result.summary
    assert [day.transactions for day in summary.days] == row_counts
    assert summary.known_card_rows_left_out == frame["day"].is_between(45, 55).sum() - sum(row_counts) > 0
    assert [day.card_precision_at_k for day in summary.days] == pytest.approx(precisions)
    assert result.to_dict()["card_precision_at_k"] == pytest.approx(np.mean(precisions))
    lower, upper = summary.intervals["card_precision_at_k"]
    assert lower < summary.card_precision_at_k < upper
    assert "top 3 cards" in repr(result)


def test_card_option_gives_card_metrics_to_a_model_without_history(stateless_cards_model, history_model, rows):
    model = load_model(stateless_cards_model)
    by_rows = backtest(model, rows, day="41-60").summary
    by_cards = backtest(model, rows, day="41-60", card="card", top_k=3).summary
    assert (by_rows.card_precision_at_k, by_rows.average_precision) == (None, by_cards.average_precision)
    assert np.ptp(by_cards.intervals["average_precision"]) > np.ptp(by_rows.intervals["average_precision"])

    comparison = backtest(model, rows, day="41-60", against=history_model, top_k=3).summary.against
    difference = comparison.differences["card_precision_at_k"]
    assert by_cards.card_precision_at_k == difference.model < difference.against
    with pytest.raises(InputError, match="Name the card column"):
        backtest(model, rows, day=50, exclude_known_cards=True)


def test_walk_forward_trains_on_filled_windows_and_reported_labels(history_model, rows, training_sets):
    summary = backtest(history_model, rows, day="5-14", walk_forward=True, retrain_every=5).summary
    assert summary.days[0].day == "2024-03-13"
    (dataset,) = training_sets
    first_time = rows.select(TIME.dt.epoch("s").min()).item()
    is_usable = TIME.dt.epoch("s").is_between(first_time + 9 * DAY, START_TIME + 10 * DAY, "left")
    assert dataset.ids.to_list() == rows.filter(is_usable)["transaction_id"].to_list()


def test_train_window_limits_the_rows_but_not_their_history(history_model, rows, scores, training_sets):
    backtest(history_model, rows, day=50, walk_forward=True, train_window="7d", label_delay="3d")
    (dataset,) = training_sets
    expected = scores.with_columns(rows["time"], rows["is_fraud"]).filter(DAY_NUMBER.is_between(40, 46))
    assert dataset.ids.to_list() == expected["id"].to_list()
    assert (dataset.labels == FRAUD).sum() == expected["is_fraud"].sum()
    names = dataset.schema.names[len(dataset.schema.input_schema.fields) :]
    np.testing.assert_array_equal(dataset.values[:, -len(names) :], expected.select(names).to_numpy())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"train_window": "7d"}, "Add `walk_forward`"), ({"train_window": 0, "walk_forward": True}, "above 0")],
)
def test_invalid_train_window_is_rejected(history_model, rows, options, message):
    with pytest.raises(InputError, match=message):
        backtest(history_model, rows, **options)


def test_cold_rows_drift_only_in_input_fields(history_model, rows):
    cold_rows = rows.filter(DAY_NUMBER.is_between(50, 53))
    drift = backtest(history_model, cold_rows.with_columns(pl.col("amount") * 20)).summary.drift
    assert [(series.name, series.drifting) for series in drift.series] == [("amount", True), ("channel", False)]


def test_warm_history_drifts_only_if_traffic_changes(history_model, rows):
    summary = backtest(history_model, rows.filter(DAY_NUMBER >= 41)).summary
    assert len(summary.drift.series) == len(history_model.schema.fields) + 1
    assert [series.name for series in summary.drift.series if series.drifting] == []
    assert [day.drifting for day in summary.days if day.drifting] == []
    single_use_cards = rows.with_columns(card="transaction_id")
    assert "card_count_7d" in backtest(history_model, single_use_cards, day="50-53").summary.drift.fields


def test_reasons_are_rounded_and_a_rare_feature_is_usually_empty(history_model, rows):
    result = backtest(history_model, rows, day="41-60")
    assert result.alerts()["reasons"].str.contains(r"card_count_1h = \d+ \(usually 0\)").any()
    assert result.alerts()["reasons"].str.contains(r"_fraud = [\d,]+ \(usually empty\)").any()
    reasons = [reason for example in result.summary.missed_frauds for reason in example.reasons]
    numbers = [value for reason in reasons for value in (reason.value, reason.typical) if isinstance(value, float)]
    assert numbers == [round(number, 4) for number in numbers] != [], format_reasons(reasons)


def test_inspect_shows_the_history(cli, cards_model):
    assert "2 days after the transaction" in cli("inspect", cards_model).stdout
    history = json.loads(cli("inspect", cards_model, "--json").stdout)["history"]
    assert (history["card"], history["entities"], history["label_delay"]) == ("card", ["merchant"], 2 * DAY)
