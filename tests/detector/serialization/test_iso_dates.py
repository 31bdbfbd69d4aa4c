"""Dates that are parsed together equal those that are parsed one at a time."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fraudline.detector.schema import Field
from fraudline.detector.serialization.column_parser import INVALID, ColumnParser
from fraudline.detector.serialization.field_parser import FieldParser, InvalidEventError

OFFSETS = st.sampled_from([None, UTC, timezone(timedelta(hours=5.5))])
RECENT_DATES = st.datetimes(datetime.fromisoformat("2023-01-01"), datetime.fromisoformat("2025-01-01"))


def parse_alone(parser, text):
    try:
        return parser.parse_value(text)
    except InvalidEventError:
        return INVALID


@given(
    dates=st.lists(RECENT_DATES, min_size=1, max_size=5),
    offset=OFFSETS,
    other_dates=st.lists(st.datetimes(timezones=OFFSETS), max_size=1),
    zone=st.sampled_from(["UTC", "America/New_York"]),
    time_range=st.sampled_from([None, (1e9, 4e9)]),
)
def test_column_of_iso_dates_equals_its_values_alone(dates, offset, other_dates, zone, time_range):
    field = Field("time", "time", date_format="%Y-%m-%dT%H:%M:%S", time_range=time_range)
    texts = [date.isoformat() for date in [*(date.replace(tzinfo=offset) for date in dates), *other_dates]]
    expected = [parse_alone(FieldParser(field, zone), text) for text in texts]
    np.testing.assert_array_equal(list(ColumnParser(field, zone).parse_decoded(texts)), expected)
