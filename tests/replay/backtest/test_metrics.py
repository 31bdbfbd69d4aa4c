"""Backtest metrics, compared with scikit-learn's on the output of `score`."""

import msgspec
import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from fraudline.detector.model.model import Model
from fraudline.replay.api import backtest, score

REVIEW_COST, TOP_K = 2.5, 25


def append_scores(model, frame):
    return frame.hstack(score(model, frame).drop("id"))


@pytest.fixture(scope="module")
def rows(payments, model):
    """Days 3 to 5, with scores. Some rows are duplicated with the opposite label, so that the classes have ties."""
    test_rows = payments.filter(pl.col("day") >= 3)
    duplicates = test_rows.gather_every(4).with_columns(id=pl.col("id") + "b", is_fraud=1 - pl.col("is_fraud"))
    frame = pl.concat([test_rows, duplicates.filter(pl.col("speed") > 1)])
    return append_scores(model, frame)


@pytest.fixture(scope="module")
def summary(rows, model):
    return backtest(model, rows, review_cost=REVIEW_COST, top_k=TOP_K).summary


def compute_expected_metrics(rows, threshold):
    labels, probability, amount = (rows[name].to_numpy() for name in ("is_fraud", "probability", "amount"))
    is_fraud, is_alert = labels == 1, probability > threshold
    tn, fp, fn, tp = metrics.confusion_matrix(is_fraud, is_alert).ravel()
    return {
        "transactions": len(rows),
        "alerts": is_alert.sum(),
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        "precision": metrics.precision_score(is_fraud, is_alert) if is_alert.any() else None,
        "recall": metrics.recall_score(is_fraud, is_alert),
        "tnr": metrics.recall_score(~is_fraud, ~is_alert),
        "mcc": metrics.matthews_corrcoef(is_fraud, is_alert) if is_alert.any() and not is_alert.all() else None,
        "average_precision": metrics.average_precision_score(is_fraud, probability),
        "roc_auc": metrics.roc_auc_score(is_fraud, probability),
        "fraud_amount_caught": amount[is_alert & is_fraud].sum(),
        "fraud_amount_missed": amount[~is_alert & is_fraud].sum(),
        "legitimate_amount_held": amount[is_alert & ~is_fraud].sum(),
        "net_saving": amount[is_alert & is_fraud].sum() - REVIEW_COST * is_alert.sum(),
    }


def assert_metrics_equal(record, expected):
    assert {name: getattr(record, name) for name in expected} == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_total_and_daily_metrics_match_scikit_learn(rows, summary, model):
    assert_metrics_equal(summary, compute_expected_metrics(rows, model.threshold))
    assert [day.day for day in summary.days] == ["2024-03-03", "2024-03-04", "2024-03-05"]
    for day_number, day in enumerate(summary.days, 3):
        assert_metrics_equal(day, compute_expected_metrics(rows.filter(day=day_number), model.threshold))


def test_probability_equal_to_threshold_is_not_an_alert(rows, model):
    tied_probability = rows.filter(pl.col("probability").is_duplicated(), pl.col("probability") > 0.2)["probability"][0]
    summary = backtest(model, rows, threshold=tied_probability, review_cost=REVIEW_COST).summary
    assert_metrics_equal(summary, compute_expected_metrics(rows, tied_probability))


def test_precision_at_k_uses_top_k_of_each_day(rows, summary):
    def compute_precision_at_k(day_rows):
        tie_averaged_rows = day_rows.with_columns(pl.col("is_fraud").mean().over("probability"))
        return tie_averaged_rows.top_k(TOP_K, by="probability")["is_fraud"].mean()

    expected_by_day = [compute_precision_at_k(rows.filter(day=day_number)) for day_number in (3, 4, 5)]
    assert [day.precision_at_k for day in summary.days] == pytest.approx(expected_by_day)
    assert summary.precision_at_k == pytest.approx(np.mean(expected_by_day))


def test_intervals_contain_estimates_and_narrow_with_more_days(summary):
    metric_names = {"precision", "recall", "tnr", "mcc", "average_precision", "roc_auc", "precision_at_k", "net_saving"}
    assert metric_names <= set(summary.intervals)
    for period in (summary, *summary.days):
        for name, (lower, upper) in period.intervals.items():
            assert lower < getattr(period, name) <= upper, name
    assert all(np.ptp(summary.intervals["mcc"]) < np.ptp(day.intervals["mcc"]) for day in summary.days)


def test_threshold_table_rows_match_scikit_learn(rows, summary):
    for row in summary.thresholds:
        expected = compute_expected_metrics(rows, row.threshold)
        assert_metrics_equal(row, {name: expected[name] for name in ("recall", "precision", "mcc", "net_saving")})
        assert row.alerts_per_day == expected["alerts"] / 3
        assert float(row.command.removeprefix("fraudline threshold ")) == row.threshold


def test_threshold_table_marks_active_paper_and_optimized_thresholds(summary, model):
    rows_by_mark = {mark: row for row in summary.thresholds for mark in row.marks}
    assert rows_by_mark["in force"].threshold == model.threshold
    assert [row.threshold for row in summary.thresholds if "the paper's" in row.marks] == [0.25, 0.03]
    best_rows = {mark: row for mark, row in rows_by_mark.items() if mark.startswith("best")}
    assert len(best_rows) == 5
    assert all(row.hindsight for row in best_rows.values())
    assert best_rows["best MCC"].mcc == max(row.mcc or 0 for row in summary.thresholds)
    assert best_rows["best saving"].net_saving == max(row.net_saving for row in summary.thresholds)
    assert TOP_K - 1 <= best_rows[f"best for {TOP_K} alerts a day"].alerts_per_day <= TOP_K


def test_second_opinion_splits_alerts_and_reports_anomalies(rows, model):
    scale = msgspec.structs.replace(model.manifest.opinion, is_trusted=True)
    trusting_model = Model(msgspec.structs.replace(model.manifest, opinion=scale), model.files)
    opinion = backtest(trusting_model, rows).summary.second_opinion
    is_alert = pl.col("alert") == 1
    opinion_agrees = pl.col("anomaly_score") > scale.get_score_at_percentile(99)
    for group, group_rows in (
        (opinion.agrees, rows.filter(is_alert & opinion_agrees)),
        (opinion.disagrees, rows.filter(is_alert & ~opinion_agrees)),
        (opinion.alone, rows.filter(~is_alert, pl.col("anomaly_score") > scale.get_score_at_percentile(99.9))),
    ):
        labels = group_rows["is_fraud"]
        assert_metrics_equal(
            group, {"transactions": len(group_rows), "frauds": labels.sum(), "precision": labels.mean()}
        )
    assert opinion.agrees.transactions and opinion.disagrees.transactions


def test_examples_are_largest_missed_frauds_and_top_scoring_false_alarms(rows, summary):
    false_negatives, false_positives = rows.filter(alert=0, is_fraud=1), rows.filter(alert=1, is_fraud=0)
    expected_ids = false_negatives.sort("amount", descending=True)["id"][:5].to_list()
    expected_probabilities = sorted(false_positives["probability"], reverse=True)[:5]
    assert [example.id for example in summary.missed_frauds] == expected_ids
    assert [example.probability for example in summary.false_alarms] == expected_probabilities
    for example in summary.false_alarms:
        assert {"speed", "distance"} & {reason.field for reason in example.reasons}


def test_drift_is_reported_for_shifted_field_and_day(payments, model):
    days = backtest(model, payments, day="3-5").summary.days
    assert [day.drifting for day in days] == [[], [], ["risk"]]
    assert backtest(model, payments, day=5).summary.drift.fields == ["risk"]


def test_comparison_excludes_training_rows_of_both_models(payments, model, weaker_model):
    summary = backtest(model, payments, against=weaker_model, review_cost=REVIEW_COST).summary
    test_rows = payments.filter(pl.col("day") >= 3)
    model_rows, baseline_rows = append_scores(model, test_rows), append_scores(weaker_model, test_rows)
    model_metrics = compute_expected_metrics(model_rows, model.threshold)
    baseline_metrics = compute_expected_metrics(baseline_rows, weaker_model.threshold)

    assert (summary.transactions, summary.trained_rows_left_out) == (3600, 2400)
    for name in ("precision", "recall", "mcc", "average_precision", "roc_auc", "net_saving"):
        metric = summary.against.differences[name]
        value, baseline_value = model_metrics[name], baseline_metrics[name]
        assert_metrics_equal(metric, {"model": value, "against": baseline_value, "difference": value - baseline_value})
        assert metric.interval[0] < metric.difference < metric.interval[1]
    for exclusive_alerts, expected_rows in (
        (summary.against.only_model, model_rows.filter(model_rows["alert"] > baseline_rows["alert"])),
        (summary.against.only_against, baseline_rows.filter(model_rows["alert"] < baseline_rows["alert"])),
    ):
        assert (exclusive_alerts.transactions, exclusive_alerts.frauds) == (
            len(expected_rows),
            expected_rows["is_fraud"].sum(),
        )
        assert exclusive_alerts.ids == expected_rows["id"].to_list()
        expected_probabilities = sorted(expected_rows["probability"], reverse=True)[:5]
        assert [example.probability for example in exclusive_alerts.cases] == expected_probabilities
    assert any(line.startswith(f"This model is better than model {weaker_model.id} in MCC") for line in summary.advice)


def test_model_compared_with_itself_has_zero_differences(payments, model):
    summary = backtest(model, payments, against=model, day=3).summary
    differences = summary.against.differences.values()
    assert {(metric.difference, metric.interval) for metric in differences} == {(0, (0, 0))}
    assert summary.advice[-1] == f"These rows show no clear difference from model {model.id}."


def test_poor_threshold_gets_recommendation(payments, model):
    assert "In hindsight, θ = " in backtest(model, payments, day=3, threshold=0.001).summary.advice[0]


def test_day_without_fraud_has_undefined_recall(payments, model):
    result = backtest(model, payments.filter((pl.col("day") != 4) | (pl.col("is_fraud") == 0)), day="3-4")
    day = result.summary.days[1]
    assert (day.recall, day.mcc, day.average_precision, day.roc_auc, day.intervals["recall"]) == (None,) * 5
    assert (day.frauds, day.tp) == (0, 0)
    assert "n/a" in repr(result)


def test_precision_is_undefined_without_alerts(payments, model):
    result = backtest(model, payments, day=3, threshold=1)
    assert (result.summary.precision, result.summary.mcc, result.summary.recall) == (None, None, 0)
    assert result.alerts().is_empty()


def test_unlabelled_rows_report_alert_counts_and_drift(payments, model):
    summary = backtest(model, payments.drop("is_fraud"), day=5).summary
    assert summary.alerts == score(model, payments, day=5)["alert"].sum()
    assert summary.drift.fields == ["risk"]
    assert (summary.tp, summary.tn, summary.precision, summary.net_saving) == (None,) * 4
    assert {row.precision for row in summary.thresholds} == {None}
    assert "no labels" in summary.verdict


def test_unlabelled_days_count_as_neither_fraud_nor_legitimate(payments, model):
    partly_labelled_rows = payments.with_columns(is_fraud=pl.when(pl.col("day") != 4).then("is_fraud"))
    summary = backtest(model, partly_labelled_rows, day="3-4").summary
    day_3_summary = backtest(model, payments, day=3).summary
    metric_names = ("tp", "fp", "tn", "mcc", "precision_at_k")
    assert_metrics_equal(summary, {name: getattr(day_3_summary, name) for name in metric_names})
    assert summary.alerts == day_3_summary.alerts + summary.days[1].alerts > day_3_summary.alerts
    assert summary.days[1].fp is None
