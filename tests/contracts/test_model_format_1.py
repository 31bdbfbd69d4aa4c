"""Compatibility with a stored model of format 1, which was trained on synthetic rows.

Users keep model directories of this format, so the fixture must never be regenerated.
"""

import json
from pathlib import Path

import pytest

from fraudline.detector.decisions.policy import DecisionPolicy
from fraudline.detector.model.storage import load_model
from fraudline.detector.serialization.json import JsonDeserializer
from fraudline.offline.datasets.loader import load_for_model

FIXTURE_DIRECTORY = Path(__file__).with_name("format-1")
EVENTS_PATH = FIXTURE_DIRECTORY / "synthetic-events.jsonl"


def read_as_events(schema):
    return JsonDeserializer(schema).deserialize(EVENTS_PATH.read_bytes().splitlines()).values


def read_as_table(schema):
    return load_for_model([EVENTS_PATH], schema, labelled=False).dataset.values


@pytest.mark.parametrize("read_values", [read_as_events, read_as_table])
def test_format_1_model_loads_with_same_id_and_scores(read_values):
    expected_rows = [json.loads(line) for line in (FIXTURE_DIRECTORY / "expected.jsonl").read_bytes().splitlines()]
    model = load_model(FIXTURE_DIRECTORY / "model")
    scores = model.score(read_values(model.schema))
    decisions = DecisionPolicy(model.manifest.opinion).decide(scores, model.threshold)
    assert model.id == "3984654d"
    assert scores.probability == pytest.approx([row["probability"] for row in expected_rows], abs=1e-8)
    assert scores.anomaly == pytest.approx([row["anomaly"] for row in expected_rows], abs=1e-6)
    assert decisions.is_alert.tolist() == [row["alert"] for row in expected_rows]
