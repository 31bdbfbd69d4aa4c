"""The partitions that this worker owns, and the epoch under which it reads them."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..kafka.consumer import Offsets
from .recovery import Recovery


@dataclass(frozen=True, eq=False)
class AssignmentEpoch:
    """One uninterrupted read from the committed offsets, under one partition assignment. Compared by identity.

    A rebalance or a failed commit ends the epoch. Its uncommitted batches are discarded, and the next epoch reads them
    again. That is the worker's only recovery rule.
    """

    group_metadata: object  # the member id and generation, which the broker validates at each commit
    topic_id: str
    recovery: Recovery = field(default_factory=Recovery)


class Assignment:
    """The only owner of the assigned partitions and the current epoch. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._partitions: tuple[int, ...] = ()
        self._group_metadata: object = None
        self._has_begun_epoch = False
        self._current_epoch: AssignmentEpoch | None = None
        self._committed_offsets: Offsets = {}

    @property
    def partitions(self) -> tuple[int, ...]:
        """The partitions that the consumer group has assigned to this worker."""
        with self._lock:
            return self._partitions

    @property
    def active_partitions(self) -> tuple[int, ...]:
        """`partitions` once their first epoch has begun, and empty until then."""
        with self._lock:
            return self._partitions if self._has_begun_epoch else ()

    @property
    def is_spare(self) -> bool:
        """Whether this worker is a member of the group, which has assigned it no partitions."""
        with self._lock:
            return self._group_metadata is not None and not self._partitions

    @property
    def current_epoch(self) -> AssignmentEpoch | None:
        """The epoch whose batches may be committed, or None between epochs."""
        with self._lock:
            return self._current_epoch

    @property
    def committed_offsets(self) -> Offsets:
        """The offsets that this worker has committed since the latest epoch began."""
        with self._lock:
            return dict(self._committed_offsets)

    def assign_partitions(self, partitions: Sequence[int], group_metadata: object) -> None:
        """Replace the assignment with `partitions`, granted under `group_metadata`. This ends the current epoch."""
        with self._lock:
            self._partitions, self._group_metadata = tuple(partitions), group_metadata
            self._has_begun_epoch, self._current_epoch = False, None

    def extend_partitions(self, partitions: Sequence[int]) -> None:
        """Replace the partitions with `partitions`, under the same grant. Call this between epochs."""
        with self._lock:
            self._partitions = tuple(partitions)

    def revoke_partitions(self) -> None:
        """Release every partition. This ends the current epoch."""
        self.assign_partitions((), None)

    def begin_epoch(self, topic_id: str, recovery: Recovery | None = None) -> AssignmentEpoch:
        """Replace the current epoch with a new one, which reads the topic whose id is `topic_id`."""
        with self._lock:
            epoch = self._current_epoch = AssignmentEpoch(self._group_metadata, topic_id, recovery or Recovery())
            self._has_begun_epoch, self._committed_offsets = True, {}
            return epoch

    def end_epoch(self, epoch: AssignmentEpoch) -> bool:
        """End `epoch`, and return whether it was current. A later epoch is not affected."""
        with self._lock:
            was_current = epoch is self._current_epoch
            if was_current:
                self._current_epoch = None
            return was_current

    def record_commit(self, offsets: Offsets) -> None:
        """Record that a transaction has committed `offsets`."""
        with self._lock:
            self._committed_offsets |= offsets
