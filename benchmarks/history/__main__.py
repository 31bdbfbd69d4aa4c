"""Measures history features on real Kafka and Redis, as Markdown: `python -m benchmarks.history [PART]…`.

Tables go to standard output as they complete, and progress to standard error. A missed target is reported in its
table; only a failed measurement or an incorrect output makes the exit code 1. The targets apply to the default sizes.
"""

import contextlib
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fraudline.detector.errors import FraudlineError

from ..harness.errors import BenchmarkError
from ..harness.machine import describe_machine
from ..harness.report import print_section
from . import capacity, handbook, quix
from .context import HistoryContext

SYNTHETIC_PARTS = {
    "worker": capacity.measure_worker,
    "quix": quix.compare_with_quix,
    "hot-card": capacity.measure_hot_card,
}
HANDBOOK_PARTS = {"score": handbook.measure_scoring, "week": handbook.compare_week}
PARTS = SYNTHETIC_PARTS | HANDBOOK_PARTS
_PART_HELP = f"Any of {', '.join(PARTS)}. Default: all, but {' and '.join(HANDBOOK_PARTS)} only with --handbook."


def main(
    names: Annotated[list[str] | None, typer.Argument(metavar="[PART]…", help=_PART_HELP)] = None,
    card_count: Annotated[int, typer.Option("--cards", min=20_000, help="Each retains 20 events.")] = 1_000_000,
    backlog_event_count: Annotated[
        int | None, typer.Option("--backlog-events", min=10_000, help="Default: 2 for each card.")
    ] = None,
    latency_seconds: Annotated[float, typer.Option(min=2, help="How long alerts are timed.")] = 60,
    hot_card_event_count: Annotated[int, typer.Option("--hot-card-events", min=1000, help="In 30 days.")] = 100_000,
    peer_card_count: Annotated[int, typer.Option("--peer-cards", min=100, help="For Quix's window operator.")] = 1500,
    handbook_path: Annotated[
        Path | None,
        typer.Option("--handbook", exists=True, resolve_path=True, help="The Handbook's transactions, as Parquet."),
    ] = None,
) -> None:
    """Measure one worker with history, Quix Streams on the same windows, and `score`."""
    names = names or list(PARTS if handbook_path else SYNTHETIC_PARTS)
    for name in names:
        if name not in PARTS:
            raise typer.BadParameter(f"There is no part {name!r}. Choose from {', '.join(PARTS)}.")
        if name in HANDBOOK_PARTS and not handbook_path:
            raise typer.BadParameter(f"The part {name!r} needs --handbook.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(describe_machine(("confluent-kafka", "numba", "polars")), end="\n\n")
    with contextlib.ExitStack() as stack:
        context = HistoryContext(
            stack,
            card_count=card_count,
            backlog_event_count=backlog_event_count or 2 * card_count,
            latency_seconds=latency_seconds,
            hot_card_event_count=hot_card_event_count,
            peer_card_count=peer_card_count,
            handbook_path=handbook_path,
        )
        failed_names = [name for name in names if not print_section(name, partial(PARTS[name], context))]
    if failed_names:
        raise BenchmarkError(f"These parts failed: {', '.join(failed_names)}.")


if __name__ == "__main__":
    try:
        typer.run(main)
    except (BenchmarkError, FraudlineError) as error:
        sys.exit(f"Error: {error}")
