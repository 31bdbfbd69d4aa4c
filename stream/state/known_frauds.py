"""Reduces labels and imported frauds to the periods in which each fraud was known."""

from array import array
from collections import deque
from typing import NamedTuple

import numpy as np

from ...detector.history.events import NEVER, TICKS_PER_SECOND, FraudReports
from ...detector.history.fraud_index import FraudIndex
from ...detector.history.keys import MISSING_KEY
from ...detector.schema import DAY
from .changelog import ImportedFrauds

EXPIRED_LABEL_TICKS = 120 * DAY * TICKS_PER_SECOND  # so that a fraud that is published again does not count as new
IMPORT_SEQUENCE = -1  # an export precedes every label, so loading it again does not undo a correction


class _Label(NamedTuple):
    sequence: int
    reported_at: int
    keys: list[int] | None  # None if the transaction is not fraud


class KnownFrauds:
    """The frauds of `key_count` key columns. Ids are keys too, and times are in ticks.

    The labels of one id apply in the order of their `sequence`, and then of their arrival.
    """

    def __init__(self, key_count: int) -> None:
        self._key_count = key_count
        self._labels: dict[int, list[_Label]] = {}
        self._periods: dict[int, list[list[int]]] = {}  # by id: the keys, `reported_at` and `withdrawn_at`
        self._expired: deque[tuple[int, int]] = deque()  # the report time and the id of each fraud that left the index
        self._changed_ids: set[int] = set()
        self._unmatched_labels = array("q")  # the id, sequence and time of each legitimate label with no fraud so far
        self.unusable_count = 0  # the frauds with neither a card nor an entity
        self.index = self._build_index(np.empty((0, key_count + 2), np.int64))

    @property
    def has_changes(self) -> bool:
        """Whether `index` lacks something that was added."""
        return bool(self._changed_ids or self._unmatched_labels)

    def add_fraud(self, id_key: int, sequence: int, reported_at: int, keys: list[int]) -> None:
        """Record a label that says fraud."""
        labels = self._labels.setdefault(id_key, [])
        label = _Label(sequence, reported_at, keys)
        if sequence != IMPORT_SEQUENCE or label not in labels:
            labels.append(label)
            self._changed_ids.add(id_key)

    def add_legitimate(self, id_key: int, sequence: int, reported_at: int) -> None:
        """Record a label that says not fraud. It is forgotten by `update_index` unless its id has a fraud label."""
        if id_key in self._labels:
            self._labels[id_key].append(_Label(sequence, reported_at, None))
            self._changed_ids.add(id_key)
        else:
            self._unmatched_labels.extend((id_key, sequence, reported_at))

    def add_imported(self, frauds: ImportedFrauds) -> None:
        """Record the `frauds` of an export."""
        for id_key, reported_at, keys in zip(
            frauds.ids.tolist(), frauds.reported_at.tolist(), frauds.keys.tolist(), strict=True
        ):
            self.add_fraud(id_key, IMPORT_SEQUENCE, reported_at, keys)

    def update_index(self, cutoff_time: int) -> None:
        """Apply what was added to `index`, without the frauds that were reported up to `cutoff_time`."""
        # A correction can be read before its fraud label, from another partition.
        unmatched = np.array(self._unmatched_labels, np.int64).reshape(-1, 3)
        self._unmatched_labels = array("q")
        for label in unmatched[np.isin(unmatched[:, 0], list(self._changed_ids))].tolist():
            self.add_legitimate(*label)
        if not self._changed_ids:
            return
        self._periods |= {id_key: self._find_periods(self._labels[id_key]) for id_key in self._changed_ids}
        self._changed_ids.clear()
        self._expire_frauds(cutoff_time)
        rows = np.array([period for periods in self._periods.values() for period in periods], np.int64)
        rows = rows.reshape(-1, self._key_count + 2)
        self.unusable_count = int(np.count_nonzero((rows[:, :-2] == MISSING_KEY).all(axis=1) & (rows[:, -1] == NEVER)))
        self.index = self._build_index(rows)

    def _expire_frauds(self, cutoff_time: int) -> None:
        for id_key in [key for key, periods in self._periods.items() if periods[-1][-2] <= cutoff_time]:
            self._expired.append((self._periods.pop(id_key)[-1][-2], id_key))
        while self._expired and self._expired[0][0] < cutoff_time - EXPIRED_LABEL_TICKS:
            if (id_key := self._expired.popleft()[1]) not in self._periods:
                self._labels.pop(id_key, None)

    def _find_periods(self, labels: list[_Label]) -> list[list[int]]:
        keys = [MISSING_KEY] * self._key_count
        periods: list[list[int]] = []
        for label in sorted(labels, key=lambda label: label.sequence):
            is_known = bool(periods) and periods[-1][1] == NEVER
            if label.keys is None:
                if is_known:
                    periods[-1][1] = max(label.reported_at, periods[-1][0])
                continue
            keys = [new_key or key for new_key, key in zip(label.keys, keys, strict=True)]
            if not is_known:
                periods.append([label.reported_at, NEVER])
            periods[-1][0] = max(min(label.reported_at, periods[-1][0]), periods[-2][1] if periods[1:] else -NEVER)
        return [keys + period for period in periods]

    @staticmethod
    def _build_index(rows: np.ndarray[tuple[int, int], np.dtype[np.int64]]) -> FraudIndex:
        return FraudIndex(FraudReports(rows[:, :-2], rows[:, -2], rows[:, -1]))
