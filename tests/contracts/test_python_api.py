"""`fraudline.replay.api`: its names, keyword arguments and `summary` attributes."""

import polars as pl
import pytest

from fraudline.replay import api
from tests.contracts.comparison import assert_released_shape, load_released
from tests.contracts.inputs import HISTORY_ROWS, STORED_MODEL, STORED_MODEL_ID, write_csv

SCORE_COLUMNS = ["id", "probability", "anomaly_score", "alert"]
READING_KEYWORDS = {
    "day": 2,
    "timezone": "UTC",
    "date_order": "ymd",
    "decimal": "point",
    "skip_bad_rows": True,
    "time": "when",
    "amount": "amount",
    "id": "id",
}
MAPPING_ATTRIBUTES = ("intervals", "differences")  # dictionaries by metric name, not objects


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("api") / "history.csv", HISTORY_ROWS)


@pytest.fixture(scope="module")
def model():
    return api.load_model(STORED_MODEL)


def read_attributes(value, document, is_mapping=False):
    """Rebuild the JSON `document` from `value` by attribute access, with the released key names only."""
    if isinstance(document, list):
        return [read_attributes(item, child) for item, child in zip(value, document, strict=True)]
    if not isinstance(document, dict):
        return value
    released_keys = {path.rpartition(".")[2] for path in load_released("shapes")["backtest"]}
    return {
        key: read_attributes(value[key] if is_mapping else getattr(value, key), child, key in MAPPING_ATTRIBUTES)
        for key, child in document.items()
        if key in released_keys
    }


def test_module_keeps_its_exports():
    assert {"Backtest", "InputError", "backtest", "load_model", "score"} <= set(api.__all__) & set(dir(api))


def test_load_model_raises_input_error_for_a_missing_model(tmp_path):
    with pytest.raises(api.InputError):
        api.load_model(tmp_path)


def test_score_keeps_its_keywords_and_columns(model, table):
    scores = api.score(model=model, rows=table, threshold=0.0, **READING_KEYWORDS)
    assert scores.columns[:4] == SCORE_COLUMNS
    assert scores["id"].to_list() == [row["id"] for row in HISTORY_ROWS[360:]]
    assert scores["alert"].sum() == 360


def test_score_accepts_frames_and_lists_of_paths(model, table):
    expected = api.score(model, str(table))["probability"].to_list()
    assert len(expected) == len(HISTORY_ROWS)
    assert api.score(model, [table])["probability"].to_list() == expected
    assert api.score(model, pl.read_csv(table))["probability"].to_list() == expected


def test_backtest_keeps_its_keywords_and_methods(model, table, tmp_path):
    options = {"threshold": 0.2, "against_threshold": 0.7, "review_cost": 3.0, "top_k": 9, "include_trained": True}
    options |= {"label": "fraud", "positive": "1", "fail_under": {"mcc": 1.0}}
    result = api.backtest(model=model, rows=table, against=model, **options, **READING_KEYWORDS)
    summary = result.summary
    assert isinstance(result, api.Backtest)
    assert (summary.model, summary.transactions, summary.frauds) == (STORED_MODEL_ID, 360, 45)
    assert (summary.threshold, summary.against.threshold, summary.review_cost, summary.top_k) == (0.2, 0.7, 3.0, 9)
    assert [(gate.metric, gate.passed) for gate in summary.gates] == [("mcc", False)]
    assert len(result.alerts()) == summary.alerts > 0
    assert STORED_MODEL_ID in str(result)
    result.save_report(path=tmp_path / "report.html")
    assert STORED_MODEL_ID in (tmp_path / "report.html").read_text()


def test_backtest_keeps_its_label_keywords(model, tmp_path):
    rows = pl.DataFrame(HISTORY_ROWS).drop("fraud")
    labels = write_csv(tmp_path / "labels.csv", [{"id": "row-3", "fraud": 1}])
    summary = api.backtest(model, rows, id="id", labels=labels, legitimate_after=0).summary
    assert (summary.frauds, summary.labelled) == (1, len(HISTORY_ROWS))


def test_summary_has_an_attribute_for_every_released_json_key(offline_outputs, model, table):
    options = {"walk_forward": True, "label_delay": 0, "retrain_every": 1, "fail_under": {"mcc": -1.0}}
    results = [
        api.backtest(
            api.load_model(f"{offline_outputs['directory']}/{name}"), table, against=model, label="fraud", **options
        )
        for name in offline_outputs["manifest"]
    ]
    documents = [result.to_dict() for result in results]
    assert_released_shape("backtest", documents)
    assert_released_shape("backtest", read_attributes([result.summary for result in results], documents))
