"""The forms in which the Python API accepts models and durations."""

from datetime import timedelta

import polars as pl
import pytest

from fraudline.replay import api


@pytest.fixture
def capture_options(monkeypatch, model):
    """A function that returns the table options and the backtest options which `api.backtest` builds."""
    monkeypatch.setattr(api, "run_backtest", lambda _model, _rows, *options, **_: options)
    monkeypatch.setattr(api, "Backtest", tuple)
    return lambda **options: api.backtest(model, "unread.csv", walk_forward=True, **options)


def test_model_may_be_a_path(model, model_directory, payments):
    rows = payments.filter(pl.col("day") == 3)
    assert api.score(str(model_directory), rows).equals(api.score(model, rows))
    summary = api.backtest(model_directory, rows, against=str(model_directory)).summary
    assert (summary.model, summary.against.model) == (model.id, model.id)


@pytest.mark.parametrize("duration", ["7d", "1w", "168h", timedelta(days=7)])
def test_duration_may_be_text_or_timedelta(capture_options, duration):
    table_options, options = capture_options(label_delay=duration, retrain_every=duration, legitimate_after=duration)
    assert (options.label_delay, options.retrain_every, table_options.legitimate_after) == (7, 7, 604_800)


def test_plain_numbers_keep_their_units(capture_options):
    table_options, options = capture_options(label_delay="1.5", retrain_every=2, legitimate_after=60)
    assert (options.label_delay, options.retrain_every, table_options.legitimate_after) == (1.5, 2, 60)


@pytest.mark.parametrize(
    ("name", "value"), [("label_delay", "soon"), ("label_delay", None), ("legitimate_after", "90"), ("against", 3)]
)
def test_invalid_argument_is_named(capture_options, name, value):
    with pytest.raises(api.InputError, match=f"`{name}`"):
        capture_options(**{name: value})
