"""The throughput of one worker draining a backlog, compared with its peers.

The slowest peers drain only a suffix of the backlog, whose size the table states. Before the timed runs, each peer is
run with each onnxruntime thread setting on a short suffix and keeps the fastest, which also warms up the broker.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..harness.context import BenchmarkContext
from ..harness.drain_measurement import (
    DRAIN_HEADER,
    Peer,
    Worker,
    compute_median_throughput,
    format_drain_cells,
    measure_drain,
)
from ..harness.environments import ensure_peer_environment
from ..harness.report import Table, format_max_target, format_min_target, format_number
from ..harness.trials import run_interleaved
from ..peers.scoring import THREAD_SETTINGS

WORKER = "Fraudline"
WORKER_WITHOUT_COUNTERS = "Fraudline without drift counters"
DECODE_ONLY = "Consuming and decoding only"
CONFLUENT_LOOP, QUIX, FAUST = "confluent-kafka loop", "Quix Streams", "Faust `take()`"
MIN_SPEEDUPS = {WORKER_WITHOUT_COUNTERS: 0.9, DECODE_ONLY: 0.5, CONFLUENT_LOOP: 2, QUIX: 2, FAUST: 10}
EVENT_LIMITS = {QUIX: 500_000, FAUST: 120_000}
TUNING_EVENT_COUNTS = {CONFLUENT_LOOP: 300_000, QUIX: 120_000, FAUST: 30_000}
WARMUP_EVENT_COUNT = 500_000
MIN_EVENTS_PER_SECOND, MAX_MEGABYTES = 100_000, 500


def measure_throughput(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Drain the shared backlog `repeat_count` times with the worker and with each peer."""
    model_directory = context.model_directory
    run_drain = partial(measure_drain, context.services, context.backlog)
    peers = {
        CONFLUENT_LOOP: Peer("confluent_loop", model_directory),
        QUIX: Peer("quix_streams", model_directory, ensure_peer_environment("quix")),
        FAUST: Peer("faust_take", model_directory, ensure_peer_environment("faust")),
    }
    run_drain(Worker(model_directory), context.scale_count(WARMUP_EVENT_COUNT))
    peers = {name: _tune_threads(context, peer, TUNING_EVENT_COUNTS[name]) for name, peer in peers.items()}
    patched_launcher = (sys.executable, "-m", "benchmarks.harness.worker_without_counters")
    programs: dict[str, Worker | Peer] = {
        WORKER: Worker(model_directory),
        WORKER_WITHOUT_COUNTERS: Worker(model_directory, patched_launcher),
        DECODE_ONLY: Peer("decode_only", model_directory, has_outputs=False),
        **peers,
    }
    event_limits = {name: context.scale_count(limit) for name, limit in EVENT_LIMITS.items()}
    trials = {name: partial(run_drain, program, event_limits.get(name)) for name, program in programs.items()}
    results_by_name = run_interleaved(repeat_count, trials)

    worker_throughput = compute_median_throughput(results_by_name[WORKER])
    rows = []
    for name, results in results_by_name.items():
        if name == WORKER:
            throughput_target = format_min_target(worker_throughput, MIN_EVENTS_PER_SECOND, "/s")
            memory_target = format_max_target(max(result.peak_megabytes for result in results), MAX_MEGABYTES, " MB")
            target_cells = ["", f"{throughput_target}; {memory_target}"]
        else:
            speedup = worker_throughput / compute_median_throughput(results)
            target_cells = [f"{format_number(speedup)}×", format_min_target(speedup, MIN_SPEEDUPS[name], "×")]
        rows.append([name, *format_drain_cells(results), *target_cells])
    thread_settings = "; ".join(f"{name}, {peer.thread_setting}" for name, peer in peers.items())
    yield Table(
        f"One process draining a backlog in {context.backlog.settings.partitions} partitions. Every program that "
        "scores raised the same alerts and anomalies as `fraudline score`. "
        f"The fastest onnxruntime settings were: {thread_settings}.",
        ["", *DRAIN_HEADER, "Fraudline's speed over this", "Target"],
        rows,
    )


def _tune_threads(context: BenchmarkContext, peer: Peer, event_count: int) -> Peer:
    """Return `peer` with the thread setting that drains `event_count` events fastest."""
    variants = {f"{peer.module_name}, {setting}": replace(peer, thread_setting=setting) for setting in THREAD_SETTINGS}
    run_drain = partial(measure_drain, context.services, context.backlog, event_count=context.scale_count(event_count))
    results = run_interleaved(1, {name: partial(run_drain, variant) for name, variant in variants.items()})
    return variants[max(results, key=lambda name: compute_median_throughput(results[name]))]
