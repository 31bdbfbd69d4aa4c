"""The interface between a record format and scoring."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec import Raw

from ..arrays import Floats
from .field_parser import InvalidEventError


class Column[Value](Protocol):
    """One value per row of an `EventBatch`. Few rows alert, so a column may convert its values on demand."""

    def get_values(self, row_indices: Iterable[int]) -> list[Value]:
        """Return the values of `row_indices`, in that order."""


@dataclass(frozen=True, slots=True)
class EventBatch:
    """A deserialized batch. Each record is a row of every column, a key of `rejected`, or neither if it is skipped."""

    values: Floats  # one column per field of the schema
    ids: Column[str | None]  # the schema's id field, else `id`; None if the event has neither
    fingerprints: Column[bytes]  # equal for two events whose fields all have equal values, used by the model or not
    context: Mapping[str, Column[Raw]]  # by requested name, as JSON that keeps every digit; null if absent
    record_indices: Sequence[int]  # for each row, the index of its record
    rejected: Mapping[int, InvalidEventError]  # by record index, in ascending order


class Deserializer(Protocol):
    """Converts records to the fields of one schema. An instance is used by one thread."""

    def deserialize(self, records: Sequence[bytes | None]) -> EventBatch:
        """Deserialize `records`, where None is a tombstone. An invalid record never affects the others."""
