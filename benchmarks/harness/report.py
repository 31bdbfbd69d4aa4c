"""Formats results as Markdown: medians with their range, and targets met or missed."""

import statistics
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from fraudline.cli.output import print_stderr

from .errors import BenchmarkError


@dataclass(frozen=True)
class Table:
    """A captioned table, whose string form is Markdown."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        lines = (f"| {' | '.join(row)} |" for row in (self.header, ["---"] * len(self.header), *self.rows))
        return "\n".join([self.caption, "", *lines, ""])


def print_section(title: str, measure: Callable[[], Iterable[Table]]) -> bool:
    """Print the tables of `measure`, and return whether it succeeded. Errors are printed so that later sections run."""
    started_at = time.monotonic()
    print(f"### {title}\n", flush=True)
    try:
        for table in measure():
            print(table, flush=True)
    except Exception as error:
        print_stderr(*(str(error) if isinstance(error, BenchmarkError) else traceback.format_exc()).splitlines())
        print("**This section failed.**\n", flush=True)
        return False
    print_stderr(f"{title} took {time.monotonic() - started_at:.0f} s")
    return True


def format_number(value: float) -> str:
    """Format `value` to three significant digits, which exceeds the precision of repeated runs."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:#.3g}"


def format_median(values: Iterable[float], unit: str = "") -> str:
    """Format the median of `values` with `unit`, followed by their range if there are several."""
    ordered = sorted(values)
    range_text = f" ({format_number(ordered[0])}–{format_number(ordered[-1])})" if len(ordered) > 1 else ""
    return f"{format_number(statistics.median(ordered))}{unit}{range_text}"


def format_min_target(value: float, target: float, unit: str = "") -> str:
    """Format the lower bound `target` with `unit`, and whether `value` meets it."""
    return f"≥ {target:,.10g}{unit}: {_format_outcome(value >= target, value / target)}"


def format_max_target(value: float, target: float, unit: str = "") -> str:
    """Format the upper bound `target` with `unit`, and whether `value` meets it."""
    return f"≤ {target:,.10g}{unit}: {_format_outcome(value <= target, value / target)}"


def _format_outcome(is_met: bool, ratio: float) -> str:
    return "met" if is_met else f"**missed** by {format_number(abs(ratio - 1) * 100)}%"
