"""`fraudline demo`: trains a model and replays transactions through a worker, on temporary services."""

import contextlib
import select
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from ...detector.decisions.alert import Alert
from ...detector.errors import InputError, ServiceError
from ...detector.schema import DAY, Schema
from ...offline.io.options import TableOptions
from ...stream.settings import HASH_KEY_VARIABLE, Settings
from ..options.speed import SpeedOption, parse_speed
from ..options.table import COLUMN_OPTIONS, with_table_options
from ..output import format_alert_line, format_percent, format_table, print_stderr, print_stdout
from .dashboard import TOKEN_VARIABLE

if TYPE_CHECKING:
    from ...offline.datasets.events import EventTable

SYNTHETIC_ROW_COUNT = 60_000
# This delay is in event time. The demo sends labels so that the dashboard can show the live precision.
LABEL_DELAY_SECONDS = 600
SHUTDOWN_DELAY_SECONDS = 60
DEFAULT_SPEED = "2880"
CARD_LABEL_DELAY_SECONDS = 2 * DAY


@dataclass(frozen=True)
class _Scenario:
    """The demo's data, and its days in the format of `--day`."""

    path: Path
    name: str
    training_days: str = "1"
    replayed_days: str = "2"


@with_table_options(*COLUMN_OPTIONS)
def run_command(
    table_options: TableOptions,
    data_path: Annotated[
        Path | None,
        typer.Option("--data", metavar="FILE", help="Labelled transactions. Default: CCFD, else synthetic rows."),
    ] = None,
    speed_text: SpeedOption = DEFAULT_SPEED,
    has_cards: Annotated[
        bool, typer.Option("--cards", help="Show history features, on the last 2 of 60 days of synthetic card traffic.")
    ] = False,
) -> None:
    """Train on day 1, replay day 2 and print the alerts, using temporary services."""
    from ...detector.model.storage import save_model
    from ...offline.datasets.events import load_events
    from ...offline.datasets.loader import load_for_training
    from ...offline.training.options import TrainingOptions
    from ...offline.training.trainer import train_model

    speed = parse_speed(speed_text)
    if has_cards and (data_path or table_options != TableOptions()):
        raise InputError("--cards generates its own table, so omit --data and the flags that name its columns.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="fraudline-demo-") as temporary_directory:
        training_options = table_options
        if has_cards:
            scenario = _generate_card_traffic(Path(temporary_directory))
            training_options = TableOptions(card="card", entity=("merchant",), label_delay=CARD_LABEL_DELAY_SECONDS)
        elif data_path:
            scenario = _Scenario(data_path, data_path.name)
        else:
            scenario = _Scenario(*_fetch_or_generate_data(Path(temporary_directory)))
        paths, replayed_days = [scenario.path], _format_days(scenario.replayed_days)
        training_dataset = load_for_training(paths, replace(training_options, day=scenario.training_days)).dataset
        events = load_events(paths, replace(table_options, day=scenario.replayed_days), training_dataset.schema)

        training_days = _format_days(scenario.training_days)
        print_stderr(f"Training on {training_days} of {scenario.name}: {len(training_dataset):,} transactions.")
        model = train_model(training_dataset, TrainingOptions())
        model_directory = Path(temporary_directory, "model")
        save_model(model, model_directory)
        print_stderr(f"Model {model.id} alerts when the probability of fraud is above θ = {model.threshold:g}.")

        with _run_demo_services(model_directory, model.schema) as (settings, check_worker):
            speed_description = f"{speed:g} times real time" if speed else "maximum speed"
            print_stderr(f"Replaying {replayed_days} at {speed_description}; use --speed to change it.")
            alert_ids = _replay_and_print_alerts(settings, events, speed, check_worker)
            _print_detection_summary(settings, events, alert_ids, f"{replayed_days.capitalize()} of {scenario.name}")
            if sys.stdin.isatty() and sys.stdout.isatty():
                _delay_shutdown()


def _format_days(days: str) -> str:
    return f"days {days}" if "-" in days else f"day {days}"


def _generate_card_traffic(temporary_directory: Path) -> _Scenario:
    from ...offline.datasets.synthetic import write_synthetic_transactions
    from ...offline.datasets.synthetic_cards import DAY_COUNT

    print_stderr("Generating SYNTHETIC card traffic. The results do not apply to real fraud.")
    path = temporary_directory / "synthetic.parquet"
    write_synthetic_transactions(path, SYNTHETIC_ROW_COUNT, has_cards=True)
    return _Scenario(path, "the synthetic card traffic", f"1-{DAY_COUNT - 2}", f"{DAY_COUNT - 1}-{DAY_COUNT}")


def _fetch_or_generate_data(temporary_directory: Path) -> tuple[Path, str]:
    """Return the path and display name of CCFD, or of synthetic data if the download fails."""
    from ...offline.datasets.download import fetch_ccfd
    from ...offline.datasets.synthetic import write_synthetic_transactions

    try:
        return fetch_ccfd(), "CCFD"
    except ServiceError as error:
        print_stderr(str(error), "Continuing with SYNTHETIC transactions. The results do not apply to real fraud.")
    path = temporary_directory / "synthetic.parquet"
    write_synthetic_transactions(path, SYNTHETIC_ROW_COUNT)
    return path, "the synthetic data"


@contextlib.contextmanager
def _run_demo_services(model_directory: Path, schema: Schema) -> Iterator[tuple[Settings, Callable[[], None]]]:
    """Run Kafka, Redis, a worker and the dashboard. Yield their settings and the worker's liveness check."""
    from ...stream.dashboard.access_control import build_sign_in_url, generate_token
    from ...stream.kafka.clients import KafkaCluster
    from ...stream.redis.client import RedisClient
    from ...stream.redis.worker_registry import WorkerRegistry
    from ...stream.state.mode import enable_history
    from ..background_command import run_in_background
    from ..local_services.hash_key import ensure_hash_key
    from ..local_services.kafka import EmbeddedKafka
    from ..local_services.ports import LOOPBACK, find_free_port
    from ..local_services.redis import create_embedded_redis

    dashboard_port, token = find_free_port(), generate_token()
    dashboard_url = build_sign_in_url(f"http://{LOOPBACK}:{dashboard_port}", token)
    with EmbeddedKafka() as kafka, create_embedded_redis() as redis:
        settings = Settings(kafka=kafka.address, redis=redis.url, hash_key=ensure_hash_key(None))
        variables = f"FRAUDLINE_KAFKA={settings.kafka} FRAUDLINE_REDIS={settings.redis}"
        if schema.history:
            # The worker and the replay would both turn it on, and the embedded broker fences neither of them.
            enable_history(KafkaCluster(settings), WorkerRegistry(RedisClient(settings)), schema)
            variables += f" {HASH_KEY_VARIABLE}={settings.hash_key}"
        with (
            run_in_background(settings, "detect", "--model", model_directory, "--port", 0) as check_worker,
            run_in_background(settings, "dashboard", "--port", dashboard_port, variables={TOKEN_VARIABLE: token}),
        ):
            print_stderr(
                f"The dashboard is at {dashboard_url}",
                "To use `fraudline status` or `threshold` with this demo, first run this in another terminal:",
                f"  export {variables}",
            )
            yield settings, check_worker


def _replay_and_print_alerts(
    settings: Settings, events: EventTable, speed: float | None, check_worker: Callable[[], None]
) -> list[str]:
    """Replay `events` at `speed`, print each alert as it arrives, and return the alert ids."""
    from ...offline.datasets.dataset import UNKNOWN
    from ...replay.alert_collection import replay_and_collect_alerts
    from ...replay.producer import ReplayProducer
    from ...stream.kafka.clients import KafkaCluster

    cluster = KafkaCluster(settings)
    label_delay_seconds = LABEL_DELAY_SECONDS if (events.labels != UNKNOWN).any() else None
    producer = ReplayProducer(cluster, events, speed=speed, label_delay=label_delay_seconds)
    alert_ids = []
    for record in replay_and_collect_alerts(cluster, producer, check_worker):
        alert_ids.append(msgspec.json.decode(record, type=Alert).id)
        print_stdout(format_alert_line(record))
    return alert_ids


def _print_detection_summary(settings: Settings, events: EventTable, alert_ids: list[str], title: str) -> None:
    from ...offline.datasets.dataset import FRAUD, LEGITIMATE
    from ...stream.operations.status import StatusReader

    with StatusReader(settings) as reader:
        status = reader.read_status()
    is_alert = events.ids.is_in(alert_ids).to_numpy()
    is_fraud = events.labels == FRAUD
    fraud_count = int(is_fraud.sum())
    caught_count = int((is_alert & is_fraud).sum())
    false_alarm_count = int((is_alert & (events.labels == LEGITIMATE)).sum())
    recall = caught_count / fraud_count if fraud_count else None
    rows = [
        ("Frauds caught", f"{caught_count:,} ({format_percent(recall)})"),
        ("Frauds missed", f"{fraud_count - caught_count:,}"),
        ("False alarms", f"{false_alarm_count:,}"),
    ]
    totals = f"{status.scored:,} scored, {status.dead_letters:,} dead letters, {len(alert_ids):,} alerts"
    print_stdout("", f"{title}: {totals}", *format_table(rows))


def _delay_shutdown() -> None:
    print_stderr(f"The dashboard keeps running for {SHUTDOWN_DELAY_SECONDS} s, or until you press Enter.")
    readable_files, _, _ = select.select([sys.stdin], [], [], SHUTDOWN_DELAY_SECONDS)
    if readable_files:
        sys.stdin.readline()
