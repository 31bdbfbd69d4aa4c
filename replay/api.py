"""The Python API: load a model, score a data frame, and run a backtest.

    from fraudline.replay.api import backtest, load_model, score

    model = load_model("model")
    scores = score(model, frame)
    result = backtest(model, frame, day=2, review_cost=5)
    print(result.summary.mcc, result.summary.intervals["mcc"])

A model is a loaded `Model` or the path of its directory. `rows` is a polars or pandas frame, a file path, or a list of
paths. A duration is text such as "7d", or a `timedelta`. Invalid input raises `InputError`.
"""

import io
import os
import warnings
from contextlib import suppress
from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from ..detector.errors import InputError, format_option
from ..detector.model.model import Model
from ..detector.model.storage import load_model
from ..detector.schema import DAY
from ..offline.datasets.loader import load_for_model
from ..offline.io.options import TableOptions, parse_duration
from ..offline.io.table import TableSource
from ..offline.io.writers import open_atomic_output
from ..offline.scoring import list_feature_columns, score_table
from .backtest.options import BacktestOptions
from .backtest.runner import BacktestResult, run_backtest
from .report.alerts_table import build_alerts_frame

__all__ = ["Backtest", "InputError", "backtest", "load_model", "score"]

type ModelSource = Model | str | os.PathLike[str]


class Backtest:
    """A finished backtest. `summary` has an attribute for each key of `--json`, and `repr` gives the tables."""

    def __init__(self, result: BacktestResult) -> None:
        self._result = result
        self.summary = result.summary

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `fraudline backtest --json` prints."""
        return msgspec.json.decode(msgspec.json.encode(self.summary), type=dict[str, Any])

    def alerts(self) -> pl.DataFrame:
        """Return one row per alert, with the columns that `fraudline backtest --alerts` writes."""
        return build_alerts_frame(self._result)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the self-contained HTML report to `path`."""
        from .report.html import render_report

        with open_atomic_output(path) as file:
            file.write(render_report(self._result).encode())

    def __repr__(self) -> str:
        from rich.console import Console

        from .report.terminal import print_summary

        buffer = io.StringIO()
        print_summary(self.summary, Console(file=buffer, force_terminal=False, force_jupyter=False))
        return buffer.getvalue()


def score(
    model: ModelSource, rows: TableSource, *, threshold: float | None = None, features: bool = False, **options: Any
) -> pl.DataFrame:
    """Score `rows` with `model`, and return `id`, `probability`, `anomaly_score` and `alert` in input order.

    `threshold` overrides the model's default, and `features` adds a column for each history feature. `options` are the
    flags of `fraudline score` as keywords, such as `day=2` or `skip_bad_rows=True`. A model with history reads it from
    `rows`, including those outside `day`. Skipped rows cause a warning, as does a table with too little history.
    """
    model = _resolve_model(model, "model")
    threshold = BacktestOptions(threshold=threshold).resolve_threshold(model.threshold)
    load_result = load_for_model(rows, model.schema, _build_table_options(options), labelled=False)
    if load_result.skipped_rows:
        warnings.warn("\n".join(load_result.notes), stacklevel=2)
    elif load_result.history_warnings:
        warnings.warn("\n".join(load_result.history_warnings), stacklevel=2)
    scores = score_table(model, load_result.dataset, threshold)
    return scores.with_columns(list_feature_columns(load_result)) if features else scores


def backtest(model: ModelSource, rows: TableSource, *, against: ModelSource | None = None, **options: Any) -> Backtest:
    """Backtest `model` on `rows`, optionally comparing it with the baseline model `against`.

    `options` are the flags of `fraudline backtest` as keywords, such as `day=2` or `walk_forward=True`. A plain
    number is in days for `label_delay`, `retrain_every` and `train_window`, and in seconds for `legitimate_after`.
    `fail_under` is a dict such as `{"mcc": 0.7}`, and its results are in `summary.gates`.
    """
    keywords = {field.name: options.pop(field.name) for field in fields(BacktestOptions) if field.name in options}
    for name in keywords.keys() & {"label_delay", "retrain_every"}:
        keywords[name] = _convert_duration(keywords[name], name, unit_seconds=DAY)
    if keywords.get("train_window") is not None:
        keywords["train_window"] = _convert_duration(keywords["train_window"], "train_window", unit_seconds=DAY)
    table_options, backtest_options = _build_table_options(options), BacktestOptions(**keywords)
    model, baseline = _resolve_model(model, "model"), None if against is None else _resolve_model(against, "against")
    return Backtest(run_backtest(model, rows, table_options, backtest_options, baseline=baseline))


def _resolve_model(model: object, parameter_name: str) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    raise InputError(
        f"{format_option(parameter_name)} has the type {type(model).__name__}. "
        "Give the path of a model directory, or the result of `load_model`."
    )


def _convert_duration(duration: Any, parameter_name: str, unit_seconds: float) -> float:
    """Return `duration` as a multiple of `unit_seconds`. A plain number already is one."""
    if isinstance(duration, timedelta):
        return duration.total_seconds() / unit_seconds
    # Text without a unit is a number of days on the command line, so it is never read as seconds.
    if not isinstance(duration, str) or unit_seconds == DAY:
        with suppress(TypeError, ValueError):
            return float(duration)
    try:
        return parse_duration(str(duration)) / unit_seconds
    except InputError as error:
        raise InputError(f"{format_option(parameter_name)} is invalid: {error}") from None


def _build_table_options(options: dict[str, Any]) -> TableOptions:
    if (day := options.get("day")) is not None:
        options["day"] = str(day)
    if (labels := options.get("labels")) is not None:
        options["labels"] = Path(labels)
    if (age := options.get("legitimate_after")) is not None:
        options["legitimate_after"] = _convert_duration(age, "legitimate_after", unit_seconds=1)
    return TableOptions(**options)
