"""Parsing of durations."""

from fraudline.offline.io.options import parse_duration
from tests.support.tables import get_error_message


def test_duration_is_converted_to_seconds():
    assert [parse_duration(text) for text in ("0", "90s", "1.5h", "30d")] == [0, 90, 5400, 2_592_000]


def test_duration_without_unit_is_rejected():
    assert "such as 90s" in get_error_message(parse_duration, "30")
