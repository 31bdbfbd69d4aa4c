"""Prints a backtest summary to a terminal. Every string is wrapped in `Text`, so that none is parsed as markup."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..backtest.results import BacktestSummary
from .sections import Section, build_sections

NON_TERMINAL_WIDTH = 160


def print_summary(summary: BacktestSummary, console: Console) -> None:
    """Print the conclusion, recommendations, notes and tables of `summary` to `console`."""
    if not console.is_terminal:
        console.width = NON_TERMINAL_WIDTH

    def print_line(line: str, style: str = "") -> None:
        console.print(Text(line, style), soft_wrap=True)

    print_line(f"Backtest of model {summary.model}", "dim")
    print_line(summary.verdict, "bold")
    for recommendation in summary.advice:
        print_line(recommendation)
    for note in summary.notes:
        print_line(note, "yellow")
    for section in build_sections(summary):
        print_line(f"\n{section.title}", "bold cyan")
        if section.rows:
            console.print(_build_table(section))
        for line in section.footer:
            print_line(line, "dim")


def _build_table(section: Section) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column_index, heading in enumerate(section.header):
        is_text_column = column_index in section.text_column_indices
        table.add_column(Text(heading), justify="left" if is_text_column else "right", overflow="fold")
    for row_index, row in enumerate(section.rows):
        table.add_row(*map(_build_cell, row), style="bold" if row_index == section.highlighted_row_index else None)
    return table


def _build_cell(text: str) -> Text:
    value, newline, annotation = text.partition("\n")
    return Text.assemble(value, newline, (annotation, "dim"))
