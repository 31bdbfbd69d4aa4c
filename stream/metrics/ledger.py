"""The entries of the ledger, a topic to which each worker transaction appends its counts.

Counts written directly to Redis could not be exact, because a worker can crash between the Kafka commit and that
write. Ledger entries commit or abort together with the alerts, and `MetricsAggregator` sums them into Redis.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from .counters import SparseCounts, WindowId

MAX_COUNTERS_PER_ENTRY = 20_000  # keeps an entry well under the record size limit
CAUSE_PREFIX = "cause:"  # of the totals that count dead letters by cause


class TotalsEntry(Struct, tag="totals", rename={"created_at": "at"}):
    """The increments of the totals in one transaction, and the consumer offsets that it commits."""

    created_at: int  # Unix seconds
    counts: dict[str, int]
    offsets: dict[str, int]  # keyed by `format_partition_id`


class WindowCounts(Struct, array_like=True):
    """The increments of one window's counters, as a serializable `SparseCounts`."""

    hour: int
    indices: list[int]
    counts: list[int]


class WindowsEntry(
    Struct,
    tag="windows",
    omit_defaults=True,
    rename={"created_at": "at", "model_id": "model", "series_names": "series"},
):
    """The increments of one model's windows, for live traffic or one replay run. A transaction can have several."""

    created_at: int  # Unix seconds
    model_id: str
    series_names: tuple[str, ...]
    windows: list[WindowCounts]
    replay_run: str | None = None  # omitted for live traffic


decode_entry = msgspec.json.Decoder(TotalsEntry | WindowsEntry).decode


def format_partition_id(topic_id: str, partition: int) -> str:
    """Format an id for `partition` that includes `topic_id`, so that it changes when the topic is recreated."""
    return f"{topic_id}:{partition}"


@dataclass
class MetricsDelta:
    """Counts that are not yet in the ledger."""

    totals: Counter[str] = field(default_factory=Counter)
    windows: dict[WindowId, SparseCounts] = field(default_factory=dict)

    @property
    def dead_letters_by_cause(self) -> dict[str, int]:
        """The number of dead letters for each cause."""
        totals = self.totals.items()
        return {name.removeprefix(CAUSE_PREFIX): count for name, count in totals if name.startswith(CAUSE_PREFIX)}

    def merge(self, other: MetricsDelta) -> None:
        """Add the counts of `other` to this delta."""
        self.totals.update(other.totals)
        for window_id, counts in other.windows.items():
            existing = self.windows.get(window_id)
            merged = SparseCounts.sum_parts(*zip(existing, counts, strict=True)) if existing else counts
            self.windows[window_id] = merged

    def encode_entries(
        self, created_at: int, model_id: str, series_names: tuple[str, ...], offsets: dict[str, int]
    ) -> Iterator[bytes]:
        """Yield the ledger entries, with the timestamp `created_at`.

        The windows come first, with `model_id` and `series_names`. The last entry has the totals and `offsets`.
        """
        max_counter_count = max((len(counts.indices) for counts in self.windows.values()), default=1)
        windows_per_entry = max(1, MAX_COUNTERS_PER_ENTRY // max_counter_count)
        counts_by_run: defaultdict[str | None, dict[int, SparseCounts]] = defaultdict(dict)
        for (replay_run, hour), sparse_counts in self.windows.items():
            counts_by_run[replay_run][hour] = sparse_counts
        for replay_run, counts_by_hour in counts_by_run.items():
            for chunk in itertools.batched(counts_by_hour.items(), windows_per_entry, strict=False):
                windows = [WindowCounts(hour, indices.tolist(), counts.tolist()) for hour, (indices, counts) in chunk]
                yield msgspec.json.encode(WindowsEntry(created_at, model_id, series_names, windows, replay_run))
        yield msgspec.json.encode(TotalsEntry(created_at, +self.totals, offsets))  # unary plus drops the zero counts
