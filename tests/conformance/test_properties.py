"""A generated scalar has the same result in events and in every file format."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudline.detector.field_types.base import MISSING_WORDS
from fraudline.detector.field_types.category import MISSING_CATEGORY_WORDS
from fraudline.detector.schema import BOOLEAN_WORDS
from tests.conformance.input_paths import make_schema, parse_events, parse_files

EXAMPLE_COUNT = 60


def join_choices(*choices):
    """Return a strategy that concatenates one string from each of `choices`."""
    return st.tuples(*map(st.sampled_from, choices)).map("".join)


def vary_text(texts):
    return st.builds(lambda text, vary: vary(text), texts, st.sampled_from([str, str.upper, str.lower, " {} ".format]))


WORDS = vary_text(st.sampled_from(sorted({*MISSING_WORDS, *MISSING_CATEGORY_WORDS, *BOOLEAN_WORDS, "Oslo", "1.0"})))
NUMBERS = st.integers(-(2**63), 2**63 - 1) | st.floats(allow_infinity=False)
# None of these has a decimal comma or a thousands separator, which only a file can have.
NUMBER_TEXTS = join_choices(
    ["", "", "-", "+", "(", "−"],
    ["", "", "$", "€ ", "R$", "USD ", "#"],
    ["0", "7", "007", "12.5", ".5", "5.", "1e5", "1E-2", "4e38", "1_0", "1.2.3", "inf", "nan", ""],
    ["", "", "%", " %", "-", ")", " kr.", "zł)", "x"],
)
DATE_FORMATS = join_choices(
    ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%G-W%V-%u", "%d/%m/%Y"],
    ["", "T%H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %H:%M:%S,%f", " %I:%M %p", "T%H%M%S", "T%H", " %H:%M:60"],
    ["", "", "Z", " UTC", "+01:00", " -0530", "+02", "+24:00"],
)
DATES = st.datetimes(datetime(1940, 1, 1), datetime(2040, 1, 1)) | st.datetimes()  # noqa: DTZ001
DATE_TEXTS = vary_text(st.builds(datetime.strftime, DATES, DATE_FORMATS))
TIMEZONES = st.sampled_from(["UTC", "Europe/Oslo", "America/New_York", "Australia/Lord_Howe"])


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("conformance")


def assert_paths_agree(schema, scalar, directory, other_cells=()):
    results = parse_events(schema, scalar) | parse_files(schema, scalar, directory, other_cells)
    assert len(set(results.values())) == 1, results


@settings(max_examples=EXAMPLE_COUNT)
@given(scalar=NUMBER_TEXTS | NUMBERS | WORDS, optional=st.booleans())
def test_paths_agree_on_numbers(directory, scalar, optional):
    assert_paths_agree(make_schema("number", optional=optional), scalar, directory)


@settings(max_examples=EXAMPLE_COUNT)
@given(scalar=WORDS | NUMBERS | st.booleans(), kind=st.sampled_from(["boolean", "category"]))
def test_paths_agree_on_booleans_and_categories(directory, scalar, kind):
    categories = ("Oslo", "1", "true", "null", "y", "Y", "1e-05") if kind == "category" else ()
    assert_paths_agree(make_schema(kind, categories=categories), scalar, directory)


@settings(max_examples=EXAMPLE_COUNT)
@given(scalar=NUMBERS | NUMBERS.map(str) | WORDS)
def test_paths_agree_on_numeric_times(directory, scalar):
    assert_paths_agree(make_schema("timestamp"), scalar, directory)


@settings(max_examples=2 * EXAMPLE_COUNT)
@given(text=DATE_TEXTS, timezone=TIMEZONES, other_cells=st.sampled_from([[], ["13/03/2024", "2024-03-01T10:00:00"]]))
def test_paths_agree_on_dates(directory, text, timezone, other_cells):
    assert_paths_agree(make_schema("timestamp", timezone, date_format="%d/%m/%Y"), text, directory, other_cells)
