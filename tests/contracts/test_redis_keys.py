"""What today's commands write to Redis, compared with what the release wrote for the same input."""

import json
from collections import Counter

import pytest

from tests.contracts.comparison import assert_includes, assert_released_shape, load_released
from tests.contracts.documents import extract_redis_documents
from tests.contracts.inputs import STORED_MODEL_ID

RELEASED = load_released("redis")
DAY_SECONDS = 86_400
HOUR_INDEX = 475_536  # 2024-04-01T00:00Z, in hours since the epoch


@pytest.mark.parametrize("name", [name for name in RELEASED if not name.startswith("minute:")])
def test_key_keeps_its_name_type_and_ttl(stream_outputs, name):
    stored, released = stream_outputs["redis"][name], RELEASED[name]
    assert stored["type"] == released["type"]
    assert stored["ttl"] == pytest.approx(released["ttl"], rel=0.001)


@pytest.mark.parametrize("name", ["threshold:note", "threshold:history", "windows", "model", "worker"])
def test_json_value_keeps_its_shape(stream_outputs, name):
    assert_released_shape(f"key {name}", extract_redis_documents(stream_outputs)[f"key {name}"])


@pytest.mark.parametrize("name", ["threshold", "counts"])
def test_key_keeps_its_value(stream_outputs, name):
    assert_includes(stream_outputs["redis"][name]["value"], RELEASED[name]["value"])


def test_live_and_replay_windows_sum_to_the_released_window(stream_outputs):
    keys, live_name = stream_outputs["redis"], f"drift:{STORED_MODEL_ID}:{HOUR_INDEX}"
    (replay_name,) = (name for name in keys if name.startswith("replay:drift:"))
    counts = Counter()
    for name in (live_name, replay_name):
        counts.update({field: int(count) for field, count in keys[name]["value"].items()})
    assert_includes({field: str(count) for field, count in counts.items()}, RELEASED[live_name]["value"])


def test_model_metadata_keeps_its_value(stream_outputs):
    released = json.loads(RELEASED[f"model:{STORED_MODEL_ID}"]["value"])
    assert_includes(extract_redis_documents(stream_outputs)["key model"], released)


def test_window_index_holds_event_count_and_update_time(stream_outputs):
    event_count, updated_at, *_ = extract_redis_documents(stream_outputs)["key windows"][str(HOUR_INDEX)]
    assert event_count == 2  # the 150 replayed events have their own index
    assert updated_at == pytest.approx(stream_outputs["kafka"]["captured_at"], abs=600)


def test_minute_keys_hold_totals_for_two_hours(stream_outputs):
    totals = Counter()
    for name, stored in stream_outputs["redis"].items():
        if name.startswith("minute:"):
            assert int(name.removeprefix("minute:")) * 60 == pytest.approx(
                stream_outputs["kafka"]["captured_at"], abs=600
            )
            assert stored["ttl"] == pytest.approx(7200, abs=600)
            totals.update({field: int(count) for field, count in stored["value"].items()})
    assert_includes(totals, {"scored": 152, "alerts": 27, "dead_letters": 4, "lost": 0})


def test_positions_are_stored_by_topic_id(stream_outputs):
    keys, kafka = stream_outputs["redis"], stream_outputs["kafka"]
    ledger, topic_id = kafka["topics"]["ledger"], kafka["topics"]["transactions"]["id"]
    assert ledger["records"][-1]["offset"] < int(keys["ledger"]["value"][ledger["id"]]) <= ledger["end_offsets"][0]
    expected = {f"{topic_id}:{each['partition']}": str(each["offset"]) for each in kafka["group_offsets"]}
    assert keys["offsets"]["value"] == expected


def test_running_worker_is_registered_with_a_short_ttl(stream_outputs):
    keys, (worker,) = stream_outputs["redis_with_worker"], stream_outputs["status"]["workers"]
    assert_includes(keys["workers"], {"type": "set", "value": [worker["name"]]})
    assert 0 <= keys[f"worker:{worker['name']}"]["ttl"] <= 6


def test_default_threshold_is_marked_by_a_100_year_ttl(stream_outputs):
    keys = stream_outputs["redis_with_default_threshold"]
    assert keys["threshold"]["value"] == "0.5"
    assert keys["threshold"]["ttl"] == pytest.approx(100 * 365 * DAY_SECONDS, abs=600)
    assert json.loads(keys["threshold:note"]["value"])["source"] == "model"


def test_threshold_override_is_marked_by_its_source(stream_outputs):
    expected = {"source": "person", "value": "0.3", "model": STORED_MODEL_ID, "model_value": "0.5"}
    assert_includes(extract_redis_documents(stream_outputs)["key threshold:note"], expected)
