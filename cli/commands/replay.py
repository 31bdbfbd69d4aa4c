"""`fraudline replay`: publishes a table's rows to the transactions topic."""

import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...detector.errors import InputError, ServiceError
from ...offline.io.options import TableOptions, parse_duration
from ...stream.settings import Settings
from ..options.settings import with_settings
from ..options.speed import SpeedOption, parse_speed
from ..options.table import COLUMN_OPTIONS, READER_OPTIONS, FilesArgument, with_table_options
from ..output import print_stderr

if TYPE_CHECKING:
    from ...detector.schema import Schema
    from ...offline.datasets.events import EventTable
    from ...replay.producer import ReplayProducer
    from ...stream.kafka.clients import KafkaCluster

PROGRESS_STEP_COUNT = 10


@with_settings
@with_table_options(*READER_OPTIONS, *COLUMN_OPTIONS, "ignore", "labels")
def run_command(
    settings: Settings,
    table_options: TableOptions,
    files: FilesArgument,
    speed_text: SpeedOption = "max",
    allow_live_topic: Annotated[
        bool, typer.Option("--live", help="Send even if another producer is writing to the topic.")
    ] = False,
    model_directory: Annotated[
        Path | None,
        typer.Option("--model", metavar="DIR", help="Read the files with this model's schema, not the workers'."),
    ] = None,
    label_delay_text: Annotated[
        str | None,
        typer.Option("--labels-after", metavar="DURATION", help="Send each row's label after this delay, such as 2h."),
    ] = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Start from the first row instead of resuming an interrupted replay.")
    ] = False,
) -> None:
    """Publish a table's rows in timestamp order. If interrupted, run the same command to resume."""
    from ...offline.datasets.events import load_events
    from ...replay.producer import ReplayProducer
    from ...stream.kafka.clients import KafkaCluster
    from ...stream.state.mode import read_mode

    speed = parse_speed(speed_text)
    label_delay_seconds = None if label_delay_text is None else parse_duration(label_delay_text)
    table_options = replace(table_options, in_time_order=True, payload_path=settings.payload_path)
    load_with_schema = partial(load_events, files, table_options, labelled=label_delay_seconds is not None)
    cluster = KafkaCluster(settings)
    if model_directory:
        from ...detector.model.storage import load_model

        events = load_with_schema(load_model(model_directory).schema)
    else:
        events = _load_events_with_worker_schema(cluster, load_with_schema)
    print_stderr(*events.notes)
    if not events.history and read_mode(cluster):
        print_stderr("The model has no history features, so this replay brings no history for a model that has them.")

    producer = ReplayProducer(
        cluster,
        events,
        speed=speed,
        label_delay=label_delay_seconds,
        allow_live_topic=allow_live_topic,
        restart=restart,
    )
    if producer.sent.rows:
        print_stderr(f"An earlier replay of these rows stopped after {producer.sent.rows:,}. Resuming from there.")
    stop_reason = "Interrupted."
    try:
        _send_with_progress(producer)
    except ServiceError as error:
        stop_reason = f"Error: {error}"

    sent, total = producer.sent, producer.total
    if sent.rows < total.rows or sent.labels < total.labels:
        sys.exit(
            f"{stop_reason} Kafka has confirmed {sent.rows:,} of {total.rows:,} rows. "
            "Run the same command again to resume; no row will be skipped or duplicated."
        )
    label_suffix = f", and {total.labels:,} labels" if total.labels else ""
    print(f"Sent {total.rows:,} transactions to {settings.get_topic_name('transactions')}{label_suffix}.")


def _load_events_with_worker_schema(
    cluster: KafkaCluster, load_with_schema: Callable[[Schema | None], EventTable]
) -> EventTable:
    """Call `load_with_schema` with the schema of the workers' current or most recent model, as `score` would.

    Pass None instead if no model is known, if Redis is unavailable (a replay does not require it), or if the files do
    not match the schema and no worker is running. Then raise `InputError` if the namespace keeps history.
    """
    from ...offline.inference.column_roles import SchemaMismatchError
    from ...stream.redis.client import RedisClient
    from ...stream.redis.thresholds import ThresholdStore
    from ...stream.redis.worker_registry import WorkerRegistry
    from ...stream.state.mode import read_mode

    redis_client = RedisClient(cluster.settings)
    registry = WorkerRegistry(redis_client)
    try:
        model_metadata = registry.get_current_model_metadata(ThresholdStore(redis_client).get_state().model_id)
        has_running_workers = bool(registry.list_workers())
    except ServiceError:
        model_metadata = None
    if model_metadata:
        try:
            return load_with_schema(model_metadata.schema)
        except SchemaMismatchError as error:
            if has_running_workers:
                raise InputError(f"The workers run model {model_metadata.id}. {error}") from None
    events = load_with_schema(None)
    if read_mode(cluster):
        raise InputError(
            f"The namespace {cluster.settings.namespace} keeps history, and no model is known for these files, so "
            "the replay cannot bring their history. Specify --model DIR, or start a worker first."
        )
    return events


def _send_with_progress(producer: ReplayProducer) -> None:
    """Run `producer` until it finishes or a signal stops it. Show a progress bar on a terminal, else progress lines."""
    from rich.console import Console
    from rich.progress import Progress

    stop_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_event.set())
    console = Console(stderr=True)
    row_count = producer.total.rows
    previous_step = 0
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task_id = progress.add_task("Sending", total=row_count, completed=producer.sent.rows)
        for sent in producer.send_events(stop_event):
            progress.update(task_id, completed=sent.rows)
            if not console.is_terminal:
                step = sent.rows * PROGRESS_STEP_COUNT // row_count
                if previous_step < step < PROGRESS_STEP_COUNT:
                    print_stderr(f"{sent.rows:,} of {row_count:,} rows so far")
                previous_step = step
