"""Separates the ledger entries that workers wrote from any other record on the ledger topic."""

import time
from bisect import bisect_left
from typing import Literal

from msgspec import Struct

from ...detector.schema import DAY
from ..decoding import JSON_ERRORS, try_decode_json
from .counters import EVENT_COUNT_INDEX, MINUTE_SLICE, PROBABILITY_SLICE, get_counter_names
from .ledger import TotalsEntry, WindowCounts, WindowsEntry, decode_entry
from .totals import Totals

MAX_CLOCK_SKEW_SECONDS = DAY  # an entry from further in the future would make every other window expire
MAX_RECORDS_PER_ENTRY = 10**8
_UNBOUNDED_TOTALS = ("lost",)  # retention can delete any number of records at once
_MAX_HOUR = 10**12
_MAX_ID_LENGTH = 1000


class _TotalsTag(Struct):
    type: Literal["totals"]


def try_decode_entry(encoded: bytes) -> TotalsEntry | WindowsEntry | None:
    """Decode the record value `encoded`. Return None unless it is an entry that a worker could have written."""
    try:
        entry: TotalsEntry | WindowsEntry = decode_entry(encoded)
    except JSON_ERRORS:
        return None
    is_valid = _is_totals_entry_valid(entry) if isinstance(entry, TotalsEntry) else _is_windows_entry_valid(entry)
    return entry if is_valid and 0 <= entry.created_at <= time.time() + MAX_CLOCK_SKEW_SECONDS else None


def has_totals_tag(encoded: bytes) -> bool:
    """Return whether the record value `encoded` is tagged as a totals entry, whatever its other fields are."""
    return try_decode_json(encoded, _TotalsTag) is not None


def _is_totals_entry_valid(entry: TotalsEntry) -> bool:
    return Totals(entry.counts, entry.offsets).is_valid() and all(
        count <= MAX_RECORDS_PER_ENTRY or name in _UNBOUNDED_TOTALS for name, count in entry.counts.items()
    )


def _is_windows_entry_valid(entry: WindowsEntry) -> bool:
    counter_count = len(get_counter_names(entry.series_names))
    return len(entry.model_id) + len(entry.replay_run or "") <= _MAX_ID_LENGTH and all(
        _is_window_valid(window, counter_count) for window in entry.windows
    )


def _is_window_valid(window: WindowCounts, counter_count: int) -> bool:
    indices, counts = window.indices, window.counts
    if not (indices and len(indices) == len(counts) and indices == sorted(set(indices))):
        return False
    section_sums = [
        sum(counts[bisect_left(indices, section.start) : bisect_left(indices, section.stop)])
        for section in (MINUTE_SLICE, PROBABILITY_SLICE)
    ]
    return (
        abs(window.hour) <= _MAX_HOUR
        and indices[0] == EVENT_COUNT_INDEX
        and indices[-1] < counter_count
        and min(counts) > 0
        and max(counts) <= counts[0] <= MAX_RECORDS_PER_ENTRY
        and section_sums == [counts[0], counts[0]]
    )
