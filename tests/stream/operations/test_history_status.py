"""The summary of the workers' history."""

from fraudline.detector.schema import DAY, Schema
from fraudline.stream.operations.history_status import HistorySummary, summarize_history
from fraudline.stream.redis.worker_registry import HistoryStatus, WorkerEntry
from fraudline.stream.state.mode import HistoryMode

MODE = HistoryMode("generation", "fingerprint", ("card", "merchant"), 7 * DAY, Schema(()))


def build_worker(name, partitions, history):
    return WorkerEntry(name, "model", None, 0.5, partitions, True, "address", history=history)


def test_summary_has_each_role_and_the_counts_of_the_active_worker():
    workers = [
        build_worker("a", [], HistoryStatus(True, 1, 90, is_cold=False)),
        build_worker("b", [0, 1], HistoryStatus(True, 1, 100, False, 5.0, 2)),
        build_worker("c", [], HistoryStatus(True, 0.25, 20)),
    ]
    expected = HistorySummary("card", ["merchant"], 7, ["b"], ["a"], {"c": 0.25}, 100, False, 5.0, 2)
    assert summarize_history(MODE, workers) == expected


def test_state_is_unknown_without_a_worker_and_absent_while_history_is_off():
    assert summarize_history(MODE, []) == HistorySummary("card", ["merchant"], 7, [], [], {})
    assert summarize_history(None, []) is None
