"""Each listed scalar has its expected value in events and in every file format."""

import math
from datetime import datetime

import pytest

from fraudline.detector.privacy.hashing import hash_category
from fraudline.detector.schema import MAX_NUMBER, UNSEEN_CATEGORY
from fraudline.detector.serialization.json import JsonDeserializer
from tests.conformance.input_paths import (
    FIELD_NAME,
    MISSING,
    REJECTED,
    encode_event,
    make_schema,
    parse_events,
    parse_files,
)


def parse_utc(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


NOON = parse_utc("2024-03-01T12:00")
MIDNIGHT = parse_utc("2024-03-01T00:00")
MISSING_SCALARS = [None, math.nan, "", " ", "NULL", "null", "NaN", "\\N", "#N/A"]
OTHER_MISSING_WORDS = ["NA", " n/a ", "None", "Null", "-nan", "-", "?"]

RECENT_RANGE = (int(parse_utc("2000-01-01T00:00")), int(parse_utc("2100-01-01T00:00")))
BIRTH_RANGE = (int(parse_utc("1880-01-01T00:00")), RECENT_RANGE[1])

SCHEMAS = {
    "required category": make_schema("category", optional=False, categories=("none",), missing_words=("NA",)),
    "codes": make_schema("category", categories=("01201", "01", "001", "00"), code_width=5),
    "hashed codes": make_schema(
        "category", categories=(hash_category(FIELD_NAME, "01201"),), hashed=True, code_width=5
    ),
    "codes without zeros": make_schema("category", categories=("1201", "0"), code_width=0),
    "recent time": make_schema("time", optional=False, date_format="%Y-%m-%d", time_range=RECENT_RANGE),
    "recent date": make_schema("timestamp", "Asia/Kolkata", date_format="%Y-%m-%d", time_range=RECENT_RANGE),
    "birth date": make_schema("timestamp", date_format="%Y-%m-%d", time_range=BIRTH_RANGE),
    "recent milliseconds": make_schema("timestamp", time_units=("ms",), time_range=RECENT_RANGE),
    "birth milliseconds": make_schema("timestamp", time_units=("ms",), time_range=BIRTH_RANGE),
    # The other schemas have only the attributes of format 1.
    "number": make_schema("number"),
    "required amount": make_schema("amount", optional=False),
    "boolean": make_schema("boolean"),
    "category": make_schema("category", categories=("Oslo", "ab", "AB", "1", "true", "007", "Zürich", "NaT", "1.5")),
    "numeric timestamp": make_schema("timestamp"),
    "ISO timestamp": make_schema("timestamp", date_format="%Y-%m-%d"),
    "day-first timestamp": make_schema("timestamp", date_format="%d/%m/%Y"),
    "month-first timestamp": make_schema("timestamp", date_format="%m/%d/%y"),
    "time in Oslo": make_schema("time", "Europe/Oslo", optional=False, date_format="%Y-%m-%d"),
}

# For each schema, pairs of an expected result and the scalars that give it.
CASES = {
    "required category": [(0, ["None"]), (UNSEEN_CATEGORY, ["n/a", "-"]), (REJECTED, ["NA", "NULL"])],
    "codes": [(0, ["01201", 1201, "1,201"]), (3, [0]), (UNSEEN_CATEGORY, ["001201", 201]), (REJECTED, [1])],
    "hashed codes": [(0, ["01201", 1201]), (UNSEEN_CATEGORY, [201])],
    "codes without zeros": [(0, ["01201", 1201, "1,201", "1.201", "1 201"]), (1, ["00"]), (UNSEEN_CATEGORY, ["12,01"])],
    "recent time": [
        (NOON, ["2024-03-01 12:00:00 UTC", int(NOON), int(NOON) * 1000, int(NOON) * 10**9]),
        (REJECTED, [0, 19783, 202403011200, "1970-01-01", "1970-01-20T18:48:14Z", "1924-03-01", "9999-12-31"]),
    ],
    "recent date": [
        (MISSING, [0, "00000000", "1970-01-01", "1970-01-01T00:00:00Z", "1900-01-01", "1753-01-01", "4712-12-31"]),
        (parse_utc("1965-03-01T00:00"), ["1965-03-01T00:00Z"]),
        (REJECTED, [19783, -1, "1970-01-20"]),
    ],
    "birth date": [(0, ["1970-01-01"]), (MISSING, ["1900-01-01"]), (REJECTED, [0, 889488000, 62294400000])],
    "recent milliseconds": [
        (NOON, [int(NOON) * 1000, "2024-03-01T12:00:00Z"]),
        (MISSING, [0, -62135596800000]),
        (REJECTED, [int(NOON), int(NOON) * 10**6, 19783, "20240301"]),
    ],
    "birth milliseconds": [
        (-91584000, [-91584000000]),
        (86400, [86400000]),
        (0, [0]),
        (REJECTED, [889488000, -1060, 889488000 * 10**6]),
    ],
    "number": [
        (MISSING, MISSING_SCALARS + OTHER_MISSING_WORDS),
        (12.5, [12.5, "12.5", " +12.50 ", "1.25e1", "$12.50", "12.50 EUR", "US$ 12.5", "1250%"]),
        (12, [12, "012", "12.", "\N{FULLWIDTH DIGIT ONE}\N{FULLWIDTH DIGIT TWO}"]),
        (-12.5, ["(12.50)", "12.50-", "−12.5", "-€12.50"]),
        (1.5, ["1.500"]),
        (MAX_NUMBER, [MAX_NUMBER]),
        (REJECTED, ["1,500", "1_000", "0x10", "1e", "$", "abc", True, "\N{ARABIC-INDIC DIGIT THREE}", "1\x1f"]),
        (REJECTED, ["10²", 1e39, "-1e39", "1e400", math.inf, "inf", "-Infinity"]),
    ],
    "required amount": [(0, [0, "0"]), (REJECTED, [None, math.nan, "", "NaN", "n/a"])],
    "boolean": [
        (MISSING, MISSING_SCALARS + OTHER_MISSING_WORDS),
        (1, [True, 1, 1.0, "1", "1.0", "TRUE", "t", " Yes ", "y"]),
        (0, [False, 0, "0", "False", "F", "no", "N"]),
        (REJECTED, [2, 0.5, "on", "-1", math.inf]),
    ],
    "category": [
        (MISSING, MISSING_SCALARS + OTHER_MISSING_WORDS),
        (UNSEEN_CATEGORY, ["Lima", "Ab", 8, "07", "01", False]),
        (0, ["Oslo", " OSLO ", "oslo."]),
        (1, ["ab"]),
        (2, ["AB"]),
        (3, [1, 1.0, "1", "1.0"]),
        (4, [True, "TRUE"]),
        (5, ["007", 7, "7", 7.0]),
        (6, ["Zu\u0308rich"]),
        (7, ["NaT"]),
        (8, [1.5, "1.5"]),
    ],
    "numeric timestamp": [
        (MISSING, MISSING_SCALARS + OTHER_MISSING_WORDS),
        (406, [406, "406", "4.06e2"]),
        (NOON, [int(NOON), NOON * 1e3, int(NOON) * 10**6, str(int(NOON) * 10**9), "2024-03-01T12:00:00Z"]),
        (-3e8, [-3e8, -3e11]),
        (REJECTED, [-5e10, -5e13, 1e20, "1e30", math.inf, True, "soon", "01/02/2024"]),
    ],
    "ISO timestamp": [
        (MIDNIGHT, ["2024-03-01", "2024/3/1", "20240301", 20240301, "20240301.0", "2024-W09-5", "01.03.2024"]),
        (MIDNIGHT, ["1 Mar 2024", "01-MAR-24", "March 1, 2024", "Friday, 1 March 2024", "2024-02-29T24:00:00"]),
        (NOON, ["2024-03-01 12:00:00 UTC", "2024-03-01T13:00+01", "2024-03-01 06:30:00 -0530", "2024-03-01t12:00z"]),
        (NOON, ["2024-03-01T12", "20240301T1300+0100", "20240301120000", 20240301120000, int(NOON), int(NOON) * 1000]),
        (NOON, ["Fri, 01 Mar 2024 12:00:00 GMT", "Mar 1, 2024 12:00\u202fPM", "2024-03-01T11:59:60Z"]),
        (NOON + 0.25, ["2024-03-01T12:00:00.25", "2024-03-01 12:00:00,250", "2024-03-01T12:00:00.2500009999"]),
        (parse_utc("2024-09-13T00:00"), ["13 Sept 2024"]),
        (parse_utc("1000-01-01T00:00"), ["1000-01-01"]),
        (parse_utc("5001-01-01T00:30"), ["5000-12-31T23:30-01:00"]),
        (REJECTED, ["0999-12-31", "5001-01-01T00:30+01:00", "0001-05-07"]),
        (
            REJECTED,
            [0, 406, 18565, -1060, 62294400000, -91584000000],
        ),
        (MISSING, ["9999-12-31", "0001-01-01T00:00:00Z", "0001-01-01 00:00:00 +0000 UTC", "0000-00-00 00:00:00"]),
        (MISSING, ["12/31/9999 11:59:59 PM", "31-DEC-9999", "1/1/0001", 99991231, "-infinity"]),
        (MISSING, [-62135596800, 253402300799000]),
        (-91584000, ["1967-02-06", -91584000]),
        (parse_utc("1900-01-01T00:00"), ["1900-01-01"]),
        (REJECTED, ["2024-02-30", "2024-03-01T25:00", "2024-03-01 13:00 PM", "Mon, 01 Mar 2024", "1 Marsh 2024"]),
        (REJECTED, ["2024-03-01-05:00", "2024-03-01 12:00 CET", "01/02/2024", "12:00"]),
    ],
    "day-first timestamp": [
        (MIDNIGHT, ["01/03/2024", "1.3.2024", "01-03-24", "2024-03-01"]),
        (NOON, ["01/03/2024 12:00", "01/03/2024 13:00:00+01"]),
        (REJECTED, ["30/02/2024"]),
    ],
    "month-first timestamp": [
        (NOON, ["3/1/24 12:00 PM", "03/01/2024 12:00"]),
        (MIDNIGHT, ["3/1/24 12:00 am", "3.1.24"]),
        (parse_utc("2039-02-13T00:00"), ["02/13/39"]),
        (parse_utc("1940-02-13T00:00"), ["02/13/40"]),
    ],
    "time in Oslo": [
        (NOON, ["2024-03-01 13:00", "2024-03-01 12:00Z", int(NOON)]),
        (parse_utc("2024-03-31T01:30"), ["2024-03-31 02:30"]),  # a skipped hour
        (parse_utc("2024-10-27T00:30"), ["2024-10-27 02:30"]),  # a repeated hour
        (parse_utc("2200-07-01T10:00"), ["2200-07-01 12:00"]),
        (REJECTED, [None, "n/a"]),
    ],
}


@pytest.mark.parametrize(
    ("schema", "scalar", "expected"),
    [
        pytest.param(SCHEMAS[schema_name], scalar, expected, id=f"{schema_name}: {scalar!a}")
        for schema_name, cases in CASES.items()
        for expected, scalars in cases
        for scalar in scalars
    ],
)
def test_scalar_has_expected_value_on_every_path(schema, scalar, expected, tmp_path):
    results = parse_events(schema, scalar) | parse_files(schema, scalar, tmp_path)
    assert results == dict.fromkeys(results, expected)


@pytest.mark.parametrize(
    ("schema_name", "cell", "other_cells", "file_result", "event_result"),
    [
        pytest.param("number", "1,500", ["2,5"], 1.5, REJECTED, id="decimal comma"),
        pytest.param("number", "1,500", ["2.5"], 1500, REJECTED, id="thousands comma"),
        pytest.param("number", "€1.500", ["€2,50"], 1500, REJECTED, id="thousands point"),
        pytest.param("ISO timestamp", "01/03/2024", ["13/03/2024"], MIDNIGHT, REJECTED, id="date order"),
        pytest.param("numeric timestamp", "20240301", ["20240302"], MIDNIGHT, 20240301, id="compact dates"),
    ],
)
def test_file_context_applies_only_to_files(schema_name, cell, other_cells, file_result, event_result, tmp_path):
    assert set(parse_files(SCHEMAS[schema_name], cell, tmp_path, other_cells).values()) == {file_result}
    assert set(parse_events(SCHEMAS[schema_name], cell).values()) == {event_result}


@pytest.mark.parametrize(
    ("schema_name", "scalar", "cause"),
    [
        ("required amount", "n/a", "null-field"),
        ("required amount", "NaN", "not-finite"),
        ("number", "-inf", "not-finite"),
        ("category", math.inf, "not-finite"),
        ("number", "1,500", "wrong-type"),
        ("category", ["Oslo"], "wrong-type"),
        ("numeric timestamp", 1e20, "out-of-range"),
        ("ISO timestamp", "31 Dec 8999", "out-of-range"),
        ("recent date", 18565, "out-of-range"),
        ("recent time", "0001-01-01T00:00:00Z", "null-field"),
    ],
)
def test_rejected_event_has_expected_cause(schema_name, scalar, cause):
    assert JsonDeserializer(SCHEMAS[schema_name]).deserialize([encode_event(scalar)]).rejected[0].cause == cause


def test_cached_number_does_not_make_boolean_a_time():
    batch = JsonDeserializer(SCHEMAS["numeric timestamp"]).deserialize([encode_event(1), encode_event(True)])
    assert list(batch.rejected) == [1]


def test_date_of_unknown_order_is_rejected_with_that_reason():
    error = JsonDeserializer(SCHEMAS["recent date"]).deserialize([encode_event("31/01/2024")]).rejected[0]
    assert "order of day and month" in str(error)
