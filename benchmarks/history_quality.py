"""Measures detection with history features under the protocol of the Fraud Detection Handbook, as Markdown.

    python -m benchmarks.history_quality handbook.parquet

The Handbook's transactions are simulated, so the results do not apply to real fraud. Each fold trains on one week,
skips a week while labels arrive, and tests on the third, without the cards that are already known to be compromised.
It runs `fraudline train` and `fraudline backtest` on the raw file, as a user would.

The data and the protocol are from Y.-A. Le Borgne, W. Siblini, B. Lebichot and G. Bontempi, "Reproducible Machine
Learning for Credit Card Fraud Detection: Practical Handbook", Université Libre de Bruxelles, 2022.
"""

import json
import subprocess
import sys
import tempfile
from datetime import date, datetime, timedelta
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from .harness.report import Table

HISTORY_FLAGS = ("--card", "CUSTOMER_ID", "--entity", "TERMINAL_ID", "--label-delay", "7d")
LEAK_FLAGS = ("--ignore", "TX_FRAUD_SCENARIO")
BOOK_START_DATES = [date(2018, 7, 25) + timedelta(weeks=index) for index in range(4)]
METRIC_TITLES = {
    "average_precision": "Average precision",
    "roc_auc": "ROC AUC",
    "card_precision_at_k": "Card precision@100",
}
BOOK_BEST_METRICS = ("0.687", "0.879", "0.305")  # the means of its four folds, in the order of `METRIC_TITLES`

_START_HELP = "The first training day of a fold. Repeatable. Default: the book's four folds, from 2018-07-25."


def main(
    handbook: Annotated[Path, typer.Argument(exists=True, help="The Handbook's simulated transactions.")],
    start: Annotated[list[datetime] | None, typer.Option(formats=["%Y-%m-%d"], help=_START_HELP)] = None,
) -> None:
    """Train and backtest each fold. A fold takes about a minute on one core."""
    start_dates = [start_time.date() for start_time in start] if start else BOOK_START_DATES
    summaries = [evaluate_fold(handbook, start_date) for start_date in start_dates]
    rows = [
        [str(start_date), f"{summary['transactions']:,} ({summary['frauds']:,})", *_format_metrics(summary)]
        for start_date, summary in zip(start_dates, summaries, strict=True)
    ]
    rows.append(["Mean", "", *(f"{fmean(summary[name] for summary in summaries):.3f}" for name in METRIC_TITLES)])
    if start_dates == BOOK_START_DATES:
        rows.append(["The book's best", "", *BOOK_BEST_METRICS])
    caption = "The Fraud Detection Handbook's simulated transactions, with 95% intervals that resample cards"
    print(Table(caption, ("Training from", "Test rows (frauds)", *METRIC_TITLES.values()), rows))


def evaluate_fold(handbook_path: Path, start_date: date) -> dict[str, Any]:
    """Train on the week of `handbook_path` from `start_date`, and return the backtest of the week two weeks later."""
    training_days, test_days = _format_week(start_date), _format_week(start_date + timedelta(weeks=2))
    print(f"Training on {training_days} and testing on {test_days}…", file=sys.stderr)
    with tempfile.TemporaryDirectory() as directory:
        model = Path(directory, "model")
        _run_fraudline("train", handbook_path, "--day", training_days, *HISTORY_FLAGS, *LEAK_FLAGS, "--out", model)
        output = _run_fraudline(
            "backtest", handbook_path, "--model", model, "--day", test_days, "--exclude-known-cards", "--json"
        )
    summary: dict[str, Any] = json.loads(output)
    return summary


def _run_fraudline(*arguments: str | Path) -> str:
    """Return the standard output of `fraudline` with `arguments`. If it fails, exit with its error message."""
    result = subprocess.run([sys.executable, "-m", "fraudline.cli", *arguments], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"`fraudline {arguments[0]}` exited with code {result.returncode}:\n{result.stderr}")
    return result.stdout


def _format_week(first_date: date) -> str:
    return f"{first_date}..{first_date + timedelta(days=6)}"


def _format_metrics(summary: dict[str, Any]) -> list[str]:
    return [
        f"{summary[name]:.3f} ({summary['intervals'][name][0]:.3f} to {summary['intervals'][name][1]:.3f})"
        for name in METRIC_TITLES
    ]


if __name__ == "__main__":
    typer.run(main)
