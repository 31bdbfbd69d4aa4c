import gc
import itertools
import json
import math
import weakref

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudline.detector.schema import Field, Schema
from fraudline.detector.serialization import json_context
from fraudline.detector.serialization.json import JsonDeserializer
from fraudline.detector.serialization.json_validation import MAX_NESTING_DEPTH, MAX_RECORD_BYTES

NUMERIC_SCHEMA = Schema((Field("Time", "time"), Field("V1", "number"), Field("Amount", "amount")))
MIXED_SCHEMA = Schema(
    (
        Field("when", "time", date_format="%d/%m/%Y %H:%M"),
        Field("Card Type", "category", optional=True, categories=("debit", "1", "true", "Zürich")),
        Field("online", "boolean"),
        Field('size "cm"', "number", optional=True),
        Field("age", "number", optional=True),
    ),
    timezone="Europe/Paris",
)
VALID_RECORD = b'{"Time": 406, "V1": -2.5, "Amount": 100000}'
BOM = b"\xef\xbb\xbf"


def replace_amount(amount):
    return VALID_RECORD.replace(b"100000", amount)


def add_unknown_field(value):
    return b'{"extra": %b, ' % value + VALID_RECORD[1:]


def make_nested_record(depth):
    return add_unknown_field(b"[" * (depth - 1) + b"]" * (depth - 1))


def make_record_of_size(size):
    return add_unknown_field(b'"%b"' % (b"x" * (size - len(add_unknown_field(b'""')))))


def decode_context(events):
    rows = range(len(events.values))
    return {
        name: [json.loads(bytes(raw)) for raw in column.get_values(rows)] for name, column in events.context.items()
    }


INVALID_RECORDS = {
    "tombstone": (None, "tombstone", None),
    "empty": (b"", "empty", None),
    "blank": (b" \n", "empty", None),
    "not JSON": (b"Time=406", "not-json", None),
    "framed Avro": (b"\0\0\0\0\x0c\xac\x06\x02a", "not-json", None),
    "truncated": (VALID_RECORD[:-1], "not-json", None),
    "two objects": (VALID_RECORD + VALID_RECORD, "not-json", None),
    "Latin-1 in an unknown field": (add_unknown_field(b'"caf\xe9"'), "not-utf8", None),
    "an unpaired surrogate": (add_unknown_field(b'"\\ud800"'), "not-utf8", None),
    "an array": (b"[%b]" % VALID_RECORD, "not-an-object", None),
    "null": (b"null", "not-an-object", None),
    "a missing field": (b'{"Time": 406, "Amount": 1}', "missing-field", "V1"),
    "a null field": (replace_amount(b"null"), "null-field", "Amount"),
    "a null time": (VALID_RECORD.replace(b"406", b"null"), "null-field", "Time"),
    "text as a time": (VALID_RECORD.replace(b"406", b'"soon"'), "wrong-type", "Time"),
    "text": (replace_amount(b'"much"'), "wrong-type", "Amount"),
    "a decimal comma": (replace_amount(b'"1,500"'), "wrong-type", "Amount"),
    "a boolean": (replace_amount(b"true"), "wrong-type", "Amount"),
    "an object": (replace_amount(b"{}"), "wrong-type", "Amount"),
    "NaN": (replace_amount(b"NaN"), "not-finite", "Amount"),
    "quoted NaN": (replace_amount(b'"NaN"'), "not-finite", "Amount"),
    "infinity": (replace_amount(b"-Infinity"), "not-finite", "Amount"),
    "beyond float32": (replace_amount(b"1e39"), "out-of-range", "Amount"),
    "a whole number beyond float64": (replace_amount(b"9" * 400), "out-of-range", "Amount"),
    "too deep": (make_nested_record(MAX_NESTING_DEPTH + 1), "too-deep", None),
    "far too deep": (b"[" * 100_000, "too-deep", None),
    "too large": (make_record_of_size(MAX_RECORD_BYTES + 1), "too-large", None),
}
EQUIVALENT_RECORDS = {
    "another order": b'{"Amount": 100000, "V1": -2.5, "Time": 406}',
    "unknown fields": add_unknown_field('{"a": [1, null], "é": "ü"}'.encode()),
    "NaN in an unknown field": add_unknown_field(b"NaN"),
    "brackets in text": add_unknown_field(b'"%b\\""' % (b"[{" * 100)),
    "quoted numbers": b'{"Time": "406", "V1": "-2.5", "Amount": " 100000.0"}',
    "an exponent": replace_amount(b"1e+05"),
    "a byte-order mark": BOM + VALID_RECORD,
    "names in another case": VALID_RECORD.lower(),
    "on many lines": json.dumps(json.loads(VALID_RECORD), indent=2).encode() + b"\r\n",
    "as deep as allowed": make_nested_record(MAX_NESTING_DEPTH),
    "a Schema Registry frame": b"\0\0\0\0\x0c" + VALID_RECORD,
    "a frame whose schema id is a line feed and a non-ASCII byte": b"\0\0\0\n\xff " + VALID_RECORD,
    "as large as allowed": make_record_of_size(MAX_RECORD_BYTES),
}


@pytest.mark.parametrize(("record", "cause", "field"), INVALID_RECORDS.values(), ids=INVALID_RECORDS)
def test_invalid_record_is_rejected_with_its_cause_and_does_not_affect_its_neighbours(record, cause, field):
    events = JsonDeserializer(NUMERIC_SCHEMA).deserialize([VALID_RECORD, record, replace_amount(b"-7")])
    assert [(index, error.cause, error.field) for index, error in events.rejected.items()] == [(1, cause, field)]
    assert list(events.record_indices) == [0, 2]
    assert events.values.tolist() == [[406, -2.5, 100_000], [406, -2.5, -7]]


@pytest.mark.parametrize("record", EQUIVALENT_RECORDS.values(), ids=EQUIVALENT_RECORDS)
def test_equivalent_record_gives_the_same_values(record):
    assert JsonDeserializer(NUMERIC_SCHEMA).deserialize([record]).values.tolist() == [[406, -2.5, 100_000]]


@pytest.mark.parametrize(
    "time_value",
    ["2024-03-01T12:00:00Z", "2024-03-01 13:00", "01/03/2024 13:00", 1709294400, 1709294400000, "1709294400"],
)
def test_every_time_format_gives_the_same_value(time_value):
    values = (
        JsonDeserializer(MIXED_SCHEMA).deserialize([json.dumps({"when": time_value, "online": "Yes"}).encode()]).values
    )
    np.testing.assert_equal(values, [[1709294400, math.nan, 1, math.nan, math.nan]])


def test_categories_are_normalized_and_an_unseen_one_is_accepted():
    card_types = [" debit", 1, 1.0, "1", True, "TRUE", 1, "Zu\u0308rich", "gift", ""]
    records = [json.dumps({"when": 1709294400, "online": False, "Card Type": card}).encode() for card in card_types]
    deserializer = JsonDeserializer(MIXED_SCHEMA)
    for _ in range(2):  # the second time, from the cache
        np.testing.assert_equal(deserializer.deserialize(records).values[:, 1], [0, 1, 1, 1, 2, 2, 1, 3, -1, math.nan])


def test_optional_field_in_another_case_is_not_read_as_missing():
    record = b'{"id": 7, "when": 1709294400, "online": 0, "AGE": 41, "size \\"cm\\"": 3}'
    deserializer = JsonDeserializer(MIXED_SCHEMA)
    for _ in range(2):
        assert deserializer.deserialize([record]).values[0, 3:].tolist() == [3, 41]


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("0123456789.e-+ ", max_size=6)
    | st.sampled_from(["debit", "yes", "nan", "null", "Null", "2024-03-01", [], {"a": 1}])
)


@settings(max_examples=150)
@given(st.data(), st.sampled_from([NUMERIC_SCHEMA, MIXED_SCHEMA]))
def test_fast_path_agrees_with_slow_path(data, schema):
    fields = dict.fromkeys([*schema.names, "id"], st.integers(0, 1) | SCALARS)
    event = st.fixed_dictionaries(fields) | st.fixed_dictionaries({}, optional=fields)
    records = [json.dumps(item).encode() for item in data.draw(st.lists(event, max_size=6))]
    context_names = data.draw(st.lists(st.sampled_from([*schema.names, "id", "absent"])))
    deserializer = JsonDeserializer(schema, context_names)
    slow = deserializer.deserialize([BOM + record for record in records])  # the fast path rejects a byte-order mark
    fast = deserializer.deserialize(records)
    assert list(fast.record_indices) == list(slow.record_indices)
    np.testing.assert_equal(fast.values, slow.values)
    np.testing.assert_equal(fast.values, JsonDeserializer(schema).deserialize(records).values)
    assert decode_context(fast) == decode_context(slow)


@settings(max_examples=300)
@given(st.integers(0, len(VALID_RECORD)), st.integers(0, 4), st.binary(max_size=4))
def test_corrupt_record_is_rejected_or_matches_the_standard_parser(start, length, replacement):
    record = VALID_RECORD[:start] + replacement + VALID_RECORD[start + length :]
    events = JsonDeserializer(NUMERIC_SCHEMA).deserialize([record])
    assert len(events.values) + len(events.rejected) == 1
    if not events.rejected:
        assert events.values[0].tolist() == [float(value) for value in json.loads(record).values()]


def test_batch_with_invalid_records_is_freed_by_reference_counting():
    class Batch(list):
        pass

    batch = Batch([VALID_RECORD, *(record for record, _, _ in INVALID_RECORDS.values())])
    batch_reference = weakref.ref(batch)
    gc.disable()
    try:
        assert len(JsonDeserializer(NUMERIC_SCHEMA).deserialize(batch).rejected) == len(INVALID_RECORDS)
        del batch
        assert batch_reference() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("prefix", [b"", BOM], ids=["fast path", "slow path"])
@pytest.mark.parametrize(
    ("id_fields", "expected_id"),
    [
        (b'"txn_id": "a", "id": "b"', "a"),
        (b'"Txn ID": "Zo\\u00eb"', "Zoë"),
        (b'"txn_id": 12345678901234567890123', "12345678901234567890123"),
        (b'"txn_id": "", "id": "b"', "b"),
        (b'"txn_id": null', None),
        (b'"other": 1', None),
    ],
)
def test_id_is_the_schemas_id_field_or_else_id(prefix, id_fields, expected_id):
    record = prefix + b"{%b, " % id_fields + VALID_RECORD[1:]
    events = JsonDeserializer(Schema(NUMERIC_SCHEMA.fields, id="txn_id")).deserialize([b"invalid", record])
    assert events.ids.get_values([0]) == [expected_id]


def test_id_and_context_under_their_exact_names_need_no_second_parse(monkeypatch):
    monkeypatch.setattr(json_context, "_decode_raw_fields", None)
    record = b'{"id": 7, "card": {"last4": "0042"}, ' + VALID_RECORD[1:]
    events = JsonDeserializer(NUMERIC_SCHEMA, ["card", "Time"]).deserialize([record])
    assert events.ids.get_values([0]) == ["7"]
    assert decode_context(events) == {"card": [{"last4": "0042"}], "Time": [406]}


def test_record_is_rejected_although_its_only_field_is_optional_and_in_the_context():
    events = JsonDeserializer(Schema((Field("age", "number", optional=True),)), ["age"]).deserialize([b"[", b"{}"])
    assert (list(events.rejected), list(events.record_indices)) == ([0], [1])


def test_fingerprint_depends_on_every_value_but_not_on_formatting():
    equal_records = [
        add_unknown_field(b'{"a": 1, "b": "v1.0,"}'),
        add_unknown_field(b'{"b":"v1.0\\u002c","a":1.00}').replace(b"100000", b"1e5"),
    ]
    other_records = [add_unknown_field(value) for value in (b'{"a": 1, "b": "v1,"}', b"NaN", b"9" * 5000, b"1e999")]
    events = JsonDeserializer(NUMERIC_SCHEMA).deserialize([*equal_records, *other_records])
    first, second, *others = events.fingerprints.get_values(range(6))
    assert first == second
    assert len({first, *others}) == 5


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([*(bytes([byte]) for byte in b'"\\u0de8.-+[]{}:,\x00\n\xff'), b"\\ud800", b"9" * 5000]))
)
def test_every_accepted_record_has_a_readable_id_context_and_fingerprint(fragments):
    value = b"".join(fragments)
    records = [
        b'{"%b": %b, ' % pair + VALID_RECORD[1:] for pair in itertools.product((b"id", b"ID"), (value, b'"%b"' % value))
    ]
    events = JsonDeserializer(NUMERIC_SCHEMA, ["id"]).deserialize(records)
    rows = range(len(events.values))
    assert len(events.ids.get_values(rows)) == len(events.fingerprints.get_values(rows)) == len(rows)
    assert len(json.loads(msgspec.json.encode(events.context["id"].get_values(rows)), parse_int=str)) == len(rows)
