"""The latency from sending an event to receiving its alert at a `read_committed` subscriber.

Sends follow a fixed schedule, and latency is measured from the scheduled time, so a stall anywhere counts against
every event that it delays. A random tenth of the events alert. One worker runs throughout, and untimed traffic warms
up it and the broker first. The percentiles are pooled over all runs, and the ranges are those of the individual runs.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fraudline.cli.output import print_stderr
from fraudline.detector.arrays import Floats
from fraudline.detector.model.storage import load_model
from fraudline.detector.schema import DAY
from fraudline.replay.api import score

from ..harness.context import BenchmarkContext
from ..harness.inputs import add_ids, encode_records
from ..harness.latency_probe import LatencyProbe, LoadProfile
from ..harness.processes import FRAUDLINE, BackgroundProcess
from ..harness.report import Table, format_max_target, format_number
from ..harness.trials import run_interleaved

# Upper bounds on p50 and p99. At a high rate the sender keeps the default linger, or each event would be a request.
MAX_LATENCIES_MS = {LoadProfile(50, 15, 0): (10, 35), LoadProfile(5000, 5, 5): (20, 50)}
# On two cores, the broker's JIT compiler stays active for two minutes of traffic.
WARMUP_PROFILES = (*[LoadProfile(5000, 15, 5)] * 8, LoadProfile(500, 10, 0))


def measure_latency(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Run each load profile `repeat_count` times against one worker."""
    with (
        context.services.create_namespace() as cluster,
        BackgroundProcess([FRAUDLINE, "detect", "--model", context.model_directory], cluster.settings) as worker,
    ):
        probe = LatencyProbe(cluster)
        traffic = _AlertingTraffic(context, probe)
        worker.wait_for_output("Assigned")
        print_stderr("Warming up the broker")
        for profile in WARMUP_PROFILES:
            traffic.measure_latencies(profile)
        trials = {profile: partial(traffic.measure_latencies, profile) for profile in MAX_LATENCIES_MS}
        results = run_interleaved(repeat_count, trials)
        probe.close()
    yield Table(
        "From a scheduled send to a `read_committed` subscriber, with a tenth of the events alerting.",
        ["Events/s", "Sender's linger, ms", "Alerts timed", "p50, ms", "Target", "p99, ms", "Target", "Worst, ms"],
        [_format_row(profile, latencies_by_run) for profile, latencies_by_run in results.items()],
    )


def _format_row(profile: LoadProfile, latencies_by_run: list[Floats]) -> list[str]:
    latencies_ms = np.concatenate(latencies_by_run)
    cells = [f"{profile.events_per_second:,}", str(profile.linger_ms), f"{len(latencies_ms):,}"]
    for percentile, target_ms in zip((50, 99), MAX_LATENCIES_MS[profile], strict=True):
        pooled_ms = float(np.percentile(latencies_ms, percentile))
        per_run_ms = [float(np.percentile(latencies, percentile)) for latencies in latencies_by_run]
        range_text = f"{format_number(min(per_run_ms))}–{format_number(max(per_run_ms))}"
        cells += [f"{format_number(pooled_ms)} ({range_text})", format_max_target(pooled_ms, target_ms, " ms")]
    return [*cells, format_number(latencies_ms.max())]


class _AlertingTraffic:
    """Sends events through `probe`, of which a random tenth alert."""

    def __init__(self, context: BenchmarkContext, probe: LatencyProbe) -> None:
        self._probe = probe
        self._scale = context.scale
        self._rng = np.random.default_rng(0)
        self._sent_count = 0
        # As in live traffic, all events fall in the same hourly window.
        self._frame = context.inputs.select_day_two().with_columns(Time=DAY + DAY // 2)
        self._is_alert = score(load_model(context.model_directory), self._frame)["alert"].to_numpy() == 1

    def measure_latencies(self, profile: LoadProfile) -> Floats:
        """Send the traffic of `profile`, and return each alert's latency in milliseconds."""
        event_count = round(profile.events_per_second * max(1, profile.duration_seconds * self._scale))
        should_alert = self._rng.permutation(event_count) % 10 == 0
        alerting_rows = self._rng.choice(np.flatnonzero(self._is_alert), event_count)
        non_alerting_rows = self._rng.choice(np.flatnonzero(~self._is_alert), event_count)
        events = add_ids(self._frame[np.where(should_alert, alerting_rows, non_alerting_rows)], self._sent_count)
        self._sent_count += event_count
        ids = events["id"].to_list()
        return self._probe.measure_latencies(profile, encode_records(events), ids, ids, should_alert)
