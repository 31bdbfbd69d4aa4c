"""Reads from records what history needs of them, whatever the model that scores them."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from ..arrays import Integers
from ..privacy.card_numbers import contains_card_number
from ..schema import Schema
from ..serialization.base import Deserializer, EventBatch
from .events import CardEvents, to_ticks, to_units
from .keys import KeyHasher, compute_fingerprints, to_key_text

_decode_list = msgspec.json.Decoder(list[Any], float_hook=str).decode


class CardEventReader:
    """Reads the time, the amount and the id of `schema`, and hashes the fields `key_names` with `hasher`.

    `create_deserializer` takes a schema and the names of its context fields.
    """

    def __init__(
        self,
        schema: Schema,
        key_names: Sequence[str],
        hasher: KeyHasher,
        create_deserializer: Callable[[Schema, Sequence[str]], Deserializer],
    ) -> None:
        self._schema = schema
        self._key_names = key_names
        self._hasher = hasher
        self._deserializer = create_deserializer(schema, key_names)

    def read_events(
        self,
        records: Sequence[bytes | None],
        deserialized: tuple[Schema, EventBatch] | None = None,
    ) -> tuple[CardEvents, Integers]:
        """Return the events of the `records` that have a valid time and amount, and the record index of each.

        `deserialized` is a model's batch of the same records, with the same time, amount and id. It is used if it has
        every record and every key.
        """
        if deserialized and not deserialized[1].rejected and deserialized[1].context.keys() >= set(self._key_names):
            schema, batch = deserialized
        else:
            schema, batch = self._schema, self._deserializer.deserialize(records)
        ids = batch.ids.get_values(range(len(batch.values)))
        if schema.has_card_number_ids:  # a checksum has no secret, so it would reveal the number
            ids = [None if text and contains_card_number(text) else text for text in ids]
        amount_column = schema.amount_column
        events = CardEvents(
            np.column_stack([self._hash_column(batch, name) for name in self._key_names]),
            to_ticks(batch.values[:, schema.time_column]),
            to_units(np.full(len(ids), np.nan) if amount_column is None else batch.values[:, amount_column]),
            compute_fingerprints(ids),
        )
        return events, np.fromiter(batch.record_indices, np.int64, len(ids))

    def _hash_column(self, batch: EventBatch, name: str) -> Integers:
        """Hash each distinct value once: a batch has few distinct merchants or countries."""
        raw_values = batch.context[name].get_values(range(len(batch.values)))
        try:
            values = _decode_list(b"[%b]" % b",".join(raw_values))
        except ValueError:
            values = list(map(_decode_or_none, raw_values))
        texts = values if set(map(type, values)) == {str} else list(map(to_key_text, values))
        distinct_texts = dict.fromkeys(texts)
        if 2 * len(distinct_texts) > len(texts):
            return self._hasher.hash_values(texts)
        keys = dict(zip(distinct_texts, self._hasher.hash_values(distinct_texts).tolist(), strict=True))
        return np.fromiter(map(keys.__getitem__, texts), np.int64, len(texts))


def _decode_or_none(raw_value: msgspec.Raw) -> object:
    """Return None for valid JSON that Python cannot hold, such as an integer of thousands of digits."""
    try:
        return _decode_list(b"[%b]" % raw_value)[0]
    except ValueError:
        return None
