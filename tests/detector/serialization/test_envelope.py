import json

import pytest

from fraudline.detector.errors import InputError
from fraudline.detector.schema import Field, Schema
from fraudline.detector.serialization.envelope import EnvelopeDeserializer, PayloadExtractor, find_payload_path
from fraudline.detector.serialization.json import JsonDeserializer
from fraudline.detector.serialization.payload_path import wrap_payloads

ROW = {"id": "t1", "amount": 12.5, "risk": 3}
SCHEMA = Schema((Field("amount", "amount"), Field("risk", "number", optional=True)))


def encode(record):
    return None if record is None else json.dumps(record).encode()


def deserialize(payload_path, records):
    return EnvelopeDeserializer(JsonDeserializer(SCHEMA), payload_path).deserialize(records)


@pytest.mark.parametrize(
    ("payload_path", "record"),
    [
        ("payload", {"schema": {"type": "struct"}, "payload": ROW}),
        ("after", {"before": None, "after": ROW, "op": "c", "source": {"snapshot": "false"}}),
        ("after", {"after": json.dumps(ROW), "op": "c", "source": {"snapshot": False}}),
        ("after", {"after": ROW, "op_type": "I"}),
        ("payload.after", {"schema": {}, "payload": {"before": None, "after": ROW, "op": "c"}}),
        ("data", {"specversion": "1.0", "type": "payment.created", "source": "/shop", "data": ROW}),
        ("data", {"database": "shop", "table": "payments", "type": "insert", "data": ROW}),
        ("data", {"metadata": {"operation": "insert"}, "data": ROW}),
        ("body", {"op": "authorize", "body": ROW}),
        ("body", {"latency": float("nan"), "body": ROW}),
    ],
)
def test_payload_of_an_insert_is_found_and_extracted(payload_path, record):
    assert find_payload_path(record, SCHEMA.names) == payload_path
    for prefix in (b"", b"\xef\xbb\xbf", b"\0\0\0\0\7"):
        assert json.loads(PayloadExtractor(payload_path).extract_payload(prefix + encode(record))) == ROW


@pytest.mark.parametrize(
    ("payload_path", "record"),
    [
        ("after", None),
        ("after", {"before": None, "after": ROW, "op": "r"}),
        ("after", {"before": None, "after": ROW, "op": "u"}),
        ("after", {"before": ROW, "after": None, "op": "d"}),
        ("after", {"op": "t", "source": {}}),
        ("after", {"after": ROW, "op": "c", "source": {"snapshot": "last"}}),
        ("after", {"after": ROW, "op": "unknown"}),
        ("after", {"before": ROW, "after": ROW}),
        ("after", {"after": ROW, "op_type": "U"}),
        ("payload.after", {"schema": {}, "payload": {"after": ROW, "op": "u"}}),
        ("payload.after", {"schema": None, "payload": None}),
        ("payload", {"schema": {}, "payload": ROW | {"__op": "r"}}),
        (".", ROW | {"__deleted": "true"}),
        ("data", {"database": "shop", "table": "payments", "type": "bootstrap-insert", "data": ROW}),
        ("data", {"metadata": {"operation": "load"}, "data": ROW}),
        ("fullDocument", {"operationType": "replace", "fullDocument": ROW}),
    ],
)
def test_change_other_than_an_insert_is_skipped(payload_path, record):
    batch = deserialize(payload_path, [encode(record)])
    assert (len(batch.values), batch.rejected) == (0, {})


def test_operation_field_of_the_transaction_itself_does_not_skip_it():
    batch = deserialize("payload", [encode({"payload": ROW | {"op": "d", "__op": "c", "__deleted": "false"}})])
    assert batch.values.tolist() == [[12.5, 3]]


def test_rows_and_errors_keep_the_indices_of_their_records():
    records = [None, b"{", encode({"after": ROW}), encode(ROW), encode({"after": {}}), b'{"after":{"amount":1,"id":2}}']
    batch = deserialize("after", records)
    assert (list(batch.record_indices), batch.ids.get_values([0, 1])) == ([2, 5], ["t1", "2"])
    causes = {index: error.cause for index, error in batch.rejected.items()}
    assert causes == {1: "not-json", 3: "envelope", 4: "missing-field"}
    assert "FRAUDLINE_PAYLOAD_PATH" in str(batch.rejected[3])


def test_envelope_without_the_right_path_names_the_setting():
    record = encode({"schema": {}, "payload": {"before": ROW, "after": None, "op": "d"}})
    for batch in (JsonDeserializer(SCHEMA).deserialize([record]), deserialize("payload", [record])):
        assert batch.rejected[0].cause == "envelope"
        assert "FRAUDLINE_PAYLOAD_PATH=payload.after " in str(batch.rejected[0])


def test_fingerprint_ignores_the_envelope():
    batch = deserialize("after", [encode({"after": ROW, "ts_ms": sent_at}) for sent_at in (1, 2)])
    first, second = batch.fingerprints.get_values([0, 1])
    assert first == second


def test_flat_event_with_a_nested_object_is_not_an_envelope():
    assert find_payload_path({"amount": 1, "device": {"risk": 3}}, SCHEMA.names) is None


@pytest.mark.parametrize("payload_path", [".", "after", "payload.after"])
def test_wrapped_payload_is_extracted_unchanged(payload_path):
    (record,) = wrap_payloads([encode(ROW)], payload_path)
    assert PayloadExtractor(payload_path).extract_payload(record) == encode(ROW)


@pytest.mark.parametrize("payload_path", ["payload.", ".after", "a..b", "after "])
def test_malformed_path_is_refused(payload_path):
    with pytest.raises(InputError, match="not a dotted path"):
        PayloadExtractor(payload_path)
