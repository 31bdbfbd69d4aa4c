"""Collects everything that Fraudline stores or shows for a model and a table."""

import msgspec
from confluent_kafka import Message

from fraudline.detector.model.description import describe_model
from fraudline.replay.api import backtest, score
from fraudline.stream.redis.worker_registry import ModelMetadata
from fraudline.stream.settings import Settings
from fraudline.stream.worker.assignment import AssignmentEpoch
from fraudline.stream.worker.batches import FetchedBatch
from fraudline.stream.worker.processor import BatchProcessor


def publish_alerts(model, table):
    """Return the key and value of each alert that a worker with `model` builds for the rows of `table`, at θ = 0."""
    header, *rows = table
    records = [msgspec.json.encode(dict(zip(header, row, strict=True))) for row in rows]
    messages = [Message(partition=0, offset=offset, value=record) for offset, record in enumerate(records)]
    processor = BatchProcessor(Settings(), model, (), None, None, 1 << 20)
    batch = processor.deserialize_batch(
        FetchedBatch(AssignmentEpoch(None, "topic-id"), messages, {0: len(messages)}, lost_count=0)
    )
    results = processor.process_batch(batch, 0)
    return [(key, value.decode()) for topic, value, key, _, _ in results.records if topic == "fraud.alerts"]


def collect_outputs(model, table, path):
    """Return the text of each output of `model` for `table`, which is saved at `path`, by the name of the output."""
    result = backtest(model, path, threshold=0.01, include_trained=True)
    report_path = path.with_name("report.html")
    result.save_report(report_path)
    alerts = publish_alerts(model, table)
    assert len(alerts) > len(table) / 2
    return {
        "scores": score(model, path).write_csv(),
        "backtest": f"{result!r} {result.to_dict()} {result.alerts().write_csv()}",
        "report": report_path.read_text(),
        "Redis metadata": msgspec.json.encode(ModelMetadata.from_model(model)).decode(),
        "alerts": "\n".join(map("\n".join, alerts)),
        "inspect": msgspec.json.encode(describe_model(model)).decode(),
    }
