"""A worker's copy of the history, with the changes that it has not committed yet. It makes no network request."""

import secrets
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

import numpy as np

from ...detector.arrays import Integers
from ...detector.history.card_store import SHARD_COUNT, CardStore
from ...detector.history.events import TICKS_PER_SECOND, CardEvents
from ...detector.schema import DAY
from .changelog import Layout, decode_events, decode_frauds, encode_rows
from .coverage import Coverage
from .known_frauds import KnownFrauds
from .mode import HistoryMode

CLOCK_SAMPLE_COUNT = 1001
MAX_REPLAY_RUNS = 8
REPLAY_RUN_TTL_SECONDS = DAY


@dataclass
class Timeline:
    """The history of live traffic, or that of one replay run."""

    cards: CardStore
    frauds: KnownFrauds
    coverage: Coverage = field(default_factory=Coverage)
    last_used_at: float = 0  # in Unix seconds


class HistoryState:
    """The timelines of a namespace in `mode`. Not thread-safe.

    Scoring runs ahead of commits. So each scored event is also in a journal, until it is read back from the changelog.
    """

    def __init__(self, mode: HistoryMode) -> None:
        self.mode = mode
        self._timelines: dict[str | None, Timeline] = {}
        self._writer = secrets.token_hex(6)
        self._journal: defaultdict[Layout, bytearray] = defaultdict(bytearray)
        self._recent_times: deque[int] = deque(maxlen=CLOCK_SAMPLE_COUNT)
        self._next_shard_index = 0
        self.live = self.get_timeline(None)

    def get_timeline(self, replay_run: str | None) -> Timeline:
        """Return the timeline of `replay_run`, or the live one for None, creating it if necessary."""
        if replay_run not in self._timelines:
            key_count = len(self.mode.key_names)
            self._timelines[replay_run] = Timeline(CardStore(key_count - 1), KnownFrauds(key_count))
        return self._timelines[replay_run]

    def has_timeline(self, replay_run: str | None) -> bool:
        """Return whether anything of `replay_run` is kept."""
        return replay_run in self._timelines

    def get_current_time(self, quantile: float = 0.5) -> int | None:
        """Return the event time that live traffic has reached, in ticks.

        It is the `quantile` of the latest events' times, so that absurd times do not move it.
        """
        if not self._recent_times:
            return None
        return min(int(np.quantile(self._recent_times, quantile, method="lower")), int(time.time() * TICKS_PER_SECOND))

    def record_scored(self, replay_run: str | None, events: CardEvents) -> dict[Layout, bytes]:
        """Journal `events`, which the caller has added to a timeline, and return their changelog value."""
        if not len(events):
            return {}
        layout = Layout(self.mode.generation, self.mode.key_names, self._writer, replay_run)
        self._journal[layout] += (value := encode_rows(layout, events))
        timeline = self._touch_timeline(layout, events.times, time.time())
        timeline.coverage.record_scoring(layout, events.times)
        return {layout: value}

    def apply_record(self, layout: Layout, value: bytes, written_at: float, *, is_import: bool) -> None:
        """Apply a committed `value`, which was written at the Unix time `written_at`."""
        if layout in self._journal:
            del self._journal[layout][: len(value)]
        elif layout.kind == "frauds":
            timeline = self._touch_timeline(layout, np.empty(0, np.int64), written_at)
            timeline.frauds.add_imported(decode_frauds(layout, value, self.mode.key_names))
        else:
            if self._journal and not is_import:  # another worker has taken over, and scores these events again
                self.discard_uncommitted()
            events = decode_events(layout, value, self.mode.key_names)
            timeline = self._touch_timeline(layout, events.times, written_at)
            timeline.cards.add_events(events)
            (timeline.coverage.record_load if is_import else timeline.coverage.record_scoring)(layout, events.times)

    def discard_uncommitted(self) -> None:
        """Remove the journalled events. Each record that this worker has committed must have been applied."""
        for layout, value in self._journal.items():
            if self.has_timeline(layout.replay_run):
                events = decode_events(layout, value, self.mode.key_names)
                self.get_timeline(layout.replay_run).cards.remove_events(events)
        self._journal.clear()
        self._writer = secrets.token_hex(6)

    def update_fraud_indices(self) -> None:
        """Apply the frauds and the corrections that were added to any timeline."""
        for timeline in self._timelines.values():
            if timeline.frauds.has_changes:
                timeline.frauds.update_index(timeline.cards.cutoff_time)

    def expire_events(self) -> None:
        """Release the finished replay runs, and the expired live events of the next shard."""
        runs = sorted(filter(None, self._timelines), key=lambda run: -self._timelines[run].last_used_at)
        for rank, run in enumerate(runs):
            if rank >= MAX_REPLAY_RUNS or self._timelines[run].last_used_at < time.time() - REPLAY_RUN_TTL_SECONDS:
                del self._timelines[run]
        if (current_time := self.get_current_time()) is not None:
            self.live.cards.cutoff_time = current_time - int(self.mode.retention_seconds * TICKS_PER_SECOND)
            self.live.cards.compact_shard(self._next_shard_index)
            self._next_shard_index = (self._next_shard_index + 1) % SHARD_COUNT

    def _touch_timeline(self, layout: Layout, times: Integers, used_at: float) -> Timeline:
        timeline = self.get_timeline(layout.replay_run)
        timeline.last_used_at = max(timeline.last_used_at, used_at)
        if layout.replay_run is None:
            self._recent_times.extend(times[-CLOCK_SAMPLE_COUNT:].tolist())
        return timeline
