"""Connects the stages of one worker, and starts and stops their threads. docs/architecture.md lists the threads."""

import asyncio
import contextlib
import logging
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from ...detector.model.model import Model
from ...detector.serialization.factory import create_deserializer
from ..kafka.clients import REQUEST_TIMEOUT_SECONDS, KafkaCluster, KafkaUnavailableError
from ..kafka.lag import GroupObserver
from ..kafka.topic_validation import validate_topics
from ..kafka.topics import CORE_TOPICS, ensure_topics, fetch_max_record_bytes
from ..metrics.prometheus import WorkerMetrics
from ..redis.client import RedisClient, RedisUnavailableError
from ..redis.worker_registry import ModelMetadata, WorkerEntry, WorkerRegistry
from ..settings import Settings
from ..sockets import get_listener_url
from ..state.mode import HistoryMode, create_hasher
from ..state.mode_watcher import ModeWatcher
from ..threads import run_in_daemon_thread
from .agent import ScoringAgent
from .alert_history import AlertHistory
from .assignment import Assignment
from .backpressure import InFlightLimiter
from .batches import BatchResults, DeserializedBatch, FetchedBatch
from .committer import Committer
from .dead_letter_log import DeadLetterLog
from .fetcher import DRAIN_TIMEOUT_SECONDS, RETRY_DELAY_SECONDS, Fetcher
from .first_start import initialize_group
from .group_consumer import GroupConsumer
from .health import WorkerHealth
from .history_keeper import HistoryKeeper, HistorySwitch, enable_required_history
from .maintenance import MaintenanceLoop
from .memory import freeze_gc, tune_allocator
from .options import WorkerOptions
from .output_reader import OutputReader
from .probes import serve_probes
from .processor import BatchProcessor
from .results_producer import ResultsProducer
from .shadow import ShadowScorer
from .start_offsets import StartOffsetResolver
from .threshold_watcher import ThresholdWatcher
from .watermarks import OffsetWatermarks

log = logging.getLogger(__name__)

SHUTDOWN_TIMEOUT_SECONDS = 5
GIL_SWITCH_INTERVAL_SECONDS = 0.00005  # scoring releases the GIL dozens of times per batch, and waits this long for it


class Worker:
    """Scores the input topic with `model`, and serves probes on `listener`. Create it inside a running event loop."""

    def __init__(
        self,
        settings: Settings,
        model: Model,
        listener: socket.socket,
        options: WorkerOptions,
        shadow: ShadowScorer | None,
    ) -> None:
        tune_allocator()
        self._settings = settings
        self._model = model
        self._listener = listener
        self._url = get_listener_url(listener)
        self._options = options
        self._shadow = shadow
        self._name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"
        self._metadata = ModelMetadata.from_model(model)
        self._cluster = KafkaCluster(settings)
        self._redis = RedisClient(settings)
        self._assignment = Assignment()
        self._watermarks = OffsetWatermarks()
        self._alert_history = AlertHistory()
        self._hash_key = create_hasher(settings).fingerprint if settings.hash_key or model.schema.history else None
        self._mode_watcher = ModeWatcher(self._cluster)
        self._history = HistorySwitch(self._mode_watcher, self._create_history_keeper, bool(model.schema.history))
        self._limiter = InFlightLimiter(len(model.schema.fields))
        self._health = health = WorkerHealth(self._assignment, self._history.get_restored_fraction)
        self._metrics = WorkerMetrics(model.id, lambda: not health.not_ready_reason, lambda: health.is_redis_available)
        self._dead_letter_log = DeadLetterLog()
        self._watcher = watcher = ThresholdWatcher(self._redis, self._metadata, health, self._build_registry_entry)
        self._metrics.threshold.set_function(lambda: watcher.threshold)
        self._maintenance = MaintenanceLoop(
            self._cluster,
            self._redis,
            self._metadata,
            self._assignment,
            self._watermarks,
            health,
            self._metrics,
            lambda: watcher.override,
            self._mode_watcher,
        )
        self._loop = asyncio.get_running_loop()
        self._stop_event = threading.Event()
        self._stop_requested: asyncio.Future[None] = self._loop.create_future()
        self._failure: BaseException | None = None

    async def run(self) -> None:
        """Score until SIGINT or SIGTERM, then commit the batches in flight. Raise the first error of any stage."""
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            self._loop.add_signal_handler(signal_number, self._request_stop)
        log.info("Worker %s runs model %s, with /health and /metrics at %s", self._name, self._model.id, self._url)
        async with serve_probes(self._health, self._metrics, self._listener):
            startup = self._start_thread("startup", self._wait_for_services)
            outcomes: list[asyncio.Future[Any]] = [startup, self._stop_requested]
            await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
            if not self._stop_event.is_set() and (max_dead_letter_bytes := startup.result()):
                await self._run_stages(max_dead_letter_bytes)
        if self._failure:
            raise self._failure
        log.info("Stopped.")

    def _wait_for_services(self) -> int | None:
        """Create the topics and load the threshold. Return the size limit of a dead letter, or None if stopped."""
        while not self._stop_event.is_set():
            try:
                # This includes the labels topic, which another client would create with a retention of one week.
                ensure_topics(self._cluster, *CORE_TOPICS)
                max_dead_letter_bytes = fetch_max_record_bytes(self._cluster, "dead-letters")
                validate_topics(self._cluster)
                initialize_group(self._cluster, self._options.start_mode)
                self._load_history_mode()
                saved_override = self._maintenance.load_override()
                self._health.report_kafka_available()
                self._watcher.load_threshold(saved_override)
            except (KafkaUnavailableError, RedisUnavailableError) as error:
                self._health.report_outage(error)
                self._stop_event.wait(RETRY_DELAY_SECONDS)
            else:
                return max_dead_letter_bytes
        return None

    def _load_history_mode(self) -> None:
        shadow_schema = self._shadow.model.schema if self._shadow else None
        if not enable_required_history(self._cluster, WorkerRegistry(self._redis), self._model.schema, shadow_schema):
            self._shadow = None
        self._mode_watcher.wait_for_transactions(REQUEST_TIMEOUT_SECONDS)
        self._mode_watcher.poll_mode()

    def _create_history_keeper(self, mode: HistoryMode) -> HistoryKeeper:
        shadow_schema = self._shadow.model.schema if self._shadow else None
        create = partial(create_deserializer, payload_path=self._settings.payload_path)
        return HistoryKeeper(self._cluster, mode, self._model.schema, shadow_schema, create)

    async def _run_stages(self, max_dead_letter_bytes: int) -> None:
        history = None if self._options.allows_duplicates else self._alert_history
        processor = BatchProcessor(
            self._settings, self._model, self._options.carried_names, self._shadow, history, max_dead_letter_bytes
        )
        create_producer = partial(ResultsProducer, self._cluster, self._name, self._metadata, max_dead_letter_bytes)
        committer = Committer(create_producer, self._assignment, self._limiter, self._health, self._record_commit)

        def process_batch(batch: DeserializedBatch) -> None:
            override_text = self._watcher.override.value if self._watcher.override else None
            with self._metrics.batch_seconds.time():
                results = processor.process_batch(batch, None if override_text is None else float(override_text))
            committer.submit(results)

        def submit_batch(fetched: FetchedBatch) -> None:
            agent.submit(processor.deserialize_batch(fetched, self._history.keeper))

        def report_failure(error: BaseException) -> None:
            self._loop.call_soon_threadsafe(self._request_stop, error)

        self._health.report_scoring_started()
        scoring_ended = threading.Event()
        committer_thread = self._start_thread("committer", partial(committer.run, scoring_ended))
        background_threads = [
            self._start_thread("threshold-watcher", partial(self._watcher.run, scoring_ended)),
            self._start_thread("maintenance", partial(self._maintenance.run, scoring_ended)),
        ]
        await self._start_thread("warm-up", processor.warm_up)
        agent = ScoringAgent(self._settings.namespace, process_batch, report_failure)
        await agent.start()
        freeze_gc()
        sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
        fetcher_thread = self._start_thread("fetcher", partial(self._run_fetcher, submit_batch))

        await self._stop_requested
        if not self._failure:
            await asyncio.wait([fetcher_thread], timeout=DRAIN_TIMEOUT_SECONDS)
        committer.finish()
        await asyncio.wait([committer_thread], timeout=SHUTDOWN_TIMEOUT_SECONDS)
        scoring_ended.set()
        await asyncio.wait(background_threads, timeout=SHUTDOWN_TIMEOUT_SECONDS)
        await agent.stop()

    def _run_fetcher(self, submit: Callable[[FetchedBatch], None]) -> None:
        with GroupObserver(self._cluster) as observer, OutputReader(self._cluster, self._alert_history) as outputs:
            # Loading most of the alerts before joining keeps the rebalance short. The first epoch loads the rest.
            with contextlib.suppress(KafkaUnavailableError):
                outputs.update_history(waits_for_transactions=False)
            while not self._stop_event.is_set():
                try:
                    self._history.restore_current_mode()
                except KafkaUnavailableError as error:
                    self._health.report_outage(error)
                    self._stop_event.wait(RETRY_DELAY_SECONDS)
                else:
                    self._create_fetcher(observer, outputs, submit).run(self._stop_event, self._history.is_outdated)

    def _create_fetcher(
        self, observer: GroupObserver, outputs: OutputReader, submit: Callable[[FetchedBatch], None]
    ) -> Fetcher:
        """Join the consumer group, in the current history mode."""
        assignment, keeper = self._assignment, self._history.keeper
        assignment.revoke_partitions()
        consumer = GroupConsumer(self._cluster, assignment, is_exclusive=keeper is not None)
        resolver = StartOffsetResolver(
            self._cluster, self._redis, consumer, observer, outputs, assignment, self._watermarks, self._name
        )
        report_outage = self._health.report_outage
        return Fetcher(consumer, assignment, self._limiter, resolver.resolve_start, submit, report_outage, keeper)

    def _record_commit(self, results: BatchResults) -> None:
        self._watermarks.advance_offsets(results.epoch.topic_id, results.offsets)
        self._metrics.record_commit(results.metrics, results.first_produced_at)
        self._dead_letter_log.record_commit(results.metrics.dead_letters_by_cause)

    def _build_registry_entry(self) -> WorkerEntry:
        not_ready_reason = self._health.not_ready_reason
        return WorkerEntry(
            name=self._name,
            model=self._model.id,
            shadow=self._shadow.model.id if self._shadow else None,
            threshold=self._watcher.threshold,
            partitions=list(self._assignment.active_partitions),
            ready=not not_ready_reason,
            address=self._url,
            not_ready_reason=not_ready_reason,
            hash_key=self._hash_key,
            history=keeper.status if (keeper := self._history.keeper) else None,
        )

    def _request_stop(self, failure: BaseException | None = None) -> None:
        self._failure = self._failure or failure
        if not self._stop_event.is_set():
            self._stop_event.set()
            self._stop_requested.set_result(None)

    def _start_thread[Result](self, name: str, target: Callable[[], Result]) -> asyncio.Future[Result]:
        """Run `target` on a daemon thread called `name`. If it raises, the worker stops with that error."""

        def stop_on_failure(finished: asyncio.Future[Result]) -> None:
            if failure := finished.exception():
                self._request_stop(failure)

        future = asyncio.wrap_future(run_in_daemon_thread(target, name))
        future.add_done_callback(stop_on_failure)
        return future
