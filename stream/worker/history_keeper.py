"""A worker's history: its restore, its upkeep between batches, and the switch between modes."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from functools import partial

from confluent_kafka import Message

from ...detector.errors import InputError, ServiceError
from ...detector.history.events import TICKS_PER_SECOND
from ...detector.schema import DAY, Schema
from ...detector.serialization.base import Deserializer, EventBatch
from ..kafka.clients import KafkaCluster, KafkaUnavailableError
from ..kafka.replay_marker import list_replay_runs
from ..redis.client import RedisUnavailableError
from ..redis.worker_registry import HistoryStatus, WorkerRegistry
from ..state.batch_features import BatchFeaturizer, HistoryBatch
from ..state.history_state import HistoryState
from ..state.mode import HistoryMode, create_hasher, enable_history
from ..state.mode_watcher import ModeWatcher
from ..state.recovery import StateFollower
from .batches import FetchedBatch
from .output_reader import OPEN_TRANSACTION_TIMEOUT_SECONDS

log = logging.getLogger(__name__)

FOLLOW_INTERVAL_SECONDS = 1.0
# The first batch after a pause sees every label that was sent before it, and a later batch all but this many seconds.
INPUTS_INTERVAL_SECONDS = 0.25
EXPIRY_INTERVAL_SECONDS = 30.0
PROGRESS_LOG_INTERVAL_SECONDS = 5.0


def enable_required_history(
    cluster: KafkaCluster, registry: WorkerRegistry, live_schema: Schema, shadow_schema: Schema | None
) -> bool:
    """Turn on the history that the two models need. Return False if only the shadow's cannot be kept."""
    if live_schema.history:
        enable_history(cluster, registry, live_schema)
    try:
        if shadow_schema and shadow_schema.history:
            enable_history(cluster, registry, shadow_schema)
    except KafkaUnavailableError, RedisUnavailableError:
        raise
    except (InputError, ServiceError) as error:
        log.error("Running without the shadow model. %s", error)
        return False
    return True


class HistoryKeeper:
    """Keeps the history of one `mode`. Only the fetcher's thread may use it, but any may read `status`."""

    def __init__(
        self,
        cluster: KafkaCluster,
        mode: HistoryMode,
        live_schema: Schema,
        shadow_schema: Schema | None,
        create_deserializer: Callable[[Schema, Sequence[str]], Deserializer],
    ) -> None:
        hasher = create_hasher(cluster.settings, mode)
        self._spec = live_schema.history
        self._is_required = bool(live_schema.history or (shadow_schema and shadow_schema.history))
        self._state = HistoryState(mode)
        self._follower = StateFollower(cluster, self._state, hasher, self._report_progress)
        self._create_featurizer = partial(
            BatchFeaturizer, self._state, hasher, live_schema, shadow_schema, create_deserializer
        )
        self._featurizer = self._create_featurizer()
        self._prepared_runs: set[str | None] = {None}
        self._followed_at = self._inputs_read_at = self._expired_at = -math.inf
        self._progress_logged_at = time.monotonic()
        self.status = HistoryStatus(self._is_required, restored_fraction=0)

    def restore_state(self) -> None:
        """Read the stored history. After a `KafkaUnavailableError`, another call resumes."""
        started_at = time.monotonic()
        self._featurizer.warm_up()
        self._follower.read_inputs(forces_index_update=True)
        self._follower.read_changelog()
        self._update_status()
        log.info("Restored %d events of history in %.1f s.", self.status.events, time.monotonic() - started_at)

    def accept_mode(self, mode: HistoryMode | None) -> bool:
        """Switch to `mode` if it needs no other stored data. Return False if this keeper must be replaced."""
        current = self._state.mode
        if mode is current:
            return True
        if mode is None or mode.get_storage_options() != current.get_storage_options():
            return False
        self._state.mode = mode
        self._featurizer = self._create_featurizer()
        return True

    def follow_topics(self) -> None:
        """Apply what others have committed, and expire old events, if either is due."""
        if time.monotonic() < self._followed_at + FOLLOW_INTERVAL_SECONDS:
            return
        self._follower.read_inputs()
        self._follower.read_changelog()
        if time.monotonic() >= self._expired_at + EXPIRY_INTERVAL_SECONDS:
            self._state.expire_events()
            self._prepared_runs = set(filter(self._state.has_timeline, self._prepared_runs))
            self._expired_at = time.monotonic()
        self._update_status()
        self._followed_at = time.monotonic()

    def reset_to_committed(self) -> None:
        """Make the history equal to that of the committed offsets. No batch may be in flight."""
        if not self._follower.wait_for_transactions(OPEN_TRANSACTION_TIMEOUT_SECONDS):
            raise KafkaUnavailableError(
                f"A transaction on the history topic has been open for {OPEN_TRANSACTION_TIMEOUT_SECONDS} s."
            )
        self._follower.read_inputs(forces_index_update=True)
        self._follower.read_changelog()
        self._state.discard_uncommitted()

    def prepare_batch(self, messages: Sequence[Message]) -> None:
        """Read the labels and the imports that were sent before `messages`."""
        if new_runs := set(list_replay_runs(messages)) - self._prepared_runs:
            self._follower.wait_for_imports(OPEN_TRANSACTION_TIMEOUT_SECONDS)
        if new_runs or time.monotonic() >= self._inputs_read_at + INPUTS_INTERVAL_SECONDS:
            self._follower.read_inputs(forces_index_update=bool(new_runs))
            self._prepared_runs |= new_runs
            self._inputs_read_at = time.monotonic()

    def add_batch(self, fetched: FetchedBatch, replay_runs: Sequence[str | None], events: EventBatch) -> HistoryBatch:
        """Add `fetched`, which the live model read as `events`, and return its features. This makes no request."""
        return self._featurizer.add_batch(fetched.messages, replay_runs, events)

    def close(self) -> None:
        """Close the consumers."""
        self._follower.close()

    def _report_progress(self, fraction: float) -> None:
        if self.status.restored_fraction < 1:
            self.status = HistoryStatus(self._is_required, min(fraction, 0.99), self._state.live.cards.event_count)
            if time.monotonic() >= self._progress_logged_at + PROGRESS_LOG_INTERVAL_SECONDS:
                log.info("Restoring history: %d%%, %d events.", 100 * fraction, self.status.events)
                self._progress_logged_at = time.monotonic()

    def _update_status(self) -> None:
        live, mode, previous = self._state.live, self._state.mode, self.status
        key_names, longest_seconds = (self._spec or mode).key_names, (self._spec or mode).longest_seconds
        since = live.coverage.find_complete_since(key_names, longest_seconds)
        current_time = self._state.get_current_time(quantile=0.99)
        is_cold = current_time is None or current_time < live.coverage.find_warm_time(key_names, longest_seconds)
        self.status = HistoryStatus(
            self._is_required,
            restored_fraction=1,
            events=live.cards.event_count,
            is_cold=is_cold,
            complete_since=None if since is None else since / TICKS_PER_SECOND,
            unusable_labels=live.frauds.unusable_count + self._follower.invalid_label_count,
        )
        if self._spec and is_cold and (previous.restored_fraction < 1 or not previous.is_cold):
            log.warning(
                "History is cold, so scores are less accurate until the windows fill. To warm it, run `fraudline "
                "history load FILE --model DIR` on an export of the last %g days that has %s.",
                longest_seconds / DAY,
                ", ".join(key_names),
            )
        elif self._spec and previous.restored_fraction == 1 and previous.is_cold and not is_cold:
            log.info("History is warm: every window is full.")


class HistorySwitch:
    """Holds the `keeper` of the mode that `watcher` reports, or None while history is off."""

    def __init__(
        self, watcher: ModeWatcher, create_keeper: Callable[[HistoryMode], HistoryKeeper], is_required: bool
    ) -> None:
        self._watcher = watcher
        self._create_keeper = create_keeper
        self._is_required = is_required
        self.keeper: HistoryKeeper | None = None

    def is_outdated(self) -> bool:
        """Return whether `restore_current_mode` must be called."""
        mode = self._watcher.mode
        return not self.keeper.accept_mode(mode) if self.keeper else mode is not None or self._is_required

    def get_restored_fraction(self) -> float:
        """Return how much of the stored history has been read. Any thread may call this."""
        return keeper.status.restored_fraction if (keeper := self.keeper) else 1

    def restore_current_mode(self) -> None:
        """Replace an outdated keeper, and restore it. After a `KafkaUnavailableError`, another call resumes."""
        if self.is_outdated():
            self._replace_keeper(self._watcher.mode)
        if self.keeper:
            self.keeper.restore_state()

    def _replace_keeper(self, mode: HistoryMode | None) -> None:
        if mode is None and self._is_required:
            raise ServiceError("History was turned off, and this worker's model needs it. Start the worker again.")
        if self.keeper:
            self.keeper.close()
            self.keeper = None
            log.info("History was turned off." if mode is None else "History has new columns or a longer window.")
        if mode:
            self.keeper = self._create_keeper(mode)
            log.info("Keeping %g days of history of %s.", mode.longest_seconds / DAY, ", ".join(mode.key_names))
