"""Compares Fraudline's speed with its peers', as Markdown: `python -m benchmarks [SECTION]…`. Requires Linux.

Each module in sections/ states its method. Tables go to standard output as they complete, and progress to standard
error. A missed target is reported in its table; only a failed measurement makes the exit code 1.
"""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from fraudline.detector.errors import FraudlineError

from .harness.context import BenchmarkContext
from .harness.errors import BenchmarkError
from .harness.machine import describe_machine
from .harness.report import Table, print_section
from .sections import commands, drain, forests, idle, input_sizes, latency, replay, score, startup, workloads


class Section(NamedTuple):
    """A benchmark. `measure` takes the context and a repeat count, and yields the result tables."""

    group: str
    default_repeat_count: int
    measure: Callable[[BenchmarkContext, int], Iterator[Table]]


SECTIONS = {
    "drain": Section("headline", 5, drain.measure_throughput),
    "forests": Section("headline", 5, forests.measure_forests),
    "latency": Section("headline", 5, latency.measure_latency),
    "replay": Section("headline", 5, replay.measure_replay),
    "score": Section("headline", 5, score.measure_scoring),
    "start": Section("headline", 5, startup.measure_startup),
    "idle": Section("goals", 5, idle.measure_idle_cpu),
    "backtest": Section("goals", 5, commands.measure_backtest),
    "train": Section("goals", 3, commands.measure_training),
    "demo": Section("goals", 3, commands.measure_demo),
    "wide-table": Section("goals", 3, commands.measure_wide_table),
    "shapes": Section("go-wide", 1, workloads.measure_workloads),
    "memory": Section("go-wide", 1, workloads.measure_memory),
    "commands": Section("go-wide", 1, input_sizes.measure_commands),
    "long-commands": Section("long", 1, input_sizes.measure_long_commands),
}
DEFAULT_GROUPS = ["headline", "goals", "go-wide"]
_CHOICES = "; ".join(
    f"{group} ({', '.join(name for name, section in SECTIONS.items() if section.group == group)})"
    for group in (*DEFAULT_GROUPS, "long")
)
_SECTION_HELP = f"Groups or sections: {_CHOICES}. Default: all but long."
_DATA_HELP = "CCFD. Default: the copy from `data fetch`, or else synthetic rows."
_MODEL_HELP = "A model of day 1. Default: train one."


def main(
    names: Annotated[list[str] | None, typer.Argument(metavar="[SECTION]…", help=_SECTION_HELP)] = None,
    data: Annotated[Path | None, typer.Option(exists=True, resolve_path=True, help=_DATA_HELP)] = None,
    model: Annotated[Path | None, typer.Option(exists=True, resolve_path=True, help=_MODEL_HELP)] = None,
    repeats: Annotated[int | None, typer.Option(min=1, help="Runs per measurement. Default: set per section.")] = None,
    scale: Annotated[float, typer.Option(min=0.001, max=1, help="Shrink the inputs, for a quick trial.")] = 1.0,
) -> None:
    """Measure Fraudline and its peers on a dedicated Kafka and Redis."""
    section_names = _resolve_sections(names or DEFAULT_GROUPS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(describe_machine())
    with contextlib.ExitStack() as stack:
        context = BenchmarkContext(stack, data, model, scale)
        scale_note = f", at {scale:g} of full size, to which the targets do not apply" if scale < 1 else ""
        print(f"Data: {context.inputs.name}{scale_note}. Values are medians, with the range in brackets.\n")
        failed_names = [
            name
            for name in section_names
            if not _run_section(context, name, repeats or SECTIONS[name].default_repeat_count)
        ]
    if failed_names:
        raise BenchmarkError(f"These sections failed: {', '.join(failed_names)}.")


def _resolve_sections(names: list[str]) -> list[str]:
    """Expand `names` of groups or sections into distinct section names, in order."""
    section_names = []
    for name in names:
        if not (matches := [key for key, section in SECTIONS.items() if name in (key, section.group)]):
            raise typer.BadParameter(f"There is no section {name!r}. Choose from {_CHOICES}.")
        section_names += matches
    return list(dict.fromkeys(section_names))


def _run_section(context: BenchmarkContext, name: str, repeat_count: int) -> bool:
    """Print a section's tables, and return whether it succeeded."""
    title = f"{name} ({repeat_count} run{'s' * (repeat_count > 1)} of each)"
    return print_section(title, partial(SECTIONS[name].measure, context, repeat_count))


if __name__ == "__main__":
    try:
        typer.run(main)
    except (BenchmarkError, FraudlineError) as error:
        sys.exit(f"Error: {error}")
