"""The records of the two history topics.

A record's key is a JSON `Layout`, and its value is rows of fixed size. Values with equal keys can be concatenated, so
a restore does no Python work per event.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct

from ...detector.arrays import Integers
from ...detector.history.events import CardEvents, select_key_columns
from ..decoding import try_decode_json
from ..kafka.producer import Record

MAX_VALUE_BYTES = 512 << 10


class Layout(Struct, frozen=True, omit_defaults=True):
    """Describes the rows of a record."""

    generation: str  # of the `HistoryMode`, which has the hash key's fingerprint
    key_names: tuple[str, ...]
    writer: str  # one epoch of a worker, or one load
    replay_run: str | None = None  # None for live history
    kind: Literal["events", "frauds"] = "events"

    @property
    def row_type(self) -> np.dtype[Any]:
        """The packed, little-endian type of a row."""
        keys = ("keys", "<i8", (len(self.key_names),))
        if self.kind == "frauds":
            return np.dtype([keys, ("ids", "<i8"), ("reported_at", "<i8")])
        return np.dtype([keys, ("times", "<i8"), ("amounts", "<i8"), ("fingerprints", "<i4")])

    def encode(self) -> bytes:
        """Return the key of the records that have this layout."""
        return msgspec.json.encode(self)


@dataclass(frozen=True, slots=True)
class ImportedFrauds:
    """The frauds of an export."""

    keys: Integers  # a row per fraud: the card, then each entity
    ids: Integers  # the keys of the transaction ids, by which a later label corrects a fraud
    reported_at: Integers  # in ticks


@lru_cache(256)
def decode_layout(key: bytes | str | None) -> Layout | None:
    """Return the layout that `key` has, or None if it is another producer's key."""
    return try_decode_json(key or b"", Layout, lambda layout: bool(layout.key_names))


def encode_rows(layout: Layout, columns: CardEvents | ImportedFrauds) -> bytes:
    """Pack `columns`, whose key columns are those of `layout`."""
    rows = np.empty(len(columns.keys), layout.row_type)
    for name in rows.dtype.names or ():
        rows[name] = getattr(columns, name)
    return rows.tobytes()


def decode_events(layout: Layout, value: bytes | bytearray, key_names: Sequence[str]) -> CardEvents:
    """Unpack `value`, and return its events with the key columns `key_names`."""
    rows = np.frombuffer(value, layout.row_type)
    keys = select_key_columns(rows["keys"].copy(), layout.key_names, key_names)
    return CardEvents(keys, rows["times"].copy(), rows["amounts"].copy(), rows["fingerprints"].copy())


def decode_frauds(layout: Layout, value: bytes, key_names: Sequence[str]) -> ImportedFrauds:
    """Unpack `value`, and return its frauds with the key columns `key_names`."""
    rows = np.frombuffer(value, layout.row_type)
    return ImportedFrauds(
        select_key_columns(rows["keys"], layout.key_names, key_names), rows["ids"], rows["reported_at"]
    )


def build_records(topic: str, values: Mapping[Layout, bytes]) -> Iterator[Record]:
    """Yield the records of `topic` that hold `values`, split between rows."""
    for layout, value in values.items():
        key, chunk_bytes = layout.encode(), MAX_VALUE_BYTES - MAX_VALUE_BYTES % layout.row_type.itemsize
        for start in range(0, len(value), chunk_bytes):
            yield topic, value[start : start + chunk_bytes], key, 0, None
