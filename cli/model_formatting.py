"""Text about a model that `train` and `inspect` share."""

from datetime import UTC, datetime

_MIN_UNIX_SECONDS = 1e8  # a smaller time counts from the start of its data set


def format_time(seconds: float) -> str:
    """Format `seconds` as a UTC date and time, or as a number if it is too small to be a Unix time."""
    if seconds < _MIN_UNIX_SECONDS:
        return f"{seconds:,.0f} s"
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def format_validation_method(start_time: float | None) -> str:
    """Describe how validation rows were held out, given the `start_time` of a `ValidationSummary`."""
    if start_time is None:
        return "random rows, so the metrics may be lower on later days"
    return f"out of time: the rows from {format_time(start_time)} on, each predicted from earlier rows"
