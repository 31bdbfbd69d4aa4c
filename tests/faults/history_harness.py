"""Audits the outputs and the changelog of workers that keep history, against a `HistoryWorkload`."""

import json
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from fraudline.detector.history.events import CardEvents
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.metrics.ledger import TotalsEntry, decode_entry
from fraudline.stream.redis.client import RedisClient
from fraudline.stream.redis.worker_registry import WorkerRegistry
from fraudline.stream.state.changelog import decode_events, decode_layout
from fraudline.stream.state.imports import send_import
from fraudline.stream.state.mode import create_hasher, enable_history
from tests.faults.harness import AuditResult, FaultHarness, describe_mismatches
from tests.faults.history_workload import KEY_NAMES, PARTITION_COUNT


@dataclass(frozen=True)
class HistoryAuditResult(AuditResult):
    """An alert is incorrect if its model, probability or threshold differs from the undisturbed computation's."""

    late_count: int
    redelivered_count: int
    stateless_count: int  # the events that the stateless model scored
    history_event_count: int
    missing_history_count: int
    extra_history_count: int  # repeated or unexpected

    @property
    def has_exact_history(self):
        return not (self.missing_history_count or self.extra_history_count)

    @property
    def is_exact(self):
        return super().is_exact and self.has_exact_history


class HistoryFaultHarness(FaultHarness):
    """A `FaultHarness` for a `HistoryWorkload`. Drift counters are not audited."""

    def prepare_namespace(self):
        """Also turn history on, and import the workload's frauds."""
        super().prepare_namespace()
        cluster, self.registry = KafkaCluster(self.settings), WorkerRegistry(RedisClient(self.settings))
        mode = enable_history(cluster, self.registry, self.workload.model.schema)
        no_values = np.empty(0, np.int64)
        no_events = CardEvents(no_values.reshape(0, len(KEY_NAMES)), no_values, no_values, no_values.astype(np.int32))
        send_import(cluster, mode, KEY_NAMES, no_events, self.workload.build_frauds(create_hasher(self.settings)))

    def audit_outputs(self):
        """Drain the traffic, and compare the outputs, the counters and the changelog with the expected results."""
        self.drain_traffic()
        event_count = self.traffic.sent_count
        entries = [decode_entry(record.value()) for record in self.read_records("ledger")]
        totals_entries = [entry for entry in entries if isinstance(entry, TotalsEntry)]
        model_ids = self._find_scoring_models(totals_entries, event_count)
        results = self.workload.compute_results(create_hasher(self.settings), model_ids)
        records = results.records
        # A redelivered event alerts only if no earlier delivery has.
        alerting_records = records.filter("is_alert")
        expected_alerts = alerting_records.filter(pl.col("id").is_first_distinct())
        expected_indices = {
            "alerts": set(expected_alerts["index"]),
            "anomalies": set(records.filter("is_anomaly")["index"]),
            "dead-letters": set(np.setdiff1d(np.arange(event_count), records["index"], assume_unique=True).tolist()),
        }
        alerts, anomalies = (
            [json.loads(record.value()) for record in self.read_records(topic)] for topic in ("alerts", "anomalies")
        )
        index_counts = {
            "alerts": Counter(map(_get_source_index, alerts)),
            "anomalies": Counter(map(_get_source_index, anomalies)),
            "dead-letters": Counter(int(record.key()) for record in self.read_records("dead-letters")),
        }
        unexpected_count = sum(len(index_counts[topic].keys() - items) for topic, items in expected_indices.items())

        expected_totals = {topic.replace("-", "_"): len(items) for topic, items in expected_indices.items()}
        expected_totals |= {"scored": len(records), "lost": 0, "lag": 0, "late_events": records["is_late"].sum()}
        expected_totals["duplicates"] = len(alerting_records) - len(expected_alerts)
        actual_totals = {name: count for name, count in self.read_status().items() if name in expected_totals}
        actual_totals["late_events"] = sum(entry.counts.get("late_events", 0) for entry in totals_entries)

        expected_history, actual_history = _to_frame(results.stored_events), _to_frame(self._read_changelog())
        missing_history_count = len(expected_history.join(actual_history, on=expected_history.columns, how="anti"))
        return HistoryAuditResult(
            event_count=event_count,
            alert_count=len(alerts),
            lost_count=sum(len(items - index_counts[topic].keys()) for topic, items in expected_indices.items()),
            duplicate_count=sum(counts.total() - len(counts) for counts in index_counts.values()),
            incorrect_count=unexpected_count + self._count_misscored(alerts + anomalies, records),
            counter_mismatches=describe_mismatches(actual_totals, expected_totals),
            late_count=expected_totals["late_events"],
            redelivered_count=len(records) - len(expected_history),
            stateless_count=(records["model"] == self.workload.stateless_model.id).sum(),
            history_event_count=len(actual_history),
            missing_history_count=missing_history_count,
            extra_history_count=len(actual_history) - len(expected_history) + missing_history_count,
        )

    def _find_scoring_models(self, totals_entries, event_count):
        """Return the id of the model that committed each record, according to the offsets in `totals_entries`."""
        history_id, stateless_id = self.workload.model.id, self.workload.stateless_model.id
        model_ids, start_offsets = np.full(event_count, history_id), [0] * PARTITION_COUNT
        for entry in totals_entries:
            for partition_id, end_offset in entry.offsets.items():
                partition = int(partition_id.rpartition(":")[2])
                if f"model:{stateless_id}:scored" in entry.counts:
                    model_ids[partition::PARTITION_COUNT][start_offsets[partition] : end_offset] = stateless_id
                start_offsets[partition] = end_offset
        return model_ids

    def _count_misscored(self, outputs, records):
        """Count the alerts and anomalies in `outputs` whose id, model, probability or threshold is not expected."""
        indices = list(map(_get_source_index, outputs))
        expected_rows = pl.DataFrame({"index": indices}).join(records, on="index", how="left", maintain_order="left")
        threshold = float(self.workload.threshold_text)
        return sum(
            (output["id"], output["model"], output["threshold"]) != (str(expected["id"]), expected["model"], threshold)
            or not math.isclose(output["probability"], expected["probability"], rel_tol=0, abs_tol=1e-9)
            for output, expected in zip(outputs, expected_rows.iter_rows(named=True), strict=True)
        )

    def _read_changelog(self):
        records = self.read_records("history")
        return CardEvents.concatenate(
            [decode_events(decode_layout(record.key()), record.value(), KEY_NAMES) for record in records]
        )


def _get_source_index(alert):
    return alert["source"]["offset"] * PARTITION_COUNT + alert["source"]["partition"]


def _to_frame(events):
    columns = dict(zip(KEY_NAMES, events.keys.T, strict=True))
    return pl.DataFrame(columns | {"time": events.times, "amount": events.amounts, "fingerprint": events.fingerprints})
