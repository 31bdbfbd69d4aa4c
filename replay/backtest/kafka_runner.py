"""Scores a backtest through Kafka: a real worker's published alerts replace the locally computed results.

A worker publishes nothing for a row that is neither an alert nor an anomaly, so the rows are replayed twice: at the
threshold for the decisions, and at 0 for every probability, which the ranking metrics and the threshold table need.
Each replay has a history of its own, so a row counts once in its card's windows.
"""

import logging
import threading
from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from ...detector.arrays import Integers
from ...detector.decisions.alert import Alert
from ...detector.decisions.policy import Decisions
from ...detector.errors import ServiceError
from ...offline.datasets.events import EventTable
from ...stream.kafka.consumer import get_headers
from ...stream.settings import Settings
from ..producer import ReplayProducer
from .sandbox import ROW_FIELD, CommandLauncher, Sandbox, open_sandbox
from .scored_dataset import ScoredDataset

log = logging.getLogger(__name__)


def score_through_kafka(
    scored: ScoredDataset, events: EventTable, source_indices: Integers, *, settings: Settings, launch: CommandLauncher
) -> ScoredDataset:
    """Return `scored` with a worker's scores and decisions. Only the reconstruction error, for drift, stays local.

    `events` holds all loaded rows, and `source_indices` is each scored row's index among them in file order. `launch`
    starts the worker in a temporary namespace on the services in `settings`.
    """
    event_indices = np.argsort(events.row_indices)[source_indices]
    row_count = len(scored.dataset)
    probability = np.zeros(row_count)
    anomaly_scores = np.full(row_count, np.nan)
    decisions = Decisions(*np.zeros((3, row_count), np.bool_))
    with open_sandbox(settings) as sandbox:
        for period in scored.periods:
            row_indices = period.row_indices[np.argsort(event_indices[period.row_indices])]
            period_events = _select_events(events, event_indices[row_indices], row_indices)
            with sandbox.run_worker(period.model, launch):
                for alert in _replay_at_threshold(sandbox, period_events, period.threshold):
                    row_index = int(alert.context[ROW_FIELD])
                    decision_mask = decisions.is_anomaly if alert.priority == "low" else decisions.is_alert
                    decision_mask[row_index] = True
                    decisions.second_opinion_agrees[row_index] = alert.second_opinion.agrees
                    anomaly_scores[row_index] = alert.second_opinion.score
                for alert in _replay_at_threshold(sandbox, period_events, 0.0):
                    probability[int(alert.context[ROW_FIELD])] = alert.probability
    scores = replace(scored.scores, probability=probability, anomaly=anomaly_scores)
    return replace(scored, scores=scores, decisions=decisions)


def _select_events(events: EventTable, event_indices: Integers, row_indices: Integers) -> EventTable:
    """Select the events at `event_indices`, with `row_indices` in `ROW_FIELD`, since a file's ids may be repeated."""
    history = events.history
    return replace(
        events,
        frame=events.frame[event_indices].with_columns(pl.Series(ROW_FIELD, row_indices)),
        ids=events.ids.gather(event_indices),
        times=None if events.times is None else events.times[event_indices],
        labels=events.labels[event_indices],
        row_indices=row_indices,
        history=replace(history, positions=history.positions[event_indices]) if history else None,
    )


def _replay_at_threshold(sandbox: Sandbox, events: EventTable, threshold: float) -> Iterator[Alert]:
    """Replay `events` at `threshold`, and yield the resulting alerts and anomalies."""
    namespace = sandbox.settings.namespace
    log.info("Replaying %s rows at θ = %g in the namespace %s", f"{len(events.ids):,}", threshold, namespace)
    sandbox.set_threshold(threshold)
    decode_alert = msgspec.json.Decoder(Alert).decode
    # Reading after each commit keeps the unread records within the embedded broker's small retention limit.
    for _ in ReplayProducer(sandbox.cluster, events).send_events(threading.Event()):
        sandbox.wait_until_caught_up()
        if dead_letters := list(sandbox.read_new_messages("dead-letters")):
            raise ServiceError(f"The worker rejected a row that is valid offline: {get_headers(dead_letters[0])}.")
        for topic_name in ("alerts", "anomalies"):
            yield from (decode_alert(message.value() or b"") for message in sandbox.read_new_messages(topic_name))
