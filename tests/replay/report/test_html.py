"""The HTML report, in a real browser."""

import polars as pl
import pytest

from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.training.options import TrainingOptions
from fraudline.offline.training.trainer import train_model
from fraudline.replay.api import backtest
from tests.support.browser import LAPTOP, PHONE

MARKUP = '</script><img src=x onerror="window.wasExecuted=1"><b>'


@pytest.fixture
def report_viewer(page, tmp_path):
    """A function that opens a result's report offline and returns its summary. Any other request fails the test."""
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.context.set_offline(True)

    def open_report(result):
        result.save_report(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return result.summary

    yield open_report
    assert set(requests) == {(tmp_path / "report.html").as_uri()}


def get_chart_keys(page):
    return [element.get_attribute("id").removeprefix("chart-") for element in page.locator("figure").all()]


def assert_slider_shows(page, summary):
    assert [page.inner_text(f"#metric-{name}") for name in ("alerts", "tp", "fp", "fn")] == [
        f"{count:,}" for count in (summary.alerts, summary.tp, summary.fp, summary.fn)
    ]
    for name in ("fraud_amount_caught", "fraud_amount_missed", "legitimate_amount_held", "net_saving"):
        displayed_amount = float(page.inner_text(f"#metric-{name}").replace(",", ""))
        assert displayed_amount == pytest.approx(getattr(summary, name), abs=0.01)
    assert float(page.inner_text("#command").removeprefix("fraudline threshold ")) == summary.threshold


def test_report_shows_conclusion_notes_and_all_charts(page, report_viewer, payments, model):
    summary = report_viewer(backtest(model, payments))
    assert page.inner_text("h1") == summary.verdict
    assert page.locator(".note").all_inner_texts() == summary.notes
    assert get_chart_keys(page) == ["pr", "roc", "hours", "calibration", "drift"]
    for name, expected_count in (("alerts", summary.alerts), ("frauds", summary.frauds)):
        tooltips = page.locator(f"#chart-hours path.{name} title").all_text_contents()
        assert sum(int(tooltip.rpartition(" ")[2]) for tooltip in tooltips) == expected_count
    path_data = page.locator("svg path").evaluate_all("paths => paths.map(path => path.getAttribute('d'))")
    assert "nan" not in "".join(path_data)


def test_slider_metrics_match_backtest_at_same_threshold(page, report_viewer, payments, model):
    def compute_summary(threshold):
        return backtest(model, payments, day=3, threshold=threshold, review_cost=8).summary

    summary = report_viewer(backtest(model, payments, day=3, review_cost=8))
    assert_slider_shows(page, summary)
    initial_marker_x = page.get_attribute("#marker-pr", "cx")
    for threshold in ("0", "0.037", "1", "0.9"):
        page.fill("#threshold-range", threshold)
        assert_slider_shows(page, compute_summary(float(threshold)))
    assert float(page.get_attribute("#marker-pr", "cx")) < float(initial_marker_x)
    page.press("#threshold-range", "ArrowLeft")
    assert_slider_shows(page, compute_summary(0.899))
    page.fill("#threshold-number", "0.0042")
    assert_slider_shows(page, compute_summary(0.0042))
    best_row = next(row for row in summary.thresholds if "best saving" in row.marks)
    page.click(f"#thresholds [data-threshold='{best_row.command.split()[-1]}']")
    assert_slider_shows(page, compute_summary(best_row.threshold))
    page.get_by_text("Back to").click()
    assert_slider_shows(page, summary)


@pytest.mark.parametrize("viewport_size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_layout_has_no_horizontal_overflow(page, report_viewer, payments, model, weaker_model, viewport_size):
    page.set_viewport_size(viewport_size)
    report_viewer(backtest(model, payments, against=weaker_model))
    assert page.locator("#chart-pr path.baseline").count() == 1
    containers = page.locator("html, .scroll-container")
    assert containers.evaluate_all("elements => elements.every(element => element.scrollWidth <= element.clientWidth)")


def test_ids_and_field_names_are_escaped(page, report_viewer, payments):
    rows_with_markup = payments.rename({"speed": MARKUP}).with_columns(id=MARKUP + pl.col("id")).drop("day")
    model = train_model(load_for_training(rows_with_markup[:1200]).dataset, TrainingOptions())
    report_viewer(backtest(model, rows_with_markup[:2400]))
    assert page.inner_text("#missed td").startswith(MARKUP)
    assert f"{MARKUP} = " in page.inner_text("#false-alarms")
    assert page.locator("img, main b").count() == 0
    assert page.evaluate("window.wasExecuted") is None


@pytest.mark.parametrize(
    ("transform_rows", "expected_chart_keys"),
    [
        (lambda rows: rows.drop("is_fraud"), ["hours", "drift"]),
        (lambda rows: rows.filter(is_fraud=0), ["hours", "calibration", "drift"]),
        (lambda rows: rows.filter(is_fraud=1)[:1], ["hours", "calibration"]),
    ],
    ids=["no labels", "no fraud", "one row"],
)
def test_report_shows_only_defined_charts(page, report_viewer, payments, model, transform_rows, expected_chart_keys):
    summary = report_viewer(backtest(model, transform_rows(payments.filter(day=3))))
    assert get_chart_keys(page) == expected_chart_keys
    assert page.inner_text("#metric-alerts") == str(summary.alerts)
    assert "n/a" in page.inner_text("#total")
