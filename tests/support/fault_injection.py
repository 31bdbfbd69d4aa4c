"""Runs `fraudline` with failpoints, so that a test can inject a fault at an exact point of a batch.

    python -m tests.support.fault_injection FAILPOINT_FILE [MUTANT] ARGUMENT...

When FAILPOINT_FILE names one of TRANSACTION_FAILPOINTS, the process sends itself SIGSTOP on reaching that point. When
it names SCORING_FAILPOINT, the model raises. MUTANT is a key of MUTANT_PRODUCERS, and injects an exactly-once bug: the
offsets or the history are committed outside the transaction that has the outputs.
"""

import faulthandler
import signal
import sys
from functools import partial
from pathlib import Path

import confluent_kafka
from confluent_kafka import Producer as PlainProducer

TRANSACTION_FAILPOINTS = ("before-offsets", "after-offsets", "before-commit", "after-commit")
SCORING_FAILPOINT = "scoring"
SCORING_ERROR_MESSAGE = "injected scoring error"
COMMIT_ERROR_MESSAGE = "commit_transaction raised"


def is_enabled(failpoint):
    """Return whether the failpoint file names `failpoint`."""
    try:
        return failpoint_path.read_text() == failpoint
    except FileNotFoundError:
        return False


def suspend_if_enabled(failpoint):
    """If `failpoint` is enabled, disable it and suspend this process."""
    if is_enabled(failpoint):
        failpoint_path.unlink()
        signal.raise_signal(signal.SIGSTOP)


class FailpointProducer(PlainProducer):
    """A producer with failpoints. The commit failpoints trigger only in a transaction with alerts or replayed rows."""

    def begin_transaction(self):
        self.has_audited_records = False
        super().begin_transaction()

    def produce(self, topic, *arguments, **options):
        self.has_audited_records |= topic.endswith((".alerts", ".transactions"))
        super().produce(topic, *arguments, **options)

    def send_offsets_to_transaction(self, *arguments, **options):
        suspend_if_enabled("before-offsets")
        super().send_offsets_to_transaction(*arguments, **options)
        suspend_if_enabled("after-offsets")

    def commit_transaction(self, *arguments, **options):
        if self.has_audited_records and is_enabled("before-commit"):
            # Flush, so that the broker stores the records of a transaction that may never end.
            self.flush(5)
            suspend_if_enabled("before-commit")
        try:
            super().commit_transaction(*arguments, **options)
        except confluent_kafka.KafkaException:
            # The worker's own log names only the first of several failures in one outage.
            print(COMMIT_ERROR_MESSAGE, file=sys.stderr, flush=True)
            raise
        if self.has_audited_records:
            suspend_if_enabled("after-commit")


class NonAtomicProducer(FailpointProducer):
    """A deliberately faulty producer that commits offsets in a transaction of their own."""

    def send_offsets_to_transaction(self, *arguments, **options):
        super().send_offsets_to_transaction(*arguments, **options)
        self.commit_transaction(*arguments[2:])
        self.begin_transaction()


class EarlyHistoryProducer(FailpointProducer):
    """A deliberately faulty producer that writes the changelog before the transaction ends, and outside it."""

    def __init__(self, properties):
        super().__init__(properties)
        self.changelog_producer = PlainProducer({"bootstrap.servers": properties["bootstrap.servers"]})

    def produce(self, topic, *arguments, **options):
        if topic.endswith(".history"):
            self.changelog_producer.produce(topic, *arguments, **options)
            self.changelog_producer.flush()
        else:
            super().produce(topic, *arguments, **options)


class LateHistoryProducer(FailpointProducer):
    """A deliberately faulty producer that commits the changelog after the outputs, in a transaction of its own."""

    def begin_transaction(self):
        self.deferred_calls = []
        super().begin_transaction()

    def produce(self, topic, *arguments, **options):
        if topic.endswith(".history"):
            self.deferred_calls.append(partial(super().produce, topic, *arguments, **options))
        else:
            super().produce(topic, *arguments, **options)

    def commit_transaction(self, *arguments, **options):
        super().commit_transaction(*arguments, **options)
        if deferred_calls := self.deferred_calls:
            self.begin_transaction()
            for produce_record in deferred_calls:
                produce_record()
            super().commit_transaction(*arguments, **options)


MUTANT_PRODUCERS = {
    "--offsets-outside": NonAtomicProducer,
    "--history-before": EarlyHistoryProducer,
    "--history-after": LateHistoryProducer,
}


def install_scoring_failpoint():
    """Patch `Model.score` to raise when SCORING_FAILPOINT is enabled."""
    from fraudline.detector.model.model import Model

    original_score = Model.score

    def score_or_raise(model, values):
        if is_enabled(SCORING_FAILPOINT):
            # Only this batch fails, so a worker that ignored the error would commit past it.
            failpoint_path.unlink()
            raise ArithmeticError(SCORING_ERROR_MESSAGE)
        return original_score(model, values)

    Model.score = score_or_raise


if __name__ == "__main__":
    failpoint_path = Path(sys.argv.pop(1))
    confluent_kafka.Producer = FailpointProducer
    for flag in MUTANT_PRODUCERS.keys() & sys.argv:
        sys.argv.remove(flag)
        confluent_kafka.Producer = MUTANT_PRODUCERS[flag]
    install_scoring_failpoint()
    faulthandler.register(signal.SIGUSR1)

    from fraudline.cli.main import main

    main()
