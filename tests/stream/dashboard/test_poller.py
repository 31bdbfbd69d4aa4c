"""`Poller`, with a fake source and shortened intervals."""

import contextlib
import threading

import pytest

from fraudline.detector.errors import ServiceError
from fraudline.stream.dashboard import poller as poller_module
from tests.support.waiting import wait_until

SHORT_DURATIONS = {
    "POLL_INTERVAL_SECONDS": 0.01,
    "STALE_AFTER_SECONDS": 0.5,
    "DEMAND_TIMEOUT_SECONDS": 0.2,
    "IDLE_TIMEOUT_SECONDS": 0.05,
}


class FakeSource:
    """Counts its opens, closes and reads, and calls `on_read` before each read."""

    def __init__(self):
        self.open_count = self.close_count = self.read_count = 0
        self.on_read = lambda: None

    @contextlib.contextmanager
    def open_reader(self):
        self.open_count += 1
        try:
            yield self.read_snapshots
        finally:
            self.close_count += 1

    def read_snapshots(self):
        self.on_read()
        self.read_count += 1
        yield "read_count", self.read_count


@pytest.fixture
def source():
    return FakeSource()


@pytest.fixture
def poller(source, monkeypatch):
    for name, seconds in SHORT_DURATIONS.items():
        monkeypatch.setattr(poller_module, name, seconds)
    poller = poller_module.Poller("Kafka", "the read count", source.open_reader)
    poller.thread.start()
    wait_until(lambda: source.close_count, "the initial poll and the idle timeout")
    yield poller
    poller.stop()
    poller.thread.join()


def get_snapshot(poller):
    return poller.get_snapshots()["read_count"]


def wait_for_liveness(poller, *, is_live):
    description = f"the snapshot to be {'live' if is_live else 'stale'}"
    wait_until(lambda: bool(get_snapshot(poller).ttl_seconds) == is_live, description, interval_seconds=0.01)


def test_poller_reads_only_while_snapshots_are_requested(poller, source):
    assert (source.open_count, source.read_count) == (1, 1)
    wait_until(lambda: get_snapshot(poller).value > 5, "more polls", interval_seconds=0.01)
    wait_until(lambda: source.close_count == source.open_count, "the source to close")


def test_source_in_constant_use_is_reopened_at_its_maximum_age(poller, source, monkeypatch):
    monkeypatch.setattr(poller_module, "MAX_SOURCE_AGE_SECONDS", 0.05)
    monkeypatch.setattr(poller_module, "IDLE_TIMEOUT_SECONDS", 3600)
    wait_until(
        lambda: poller.get_snapshots() and source.close_count > 3,
        "the source to be reopened",
        timeout_seconds=30,
        interval_seconds=0.01,
    )


def test_blocked_poll_makes_the_snapshot_stale_and_is_reported(poller, source):
    unblock_event = threading.Event()
    source.on_read = unblock_event.wait
    wait_for_liveness(poller, is_live=False)
    assert wait_until(poller.get_error, "a poll error").headline == "Kafka is responding slowly."
    assert not get_snapshot(poller).ttl_seconds
    unblock_event.set()
    wait_for_liveness(poller, is_live=True)


@pytest.mark.parametrize("error", [ServiceError("no response"), KeyError("no response")])
def test_failed_poll_is_immediately_stale_is_logged_once_and_recovers(poller, source, error, monkeypatch, caplog):
    monkeypatch.setattr(poller_module, "STALE_AFTER_SECONDS", 3600)
    raised_errors = []

    def raise_error():
        raised_errors.append(error)
        raise error

    source.on_read = raise_error
    wait_until(lambda: poller.get_snapshots() and len(raised_errors) > 3, "several failed polls", interval_seconds=0.01)
    assert not get_snapshot(poller).ttl_seconds
    assert "no response" in poller.get_error().detail
    assert caplog.text.count("no response") == 1
    source.on_read = lambda: None
    wait_for_liveness(poller, is_live=True)
    assert poller.get_error() is None
