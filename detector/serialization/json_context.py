"""The id and context columns of a JSON batch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec
from msgspec import Raw

from ..schema import normalize_name

NULL = Raw(b"null")
UNMATCHED = Raw(b"null")  # compared by identity: the record has no key with exactly the requested name

_decode_ids = msgspec.json.Decoder(list[str | int | None]).decode
_decode_raw_fields = msgspec.json.Decoder(dict[str, Raw]).decode


def select_fields[Value](event: Mapping[str, Value], names: Iterable[str]) -> dict[str, Value]:
    """Return the value in `event` of each of `names` that it has, under that name or an equivalent one."""
    selected: dict[str, Value] = {}
    normalized_event: dict[str, Value] | None = None
    for name in names:
        if name in event:
            selected[name] = event[name]
            continue
        if normalized_event is None:
            normalized_event = {normalize_name(key): value for key, value in event.items()}
        if (normalized_name := normalize_name(name)) in normalized_event:
            selected[name] = normalized_event[normalized_name]
    return selected


def search_record(records: Sequence[bytes], names: Sequence[str], record_index: int) -> dict[str, Raw]:
    """Return the raw values of `names` in `records[record_index]`, accepting equivalent names."""
    return select_fields(_decode_raw_fields(records[record_index]), names)


@dataclass(frozen=True, slots=True)
class ContextColumn:
    """Raw values captured during deserialization. Only an `UNMATCHED` value causes a search of its record."""

    name: str
    raw_values: Sequence[Raw]  # by record index
    record_indices: Sequence[int]  # by row
    search: Callable[[int], Mapping[str, Raw]]  # by record index

    def get_values(self, row_indices: Iterable[int]) -> list[Raw]:
        """Return the JSON values of `row_indices`."""
        return [
            self.search(index).get(self.name, NULL) if (raw_value := self.raw_values[index]) is UNMATCHED else raw_value
            for index in map(self.record_indices.__getitem__, row_indices)
        ]


@dataclass(frozen=True, slots=True)
class IdColumn:
    """The first non-empty value among `candidates`, as text. A numeric id keeps every digit."""

    candidates: Sequence[ContextColumn]

    def get_values(self, row_indices: Iterable[int]) -> list[str | None]:
        """Return the ids of `row_indices`."""
        row_indices = list(row_indices)
        try:
            ids = _decode_ids(b"[%b]" % b",".join(self.candidates[0].get_values(row_indices)))
        except ValueError:
            return list(map(self._get_id, row_indices))
        return [str(value) if value else self._get_id(row) for value, row in zip(ids, row_indices, strict=True)]

    def _get_id(self, row_index: int) -> str | None:
        for candidate in self.candidates:
            encoded = bytes(*candidate.get_values([row_index]))
            if encoded not in (b"null", b'""'):
                return msgspec.json.decode(encoded, type=str) if encoded.startswith(b'"') else encoded.decode()
        return None
