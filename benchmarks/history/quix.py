"""Quix Streams computing the card windows of the worker's events.

It would need hours to build the state of the whole population, so it processes all events of a subset of the cards:
first their retained events, untimed, and then their part of the backlog. Its rate is measured between two commits
within the backlog, so it includes no startup and no idle time.
"""

import time
from collections import defaultdict
from collections.abc import Iterator

import msgspec
import numpy as np

from fraudline.cli.output import print_stderr
from fraudline.detector.arrays import Integers
from fraudline.detector.history.features import HistoryFeatures
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topic_reader import TopicReader
from fraudline.stream.worker.group_consumer import CONSUMER_TUNING

from ..harness.commit_observer import CommitObserver
from ..harness.environments import ensure_peer_environment
from ..harness.errors import BenchmarkError
from ..harness.processes import BackgroundProcess
from ..harness.report import Table, format_min_target, format_number
from ..peers.window_config import WindowMethod, WindowPeerConfig
from .context import HistoryContext
from .worker_run import run_worker
from .workload import CHUNK_EVENTS, Workload, send_events

MIN_SPEEDUP = 10
# The faster method gets more cards, so that both are timed for several seconds.
CARD_MULTIPLIERS: dict[WindowMethod, int] = {"sliding-windows": 1, "custom-state": 20}
SAMPLED_CARD_COUNT = 50
BACKLOG_COMMIT_COUNT = 5
POLL_INTERVAL_SECONDS = 0.02
PROGRESS_INTERVAL_SECONDS = 10


def compare_with_quix(context: HistoryContext) -> Iterator[Table]:
    """Time both of the peer's methods, and the worker too unless its part has already run."""
    workload = context.population
    if (worker_rate := context.worker_events_per_second) is None:
        with run_worker(context.services, workload, workload.card_name) as run:
            run.alerts.check_equality()
            worker_rate = run.events_per_second
    worker_counts = (workload.count_retained_cards(), len(workload.backlog_rows) * workload.copy_count)
    rows = [["Fraudline", *(f"{count:,}" for count in worker_counts), "", format_number(worker_rate), "", ""]]
    for method, multiplier in CARD_MULTIPLIERS.items():
        counts, rate = _measure_peer(context, method, context.peer_card_count * multiplier)
        speedup = worker_rate / rate
        cells = [format_number(rate), f"{format_number(speedup)}×", format_min_target(speedup, MIN_SPEEDUP, "×")]
        rows.append([f"Quix Streams, {method}", *(f"{count:,}" for count in counts), *cells])
    yield Table(
        "Count, sum and mean over exact sliding windows of 1h, 1d, 7d and 30d, on the same synthetic events. The "
        "conditions favour Quix Streams: it has a subset of the cards, each with as many retained events, on one "
        "partition; it delivers at least once; and it computes no other feature, hash, score or alert. "
        "`sliding-windows` is its window operator, and `custom-state` is a function written for this job on its state "
        f"store. The results of {SAMPLED_CARD_COUNT} cards equal Fraudline's features.",
        ["Program", "Cards", "Events timed", "Results checked", "Events/s", "Fraudline's speedup", "Target"],
        rows,
    )


def _measure_peer(context: HistoryContext, method: WindowMethod, card_count: int) -> tuple[tuple[int, ...], float]:
    """Run `method` on about `card_count` cards. Return the counts of cards, timed events and results, and the rate."""
    workload, interpreter = context.population, ensure_peer_environment("quix")
    table_cards = workload.history.key_texts[0].head(workload.backlog_rows[-1] + 1)
    distinct_cards = table_cards.unique().sort()
    copy_count = min(workload.copy_count, -(-card_count // len(distinct_cards)))
    selected_cards = distinct_cards.head(card_count // copy_count)
    rows = np.flatnonzero(table_cards.is_in(selected_cards.implode()))
    sampled_rows = np.flatnonzero(table_cards.is_in(selected_cards.head(SAMPLED_CARD_COUNT).implode()))
    events = workload.build_events(rows, copy_count)
    retained_count = int(np.count_nonzero(rows < len(workload.retained_rows))) * copy_count
    assert workload.model.schema.history
    with context.services.create_namespace(partition_count=1) as cluster:
        settings = cluster.settings
        print_stderr(f"Quix Streams, {method}: {retained_count:,} retained events of {len(events):,}")
        send_events(cluster, events.iter_slices(CHUNK_EVENTS), workload.card_name)
        config = WindowPeerConfig(
            method=method,
            bootstrap_servers=settings.kafka,
            group_id=f"{settings.namespace}-quix",
            input_topic=settings.get_topic_name("transactions"),
            output_topic=settings.get_topic_name("alerts"),
            state_directory=str(context.temporary_directory / settings.namespace),
            windows_ms=[round(window.seconds * 1000) for window in workload.model.schema.history.windows],
            sampled_cards=workload.build_events(sampled_rows, 1)[workload.card_name].unique().to_list(),
            commit_event_count=max(1, (len(events) - retained_count) // BACKLOG_COMMIT_COUNT),
            consumer_properties=CONSUMER_TUNING,
        )
        observer = CommitObserver(cluster, config.group_id, {0: 0})
        command = [interpreter, "-m", "benchmarks.peers.quix_windows", msgspec.json.encode(config).decode()]
        with BackgroundProcess(command, stop_timeout_seconds=0) as process:
            commit_times = _record_commit_times(process, observer, len(events))
        observer.close()
        checked_count = _verify_results(cluster, workload, sampled_rows)
    # The last commit waits for the commit interval.
    timed_offsets = [offset for offset in commit_times if retained_count <= offset < len(events)]
    if len(timed_offsets) < 2:
        raise BenchmarkError("Fewer than two commits of Quix Streams were observed. Raise --peer-cards.")
    first, last = timed_offsets[0], timed_offsets[-1]
    counts = (len(selected_cards) * copy_count, last - first, checked_count)
    return counts, (last - first) / (commit_times[last] - commit_times[first])


def _record_commit_times(process: BackgroundProcess, observer: CommitObserver, event_count: int) -> dict[int, float]:
    """Wait until `event_count` events are committed. Return the time at which each offset was first observed."""
    commit_times: dict[int, float] = {}
    printed_at = time.monotonic()
    while event_count not in commit_times:
        process.check_running()
        time.sleep(POLL_INTERVAL_SECONDS)
        commit_times.setdefault(committed_count := observer.fetch_committed_count(), time.monotonic())
        if time.monotonic() > printed_at + PROGRESS_INTERVAL_SECONDS:
            print_stderr(f"Committed {committed_count:,} of {event_count:,} events")
            printed_at = time.monotonic()
    return commit_times


def _verify_results(cluster: KafkaCluster, workload: Workload, rows: Integers) -> int:
    """Raise BenchmarkError unless the peer's results for `rows` equal Fraudline's features. Return their number."""
    actual: defaultdict[tuple[bytes | str | None, int], list[list[float]]] = defaultdict(list)
    with TopicReader(cluster, "alerts") as reader:
        for message in reader.read_messages():
            for window_ms, *statistics in msgspec.json.decode(message.value() or b""):
                actual[message.key(), window_ms].append(statistics)
    spec, events = workload.model.schema.history, workload.build_events(rows, 1)
    assert spec
    cards, amounts = events[workload.card_name], events["amount"].to_numpy()
    for window in spec.windows:
        names = [f"card_{statistic}_{window.name}" for statistic in ("count", "amount_sum", "amount_mean")]
        counts, sums, means = workload.history.compute_features(HistoryFeatures(spec, names))[rows].T
        # Fraudline's windows exclude the event itself.
        inclusive_means = (np.nan_to_num(means) * counts + amounts) / (counts + 1)
        expected = np.column_stack([counts + 1, sums + amounts, inclusive_means])
        for card in cards.unique():
            card_expected = expected[(cards == card).to_numpy()]
            card_actual = np.array(actual[card.encode(), round(window.seconds * 1000)])
            if card_actual.shape != card_expected.shape or not np.allclose(card_actual, card_expected, rtol=1e-9):
                raise BenchmarkError(f"The {window.name} window of {card} differs from Fraudline's.")
    return len(rows) * len(spec.windows)
