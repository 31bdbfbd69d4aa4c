"""Selects the deserializer for a topic's record format."""

from collections.abc import Sequence

from ..schema import Schema
from .base import Deserializer
from .envelope import EnvelopeDeserializer
from .json import JsonDeserializer


def create_deserializer(schema: Schema, context_names: Sequence[str], *, payload_path: str | None) -> Deserializer:
    """Return a deserializer of the input fields of `schema` and of `context_names`, inside any `payload_path`."""
    deserializer = JsonDeserializer(schema.input_schema, context_names)
    return EnvelopeDeserializer(deserializer, payload_path) if payload_path else deserializer
