"""What today's commands write to Kafka, compared with what the release wrote for the same input."""

import json
import re
from collections import Counter
from pathlib import Path

import jsonschema
import pytest

from tests.contracts.comparison import assert_includes, assert_released_shape, load_released
from tests.contracts.documents import extract_kafka_documents
from tests.contracts.snapshots import TOPICS
from tests.contracts.stream_scenario import get_values

RELEASED = load_released("kafka")
SCHEMA_DIRECTORY = Path(__file__).parents[2] / "docs" / "schemas"


@pytest.fixture
def actual(stream_outputs):
    return stream_outputs["kafka"]


def index_records(kafka_dump, topic):
    """Return the last record of each key."""
    return {record["key"]: record for record in kafka_dump["topics"][topic]["records"]}


def sum_ledger(kafka_dump):
    """Return the ledger's totals, window counters and series names, which do not depend on batch boundaries."""
    totals, counters, series = Counter(), Counter(), {}
    for entry in get_values(kafka_dump, "ledger"):
        if entry["type"] == "totals":
            totals.update(entry["counts"])
        elif entry["type"] == "windows":
            series[entry["model"]] = entry["series"]
            for hour, indexes, counts, *_ in entry["windows"]:
                counters.update({(hour, index): count for index, count in zip(indexes, counts, strict=True)})
    return {"totals": dict(totals), "counters": dict(counters), "series": series}


@pytest.mark.parametrize("topic", TOPICS)
def test_topic_keeps_its_name_partition_count_and_config(actual, topic):
    assert actual["topics"][topic]["config"] == RELEASED["topics"][topic]["config"]
    assert len(actual["topics"][topic]["end_offsets"]) == len(RELEASED["topics"][topic]["end_offsets"])


@pytest.mark.parametrize("name", extract_kafka_documents({"kafka": RELEASED}))
def test_record_values_keep_their_shape(stream_outputs, name):
    assert_released_shape(name, extract_kafka_documents(stream_outputs)[name])


@pytest.mark.parametrize("topic", ["alerts", "anomalies"])
def test_alerts_keep_their_keys_partitions_and_values(actual, topic):
    records, released_records = index_records(actual, topic), index_records(RELEASED, topic)
    assert records.keys() == released_records.keys()
    for key, released in released_records.items():
        alert, expected = json.loads(records[key]["value"]), json.loads(released["value"])
        del expected["scored_at"], expected["source"]["offset"]
        expected["source"]["topic"] = f"{actual['namespace']}.transactions"
        # The release's typical time of day was wrong, so the time's reason may enter or leave the top three.
        reasons, expected_reasons = (
            [reason for reason in item.pop("reasons") if reason["field"] != "when"] for item in (alert, expected)
        )
        assert_includes(reasons[:2], expected_reasons[:2], key)
        assert_includes(alert, expected, key)
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", alert["scored_at"])
        assert records[key]["partition"] == released["partition"]


@pytest.mark.parametrize(("topic", "schema"), [("alerts", "alert"), ("anomalies", "alert"), ("labels", "label")])
def test_published_schema_accepts_released_and_current_records(actual, topic, schema):
    validator = jsonschema.Draft202012Validator(json.loads((SCHEMA_DIRECTORY / f"{schema}.json").read_bytes()))
    assert {validator.is_valid(value) for dump in (RELEASED, actual) for value in get_values(dump, topic)} == {True}


@pytest.mark.parametrize("topic", ["transactions", "labels"])
def test_replayed_rows_and_labels_keep_their_keys_headers_and_values(actual, topic):
    def decode_records(kafka_dump):
        return {
            key: {"partition": record["partition"], "headers": record["headers"], "value": json.loads(record["value"])}
            for key, record in index_records(kafka_dump, topic).items()
            if key.startswith("row-")
        }

    assert_includes(decode_records(actual), decode_records(RELEASED))


def test_dead_letters_keep_their_headers_and_original_bytes(actual):
    records, sources = index_records(actual, "dead-letters"), index_records(actual, "transactions")
    for key, released in index_records(RELEASED, "dead-letters").items():
        expected_headers = released["headers"] | {
            "source-topic": f"{actual['namespace']}.transactions",
            "source-partition": str(sources[key]["partition"]),
            "source-offset": str(sources[key]["offset"]),
        }
        del expected_headers["detail"]  # a message, whose wording may change
        assert_includes(records[key], {"value": released["value"], "headers": expected_headers}, key)
        assert records[key]["headers"]["detail"]


def test_ledger_keeps_its_totals_and_counter_indexes(actual):
    assert_includes(sum_ledger(actual), sum_ledger(RELEASED))


def test_bookmarks_keep_their_values(stream_outputs):
    documents, released = extract_kafka_documents(stream_outputs), extract_kafka_documents({"kafka": RELEASED})
    assert_includes(documents["bookmark replay"][-1], released["bookmark replay"][-1])
    assert documents["bookmark threshold"][-1]["chosen"] == "0.3"
    dead_letters = stream_outputs["kafka"]["topics"]["dead-letters"]["records"]
    resent = next(record for record in dead_letters if record["key"] == "incomplete")
    position = {f"<id of dead-letters>:{resent['partition']}": resent["offset"] + 1}
    assert documents["bookmark dead-letters"] == [{"missing-field": position}]
    offsets = {
        f"<id of transactions>:{each['partition']}": str(each["offset"])
        for each in stream_outputs["kafka"]["group_offsets"]
    }
    expected = {"ledger": "<id of ledger>", "counts": released["bookmark totals"][-1]["counts"], "offsets": offsets}
    assert_includes(documents["bookmark totals"][-1], expected)


def test_consumer_group_commits_offsets_with_the_worker_name(stream_outputs, actual):
    (worker,) = stream_outputs["status"]["workers"]
    assert [each["metadata"].split()[0] for each in actual["group_offsets"]] == [worker["name"]] * 2


def test_transactional_ids_keep_their_names(stream_outputs, actual):
    """A new process fences its predecessor by these ids, also when the predecessor runs the release."""
    (worker,) = stream_outputs["status"]["workers"]
    (replay_key,) = (key for key in index_records(actual, "bookmarks") if key.startswith("replay."))
    assert {f"worker.{worker['name']}", replay_key, "dead-letters", "totals"} <= set(
        stream_outputs["transactional_ids"]
    )
