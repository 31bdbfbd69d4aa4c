"""The fields of a JSON Lines file, whatever its unused fields hold."""

import json
import math

import pytest

from fraudline.offline.io import json_lines
from fraudline.offline.io.files import TableOrigin
from fraudline.offline.io.limits import MAX_COLUMNS
from tests.support.tables import get_error_message

ORIGIN = TableOrigin("export.jsonl", "export.jsonl")


def read_lines(lines):
    return json_lines.read_json_lines(ORIGIN, "\n".join(lines).encode())


def test_object_with_a_new_key_in_each_row_is_not_expanded():
    raw_table = read_lines(json.dumps({"amount": index, "meta": {f"key{index}": "x"}}) for index in range(10_000))
    assert raw_table.frame.to_dict(as_series=False) == {"amount": list(range(10_000))}
    assert list(raw_table.dropped_columns) == ["meta"]


@pytest.mark.parametrize("rare_values", [[1, 2], [1, 2.5], ["a", "b"], ["a", True], [None, "b"]])
def test_rare_fields_are_stored_sparsely_and_read_in_their_rows(rare_values):
    rows = [{"amount": index, f"key{index}": 1} for index in range(300)]
    rows[7]["rare"], rows[200] = rare_values[0], {"rare": rare_values[1]}
    raw_table = read_lines(["{}", "", *map(json.dumps, rows)])
    assert raw_table.frame.shape == (300, 1)
    expected_cells = ["true" if row.get("rare") is True else row.get("rare") for row in rows]
    assert raw_table.get_column("rare").to_list() == expected_cells
    assert raw_table.get_column("key299").to_list() == [None] * 299 + [1]


def test_too_many_fields_are_rejected_before_the_rest_of_the_file_is_parsed():
    lines = [json.dumps({f"key{index}": "x" * 100}) for index in range(3 * MAX_COLUMNS)]
    assert "the limit is 2,000 columns" in get_error_message(read_lines, [*lines, "not JSON"])


@pytest.mark.parametrize(
    "unused_value", ['{"a": [1, "x", {}]}', "true", "NaN", "-Infinity", "1e999", "9" * 50, r'["\ud83d"]', '"NaN"']
)
def test_unused_field_may_hold_any_value(unused_value):
    lines = ['{"amount": 1.5, "meta": 1}', f'{{"amount": 2, "meta": {unused_value}}}', '{"amount": 3, "meta": [1]}']
    assert read_lines(lines).frame["amount"].to_list() == [1.5, 2, 3]


@pytest.mark.parametrize("name", ["cell", 'a "quoted" name', "^a.*$"])
@pytest.mark.parametrize(
    ("values", "expected_cells"),
    [
        ([None, 1, 2**62 + 1], [None, 1, 2**62 + 1]),
        ([1, 2.5], [1, 2.5]),
        ([1, "01"], ["1", "01"]),
        ([1, True], ["1", "true"]),
        ([1, 2**64 - 1, 10**45], ["1", str(2**64 - 1), str(10**45)]),
        ([1.5, math.nan], [1.5, None]),
        ([1.5, math.inf], ["1.5", "Infinity"]),
        (["NaN \N{GRINNING FACE}", math.nan], ["NaN \N{GRINNING FACE}", None]),
    ],
)
def test_field_type_covers_every_chunk(name, values, expected_cells, monkeypatch):
    monkeypatch.setattr(json_lines, "_CHUNK_BYTES", 1)
    frame = read_lines(json.dumps({"amount": 1, name: value}) for value in values).frame
    assert frame.get_column(name).to_list() == expected_cells
