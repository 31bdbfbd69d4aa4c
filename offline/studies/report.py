"""The report of a study, rendered as Markdown whose columns are also aligned in a terminal."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from msgspec import Struct

from ..formatting import escape_unprintable
from .outcome import MetricValues

type TableCell = str | int | float | None
type TableRow = dict[str, TableCell]

MISSING_VALUE_TEXT = "–"


class ReportTable(Struct, frozen=True, rename={"description": "about"}):
    """A table with at least one row. All rows have the same keys, which are the column headers."""

    title: str
    description: str
    rows: Sequence[Mapping[str, TableCell]]
    decimals: int = 4

    def to_markdown(self) -> str:
        """Render the table as a section, with text columns aligned left and numeric columns aligned right."""
        columns = [self._format_column(header) for header in self.rows[0]]
        lines = "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))
        return f"## {self.title}\n\n{self.description}\n\n{lines}"

    def _format_column(self, header: str) -> list[str]:
        """Return the header, the delimiter and the cells of the column `header`, padded to the same width."""
        cells = [row[header] for row in self.rows]
        texts = [_format_cell(cell, self.decimals) for cell in cells]
        width = max(3, len(header), *map(len, texts))
        if any(isinstance(cell, str) for cell in cells):
            return [header.ljust(width), "-" * width, *(text.ljust(width) for text in texts)]
        return [header.rjust(width), ":".rjust(width, "-"), *(text.rjust(width) for text in texts)]


@dataclass(frozen=True)
class StudyReport:
    """The notes and tables of a study. The attribute names are JSON keys."""

    title: str
    notes: Sequence[str]
    tables: Sequence[ReportTable]

    def to_markdown(self) -> str:
        """Render the report as a Markdown document."""
        blocks = [f"# {_escape_markdown(self.title)}", *self.notes, *(table.to_markdown() for table in self.tables)]
        return "\n\n".join(blocks) + "\n"


def compute_mean_metrics(run_metrics: Sequence[MetricValues], columns: Mapping[str, str]) -> TableRow:
    """Average each metric over the entries of `run_metrics` that define it. `columns` maps headers to metric names."""
    means: TableRow = {}
    for header, metric_name in columns.items():
        values = [value for metrics in run_metrics if (value := metrics.get(metric_name)) is not None]
        means[header] = fmean(values) if values else None
    return means


def describe_skipped_methods(skipped_methods: Mapping[str, str], display_names: Mapping[str, str]) -> list[str]:
    """Return one note for each distinct cause in `skipped_methods`, which lists the methods by `display_names`."""
    names_by_cause: dict[str, list[str]] = {}
    for method, cause in skipped_methods.items():
        names_by_cause.setdefault(cause, []).append(display_names[method])
    return [f"Skipped: {'; '.join(names)}. Cause: {cause}." for cause, names in names_by_cause.items()]


def _format_cell(cell: TableCell, decimals: int) -> str:
    if cell is None:
        return MISSING_VALUE_TEXT
    return f"{cell:.{decimals}f}" if isinstance(cell, float) else _escape_markdown(str(cell))


def _escape_markdown(text: str) -> str:
    """Escape Markdown syntax and terminal control characters in `text`, which may come from a user's file."""
    return re.sub(r"([\\`*<\[|&])", r"\\\1", escape_unprintable(text))
