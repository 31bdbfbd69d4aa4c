import json

import pytest

from fraudline.detector.errors import InputError
from fraudline.detector.schema import Field, Schema
from fraudline.offline.datasets.loader import load_for_model
from fraudline.offline.io.options import TableOptions

SCHEMA = Schema((Field("amount", "amount"), Field("risk", "number", optional=True)), id="id")
FIRST, SECOND = {"id": "a", "amount": 1.5, "risk": 3}, {"id": "b", "amount": 2.5, "risk": 4}


@pytest.fixture
def load_records(tmp_path):
    def load(records, payload_path):
        path = tmp_path / "events.jsonl"
        path.write_text("".join(f"{json.dumps(record)}\r\n" for record in records))
        return load_for_model(path, SCHEMA, TableOptions(payload_path=payload_path), labelled=False)

    return load


def test_only_the_inserts_of_a_change_stream_are_read(load_records):
    changes = [None, {"op": "r", "after": SECOND}, {"op": "c", "after": FIRST}, {"op": "d", "before": FIRST}]
    result = load_records([*changes, {"op": "c", "after": SECOND}], "after")
    assert (result.dataset.ids.to_list(), result.dataset.values.tolist()) == (["a", "b"], [[1.5, 3], [2.5, 4]])
    assert any(note.startswith("Skipped 3 change events") for note in result.notes)


@pytest.mark.parametrize("payload_path", [None, "data", "payload"])
def test_file_of_envelopes_without_the_right_path_names_the_setting(load_records, payload_path):
    with pytest.raises(InputError, match=r"FRAUDLINE_PAYLOAD_PATH=payload\.after "):
        load_records([{"schema": {}, "payload": {"op": "c", "after": FIRST}}], payload_path)


def test_flat_file_is_read_although_a_path_is_set(load_records):
    assert load_records([FIRST, SECOND], "after").dataset.ids.to_list() == ["a", "b"]


@pytest.mark.parametrize(
    ("records", "expected_message"),
    [([{"after": FIRST}, SECOND], "line 2: the record has no value"), ([{"op": "u", "after": FIRST}], "no inserts")],
)
def test_file_with_an_unwrapped_line_or_no_inserts_is_refused(load_records, records, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_records(records, "after")
