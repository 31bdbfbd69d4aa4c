"""Terminal output. Control characters from events and files are escaped before they are printed."""

import sys
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct

from ..detector.decisions.alert import Priority
from ..detector.privacy.redaction import redact_record
from ..offline.formatting import escape_unprintable

MAX_INVALID_RECORD_BYTES = 200


class _PrintedReason(Struct):
    field: str
    value: int | float | str | bool | None


class _PrintedHistory(Struct):
    cold: bool


class _PrintedAlert(Struct):
    """The fields of an `Alert` that are printed. The others are skipped, because they hold the event's own JSON."""

    id: str
    amount: float | None
    probability: float
    threshold: float
    priority: Priority
    reasons: list[_PrintedReason]
    history: _PrintedHistory | None = None


def print_stderr(*lines: str) -> None:
    """Print `lines` of progress or notes to standard error."""
    print(*map(escape_unprintable, lines), sep="\n", file=sys.stderr, flush=True)


def print_stdout(*lines: str) -> None:
    """Print `lines` of results to standard output."""
    print(*map(escape_unprintable, lines), sep="\n", flush=True)


def print_json(result: object) -> None:
    """Print `result` to standard output as indented JSON."""
    print(msgspec.json.format(msgspec.json.encode(result).decode()))


def format_table(rows: Iterable[Sequence[object]], indent: str = "  ") -> list[str]:
    """Format `rows` as lines of left-aligned columns, each prefixed with `indent`."""
    text_rows = [[escape_unprintable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*text_rows, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in text_rows]


def format_percent(fraction: float | None, decimals: int = 1) -> str:
    """Format `fraction` as a percentage with `decimals` decimal digits, or as "n/a" if it is None."""
    return "n/a" if fraction is None else f"{fraction:.{decimals}%}"


def format_alert_line(record: bytes) -> str:
    """Format a `record` of the alerts topic as one line. If it is not a valid alert, show its first bytes."""
    if (alert := _parse_alert(record)) is None:
        return f"not an alert: {redact_record(repr(record))[:MAX_INVALID_RECORD_BYTES]}"
    amount = "" if alert.amount is None else f"  amount {alert.amount:,.2f}"
    reasons = ", ".join(f"{reason.field} = {_format_reason_value(reason.value)}" for reason in alert.reasons)
    explanation = f"  because {reasons}" if reasons else ""
    details = amount + ("  cold history" if alert.history and alert.history.cold else "") + explanation
    return f"{alert.priority:6}  {alert.id}  p {alert.probability:.4g} > θ {alert.threshold:g}{details}"


def is_alert(record: bytes) -> bool:
    """Return whether a `record` of the alerts topic is an alert, and not another producer's record."""
    return _parse_alert(record) is not None


def _parse_alert(record: bytes) -> _PrintedAlert | None:
    try:
        return msgspec.json.decode(record.decode(), type=_PrintedAlert)
    except ValueError, RecursionError:
        return None


def _format_reason_value(value: object) -> str:
    return f"{round(value, 2):,}" if isinstance(value, float) else str(value)
