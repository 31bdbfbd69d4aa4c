"""Since when a history is complete, so that windows that are still filling can be told from full ones."""

from collections.abc import Sequence

import numpy as np

from ...detector.arrays import Integers
from ...detector.history.events import NEVER, TICKS_PER_SECOND
from ...detector.history_spec import COLD_FRACTION
from ...detector.schema import DAY, normalize_name
from .changelog import Layout


class Coverage:
    """The periods of event time, in ticks, that each load and the workers' own records span."""

    def __init__(self) -> None:
        self._loaded_periods: dict[tuple[tuple[str, ...], str], tuple[int, int]] = {}  # by key names and writer
        self._scored_since: dict[tuple[str, ...], int] = {}  # by key names

    def record_load(self, layout: Layout, times: Integers) -> None:
        """Record that the load of `layout` has events at `times`."""
        first, last = self._loaded_periods.get((layout.key_names, layout.writer), (NEVER, -NEVER))
        period = min(first, int(times.min())), max(last, int(times.max()))
        self._loaded_periods[layout.key_names, layout.writer] = period

    def record_scoring(self, layout: Layout, times: Integers) -> None:
        """Record that a worker has kept events at `times`. Only the first count, so a later absurd time does not."""
        if layout.key_names not in self._scored_since:
            self._scored_since[layout.key_names] = int(np.median(times[:9]))

    def find_complete_since(self, key_names: Sequence[str], longest_seconds: float) -> int | None:
        """Return the time from which the history of `key_names` has no hole, or None if there is no history."""
        required_names = set(map(normalize_name, key_names))

        def has_names(names: Sequence[str]) -> bool:
            return required_names.issubset(map(normalize_name, names))

        since = min((time for names, time in self._scored_since.items() if has_names(names)), default=None)
        periods = [period for (names, _), period in self._loaded_periods.items() if has_names(names)]
        max_hole = max(DAY, (1 - COLD_FRACTION) * longest_seconds) * TICKS_PER_SECOND
        for first, last in sorted(periods, key=lambda period: -period[1]):
            if since is None or last + max_hole >= since:
                since = min(first, NEVER if since is None else since)
        return since

    def find_warm_time(self, key_names: Sequence[str], longest_seconds: float) -> int:
        """Return the time from which an event's windows of up to `longest_seconds` are full."""
        since = self.find_complete_since(key_names, longest_seconds)
        return NEVER if since is None else since + int(COLD_FRACTION * longest_seconds * TICKS_PER_SECOND)
