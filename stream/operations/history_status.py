"""Summarizes the workers' history for the status. Cold history is a state, not a problem."""

from collections.abc import Sequence

from msgspec import Struct

from ...detector.schema import DAY
from ..redis.worker_registry import WorkerEntry
from ..state.mode import HistoryMode


class HistorySummary(Struct, frozen=True):
    """The live history of a namespace. The last four attributes are None until a running worker has restored it."""

    card: str
    entities: list[str]
    longest_window_days: float
    active: list[str]  # the names of the workers that have partitions
    standbys: list[str]  # of those that have restored the history, and have no partitions
    restoring: dict[str, float]  # the restored fraction of each other worker
    events: int | None = None
    cold: bool | None = None
    complete_since: float | None = None  # in seconds, on the transactions' clock; also None if the history is empty
    unusable_labels: int | None = None  # fraud labels with no card or entity, or with an invalid one


def summarize_history(mode: HistoryMode | None, workers: Sequence[WorkerEntry]) -> HistorySummary | None:
    """Return the history of `mode` as `workers` report it, preferring an active one, or None if history is off."""
    if mode is None:
        return None
    fractions = {worker.name: worker.history.restored_fraction if worker.history else 0 for worker in workers}
    restored_workers = [worker for worker in workers if fractions[worker.name] == 1]
    source = max(restored_workers, key=lambda worker: len(worker.partitions)).history if restored_workers else None
    return HistorySummary(
        card=mode.key_names[0],
        entities=list(mode.key_names[1:]),
        longest_window_days=mode.longest_seconds / DAY,
        active=[worker.name for worker in restored_workers if worker.partitions],
        standbys=[worker.name for worker in restored_workers if not worker.partitions],
        restoring={name: fraction for name, fraction in fractions.items() if fraction < 1},
        events=source.events if source else None,
        cold=source.is_cold if source else None,
        complete_since=source.complete_since if source else None,
        unusable_labels=source.unusable_labels if source else None,
    )
