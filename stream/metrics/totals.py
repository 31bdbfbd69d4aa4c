"""The sums of the ledger's totals entries."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Self

from msgspec import Struct

from ..redis.client import parse_counters
from .shadow_totals import SHADOW_PREFIX_PATTERN, SHADOW_TOTAL_PATTERN

# These totals count events of the aggregation itself, and are in no ledger entry.
LEDGER_GAPS_TOTAL = "ledger_gaps"  # retention deleted entries that neither Redis nor a checkpoint included
INVALID_ENTRIES_TOTAL = "ledger_invalid_entries"  # a skipped record may have been a totals entry
EARLIER_LEDGERS_TOTAL = "ledger_recreations"  # the totals include those of a deleted ledger topic

MAX_TOTAL = 10**15
MAX_OFFSET = 10**18 - 1
_NAME_PATTERN = re.compile(
    rf"(?!model:|{SHADOW_PREFIX_PATTERN})[\w:.-]{{1,200}}"
    r"|model:[\w.-]{1,200}:\w{1,200}"
    rf"|{SHADOW_TOTAL_PATTERN}",
    re.ASCII,
)
_PARTITION_ID_PATTERN = re.compile(r"[!-~]{0,200}:\d{1,10}", re.ASCII)


class Totals(Struct, frozen=True):
    """The `counts` by name, and the consumer group's `offsets` by `format_partition_id`."""

    counts: dict[str, int] = {}
    offsets: dict[str, int] = {}

    @classmethod
    def parse_hashes(cls, counts: Mapping[str, str], offsets: Mapping[str, str]) -> Self | None:
        """Parse the Redis hashes `counts` and `offsets`. Return None if either is invalid."""
        parsed_counts, parsed_offsets = parse_counters(counts), parse_counters(offsets)
        if parsed_counts is None or parsed_offsets is None:
            return None
        totals = cls(parsed_counts, parsed_offsets)
        return totals if totals.is_valid() else None

    @property
    def is_complete(self) -> bool:
        """Whether `counts` includes every transaction that a worker committed."""
        return not (self.counts.get(LEDGER_GAPS_TOTAL) or self.counts.get(INVALID_ENTRIES_TOTAL))

    def format_hashes(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return the Redis hashes of `counts` and of `offsets`."""
        counts = {name: str(count) for name, count in self.counts.items()}
        return counts, {partition_id: str(offset) for partition_id, offset in self.offsets.items()}

    def list_model_ids(self) -> list[str]:
        """Return the id of each model that has counts."""
        return list(dict.fromkeys(name.split(":")[1] for name in self.counts if name.startswith("model:")))

    def is_valid(self) -> bool:
        """Return whether every name has a known format and every number is in range."""
        return all(
            _NAME_PATTERN.fullmatch(name) and 0 <= count <= MAX_TOTAL for name, count in self.counts.items()
        ) and all(
            _PARTITION_ID_PATTERN.fullmatch(partition_id) and 0 <= offset <= MAX_OFFSET
            for partition_id, offset in self.offsets.items()
        )

    def add_counts(self, counts: Mapping[str, int], offsets: Mapping[str, int] | None = None) -> Totals:
        """Return these totals plus `counts`, with any `offsets` replacing those of the same partitions."""
        sums = Counter(self.counts)
        sums.update(counts)
        return Totals(
            {name: min(count, MAX_TOTAL) for name, count in sums.items()}, {**self.offsets, **(offsets or {})}
        )
