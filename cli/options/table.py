"""The option group of the commands that read a table."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...offline.io.options import DEFAULT_WINDOWS, DateOrder, DecimalMark, TableOptions, parse_duration
from .option_group import CommandDecorator, OptionSpec, with_option_group

READER_OPTIONS = ("day", "timezone", "date_order", "decimal", "skip_bad_rows")
COLUMN_OPTIONS = ("label", "positive", "time", "amount", "id")
FEATURE_OPTIONS = ("ignore", "keep", "category")
LABEL_OPTIONS = ("labels", "legitimate_after")
HISTORY_OPTIONS = ("card", "entity", "windows", "label_delay", "label_time")
ALL_TABLE_OPTIONS = (*READER_OPTIONS, *COLUMN_OPTIONS, *FEATURE_OPTIONS, *LABEL_OPTIONS)

FilesArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...", help="CSV, TSV, Parquet or JSON Lines; plain, gzipped or zipped; or a directory of them."
    ),
]

_OPTION_SPECS = {
    "day": OptionSpec(
        str | None,
        "Select days by number (2 or 1-30, where 1 is the first day in the data) "
        "or by date (2024-03-01 or 2024-03-01..2024-03-07).",
        "DAYS",
    ),
    "timezone": OptionSpec(
        str | None, "The time zone of day boundaries and of dates without one. Default: the model's, else UTC.", "ZONE"
    ),
    "date_order": OptionSpec(DateOrder | None, "The field order of dates such as 01/02/03, if it cannot be inferred."),
    "decimal": OptionSpec(DecimalMark | None, "The decimal mark, if it cannot be inferred."),
    "skip_bad_rows": OptionSpec(bool, "Skip invalid rows and list them.", default=False),
    "label": OptionSpec(str | None, "The label column, if it cannot be inferred from its name.", "COLUMN"),
    "positive": OptionSpec(str | None, "The label value that means fraud, if it is not 1, true or yes.", "VALUE"),
    "time": OptionSpec(str | None, "The transaction time column.", "COLUMN"),
    "amount": OptionSpec(str | None, "The transaction amount column.", "COLUMN"),
    "id": OptionSpec(str | None, "The transaction id column.", "COLUMN"),
    "ignore": OptionSpec(list[str] | None, "Exclude a column. Repeat the flag, or separate names by commas.", "COLUMN"),
    "keep": OptionSpec(
        list[str] | None,
        "Train on a column that would be excluded as an id, free text, a running clock, a date, label leakage "
        "or personal data (hashed).",
        "COLUMN",
    ),
    "category": OptionSpec(
        list[str] | None,
        "Read a column of codes as a category. Repeat the flag, or separate names by commas.",
        "COLUMN",
    ),
    "card": OptionSpec(
        str | None, "The card column. It adds history features in training, and card metrics in a backtest.", "COLUMN"
    ),
    "entity": OptionSpec(
        list[str] | None, "With --card: a merchant, device or similar column. Repeat the flag for several.", "COLUMN"
    ),
    "windows": OptionSpec(str | None, f"With --card: the sliding windows. Default: {DEFAULT_WINDOWS}.", "AGES"),
    "label_delay": OptionSpec(str | None, "With --card: how long after a fraud it is reported, such as 7d.", "AGE"),
    "label_time": OptionSpec(str | None, "With --card: the column that has the time of each fraud's report.", "COLUMN"),
    "labels": OptionSpec(
        Path | None, "A file with the columns id and fraud, as written by `labels --export`, to join by id.", "FILE"
    ),
    "legitimate_after": OptionSpec(
        str | None, "Treat unlabelled rows as legitimate if this much older than the newest row, such as 90d.", "AGE"
    ),
}


def with_table_options(*option_names: str) -> CommandDecorator:
    """Return a decorator that replaces the parameter `table_options` with flags for the fields `option_names`."""
    option_specs = {name: _OPTION_SPECS[name] for name in option_names}
    return with_option_group("table_options", _build_table_options, option_specs)


def _build_table_options(
    ignore: list[str] | None = None,
    keep: list[str] | None = None,
    category: list[str] | None = None,
    entity: list[str] | None = None,
    legitimate_after: str | None = None,
    label_delay: str | None = None,
    **other_options: Any,
) -> TableOptions:
    return TableOptions(
        ignore=tuple(ignore or ()),
        keep=tuple(keep or ()),
        category=tuple(category or ()),
        legitimate_after=None if legitimate_after is None else parse_duration(legitimate_after),
        entity=tuple(entity or ()),
        label_delay=None if label_delay is None else parse_duration(label_delay),
        **other_options,
    )
