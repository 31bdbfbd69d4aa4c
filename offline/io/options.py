"""Options for reading a table. The CLI imports this module at startup, so it must not import heavy libraries."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...detector.errors import InputError

# These are plain aliases because typer does not resolve a `type` statement.
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]

DEFAULT_WINDOWS = "1h,1d,7d,30d"

_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION_PATTERN = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_SECONDS_PER_UNIT)})")


@dataclass(frozen=True)
class TableOptions:
    """How to parse a table and select its rows. A format or column that is None comes from the data or the model."""

    day: str | None = None  # the day or range of days to select
    timezone: str | None = None  # for day boundaries and naive timestamps
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    payload_path: str | None = None  # the dotted path of the transaction in each line of a JSON Lines file
    in_time_order: bool = False  # whether to look for a time column even if the model has no time field
    skip_bad_rows: bool = False
    label: str | None = None  # the name of the label column
    positive: str | None = None  # the label value that means fraud
    time: str | None = None  # the name of the time column
    amount: str | None = None  # the name of the amount column
    id: str | None = None  # the name of the id column
    ignore: tuple[str, ...] = ()  # columns to exclude
    keep: tuple[str, ...] = ()  # columns to include even if they look like ids, free text, clocks or label leakage
    category: tuple[str, ...] = ()  # columns to read as categories even if they look like numbers or ids
    labels: Path | None = None  # a label file to join by id
    legitimate_after: float | None = None  # the age in seconds at which an unlabelled row counts as legitimate
    card: str | None = None  # the name of the card column; in training, it adds history features
    entity: tuple[str, ...] = ()  # columns such as a merchant or a device
    windows: str | None = None  # comma-separated durations; by default `DEFAULT_WINDOWS`
    label_delay: float | None = None  # the seconds from a fraud until its report
    label_time: str | None = None  # the name of the column that has the time of each report


def parse_duration(text: str) -> float:
    """Convert `text`, such as `90s`, `2h` or `30d`, to seconds. Raise `InputError` if it is not a duration."""
    if text.strip() == "0":
        return 0.0
    if not (match := _DURATION_PATTERN.fullmatch(text.strip())):
        raise InputError(f"{text!r} is not a duration. Specify a number and a unit, such as 90s, 15m, 2h or 30d.")
    return float(match[1]) * _SECONDS_PER_UNIT[match[2]]
