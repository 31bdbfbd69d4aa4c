"""The conditions that fail `status --check`, each as a message that names its cause."""

from collections.abc import Iterator, Sequence

from ...detector.drift.missing_values import MissingField
from ...detector.errors import format_option
from ..kafka.open_transactions import describe_stuck_outputs
from ..redis.worker_registry import WorkerEntry
from ..settings import Settings
from .stalls import Stalls

# Dead letters are reported as a problem if they reach both this count and this rate.
DEAD_LETTER_PROBLEM_COUNT = 10
DEAD_LETTER_PROBLEM_RATE = 0.01
MAX_LISTED_MISSING_FIELDS = 10


def find_worker_problems(workers: Sequence[WorkerEntry]) -> Iterator[str]:
    """Yield a problem unless one of `workers` is ready."""
    if not workers:
        yield "No worker is running."
    elif not any(worker.ready for worker in workers):
        yield f"No worker is ready: {_format_not_ready_reasons(workers)}."


def find_stall_problems(settings: Settings, stalls: Stalls, workers: Sequence[WorkerEntry]) -> Iterator[str]:
    """Yield a problem for each kind of `stalls`. `workers` are the running ones."""
    duration = f"at least {stalls.timeout_seconds:g} s"
    if stalls.input_transactions:
        yield (
            f"An upstream producer's transaction has been open for {duration} in "
            f"{', '.join(map(str, stalls.input_transactions))}. No later record there can be scored until that "
            "producer commits or aborts it, or its transaction.timeout.ms expires."
        )
    # Without a ready worker, `find_worker_problems` already names the cause.
    if (partitions := stalls.lag_by_partition.keys()) and any(worker.ready for worker in workers):
        yield (
            f"Nothing has been scored for {duration} in {settings.get_topic_name('transactions')} "
            f"partition{'s' * (len(partitions) > 1)} {', '.join(map(str, partitions))}, with a lag of "
            f"{sum(stalls.lag_by_partition.values()):,}. {_describe_lag_cause(set(partitions), workers)}"
        )
    if stalls.output_transactions:
        is_ledger_stuck = any(item.topic == settings.get_topic_name("ledger") for item in stalls.output_transactions)
        suffix = " The totals in this status omit the ledger's later entries." if is_ledger_stuck else ""
        yield describe_stuck_outputs(stalls.output_transactions) + suffix


def find_loss_problems(unacknowledged_count: int) -> Iterator[str]:
    """Yield a problem if `unacknowledged_count`, a number of lost records, is not 0."""
    if unacknowledged_count:
        yield (
            f"{unacknowledged_count:,} records were deleted by retention before they were scored. "
            f"To clear this problem, run `fraudline status` with {format_option('acknowledge_loss')}."
        )


def find_dead_letter_problems(dead_letter_count: int, scored_count: int, minute_count: int) -> Iterator[str]:
    """Yield a problem if `dead_letter_count` is high beside `scored_count`, both over the last `minute_count`."""
    record_count = dead_letter_count + scored_count
    if dead_letter_count >= max(DEAD_LETTER_PROBLEM_COUNT, DEAD_LETTER_PROBLEM_RATE * record_count):
        yield (
            f"High rate of dead letters: {dead_letter_count:,} of {record_count:,} records "
            f"in the last {minute_count} minutes."
        )


def find_drift_problems(drifting_series: Sequence[str], replay_run: str | None) -> Iterator[str]:
    """Yield a problem if there are any `drifting_series`, in `replay_run` or, if that is None, in live traffic."""
    if drifting_series:
        source = f", in replay {replay_run}" if replay_run else ""
        yield f"Drift in {', '.join(drifting_series)}{source}."


def find_missing_field_problems(missing_fields: Sequence[MissingField], replay_run: str | None) -> Iterator[str]:
    """Yield a problem if there are any `missing_fields`, in `replay_run` or, if that is None, in live traffic."""
    if missing_fields:
        descriptions = [
            f"{field.name} in {field.missing:,} of the last {field.events:,} events "
            f"({field.training_rate:.1%} in training)"
            for field in missing_fields[:MAX_LISTED_MISSING_FIELDS]
        ]
        if unlisted_count := len(missing_fields) - len(descriptions):
            descriptions.append(f"and {unlisted_count:,} more")
        source = f", in replay {replay_run}" if replay_run else ""
        yield (
            f"Missing far more often than in training{source}: {', '.join(descriptions)}. "
            "Check whether the producer has renamed, nested or dropped a field."
        )


def _describe_lag_cause(partitions: set[int], workers: Sequence[WorkerEntry]) -> str:
    owners = [worker for worker in workers if partitions.intersection(worker.partitions)]
    has_unassigned_partitions = bool(partitions.difference(*(worker.partitions for worker in owners)))
    # A worker that cannot begin an epoch lists no partitions.
    candidates = workers if has_unassigned_partitions else owners
    causes = []
    if not_ready_workers := [worker for worker in candidates if not worker.ready]:
        causes.append(f"Not ready: {_format_not_ready_reasons(not_ready_workers)}.")
    if ready_names := [worker.name for worker in owners if worker.ready]:
        causes.append(
            f"The workers fetch or commit nothing there, although they are ready: {', '.join(ready_names)}. "
            "Check their logs, and the bandwidth of their link to Kafka."
        )
    return " ".join(causes) or "The workers fetch or commit nothing there, and none reports it as assigned."


def _format_not_ready_reasons(workers: Sequence[WorkerEntry]) -> str:
    return ", ".join(f"{worker.name} ({worker.not_ready_reason or 'see its /health endpoint'})" for worker in workers)
