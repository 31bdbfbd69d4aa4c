import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudline.detector.schema import Field, Schema
from fraudline.detector.serialization.json import JsonDeserializer
from fraudline.detector.serialization.schema_adapter import SchemaAdapter

SOURCE = Schema(
    (
        Field("when", "time"),
        Field("amount", "amount"),
        Field("age", "number", optional=True),
        Field("channel", "category", optional=True, categories=("web", "shop")),
    )
)
TARGET = Schema(
    (
        Field("Channel", "category", categories=("shop", "web", "atm")),
        Field("amount", "amount"),
        Field("age", "number"),
        Field("when", "time"),
        Field("risk", "number", optional=True),
    ),
    timezone="Europe/Paris",
)
EVENTS = st.fixed_dictionaries(
    {"when": st.sampled_from([406, 1709294400000, "2024-03-01T12:00:00"]), "amount": st.sampled_from([1.5, "7", "x"])},
    optional={
        "age": st.sampled_from([41, " 3 ", None]),
        "channel": st.sampled_from(["web", "shop", "atm", "gift", None]),
        "risk": st.sampled_from([0.5, "", "high", [], 1e39]),
        "RISK": st.just(0.25),
    },
)


def test_only_fields_that_differ_are_read_from_the_context():
    assert SchemaAdapter(SOURCE, SOURCE).context_names == []
    assert SchemaAdapter(SOURCE, TARGET).context_names == ["Channel", "age", "when", "risk"]


@settings(max_examples=150)
@given(st.lists(EVENTS, max_size=6))
def test_converted_batch_equals_deserializing_again_with_the_target_schema(events):
    records, adapter = [json.dumps(event).encode() for event in events], SchemaAdapter(SOURCE, TARGET)
    batch = JsonDeserializer(SOURCE, adapter.context_names).deserialize(records)
    expected = JsonDeserializer(TARGET).deserialize([records[index] for index in batch.record_indices])
    values, is_valid = adapter.convert_batch(batch)
    assert np.flatnonzero(is_valid).tolist() == list(expected.record_indices)
    np.testing.assert_equal(values, expected.values)
