"""Decides from successive samples of the group's offsets which input partitions make no progress."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..kafka.consumer import Offsets

PROBE_AFTER_SECONDS = 1.0  # a worker that keeps up commits a record sooner
BACKLOG_AGE_SECONDS = 5.0  # a worker that commits records this long after they were written has a backlog


@dataclass(frozen=True, slots=True)
class PartitionSample:
    """The offsets of one input partition at one time."""

    committed_offset: int | None
    start_offset: int
    stable_offset: int  # a worker cannot read from here on
    owner: str  # the worker that committed last; empty if unknown

    @property
    def position(self) -> int:
        """The offset from which a worker would read."""
        return max(self.start_offset, self.committed_offset or 0)

    @property
    def lag(self) -> int:
        """The number of readable offsets from `position` on."""
        return max(0, self.stable_offset - self.position)


@dataclass(slots=True)
class _PartitionState:
    sample: PartitionSample
    position: int  # no record before this offset awaits scoring
    target_offset: int  # the stable offset at `target_set_at`; it is set again once `position` reaches it
    target_set_at: float
    progressed_at: float
    is_probed: bool = False  # whether `position` is known to be the offset of a record

    @property
    def is_pending(self) -> bool:
        return self.position < self.target_offset


class ProgressTracker:
    """Tracks since when each partition has had unscored records and no commit. All times are monotonic seconds.

    It uses no timestamp from Kafka: a producer chooses its records' timestamps, and a worker that rejoins the group
    in a loop commits the same offsets each time.
    """

    def __init__(self) -> None:
        self._states: dict[int, _PartitionState] = {}

    def add_samples(self, samples: Mapping[int, PartitionSample], now: float) -> None:
        """Record the `samples` of all partitions, taken at `now`."""
        states, backlogged_owners = {}, set()
        for partition, sample in samples.items():
            state = self._states.get(partition)
            if state is None or (sample.committed_offset or 0) < (state.sample.committed_offset or 0):
                state = _PartitionState(sample, sample.position, sample.stable_offset, now, now)
            elif sample.committed_offset != state.sample.committed_offset and sample.position >= state.position:
                if state.is_pending and now - state.target_set_at >= BACKLOG_AGE_SECONDS:
                    backlogged_owners.add(sample.owner)
                state.position, state.progressed_at, state.is_probed = sample.position, now, False
            state.sample = sample
            _renew_target(state, now)
            states[partition] = state
        # A worker with a backlog fetches its partitions in turn, so one of them can wait long without a fault.
        for state in states.values():
            if state.sample.owner in backlogged_owners:
                state.progressed_at = now
        self._states = states

    def get_offsets_to_probe(self, now: float) -> Offsets:
        """Return the position of each partition that waits, but may have only commit markers or aborted records."""
        return {
            partition: state.position
            for partition, state in self._states.items()
            if state.is_pending and not state.is_probed and now - state.progressed_at >= PROBE_AFTER_SECONDS
        }

    def add_probe_results(self, next_record_offsets: Offsets, now: float) -> None:
        """Skip to `next_record_offsets`, which `RecordProbe` fetched for the result of `get_offsets_to_probe`."""
        for partition, offset in next_record_offsets.items():
            state = self._states[partition]
            state.position, state.is_probed = offset, True
            _renew_target(state, now)

    def get_pending_since(self) -> dict[int, float]:
        """Return, for each partition that has unscored records, since when it has made no progress."""
        return {partition: state.progressed_at for partition, state in self._states.items() if state.is_pending}


def _renew_target(state: _PartitionState, now: float) -> None:
    if not state.is_pending:
        state.target_offset = state.sample.stable_offset
        state.target_set_at = state.progressed_at = now
        state.is_probed = False
