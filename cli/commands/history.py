"""`fraudline history`: loads the workers' card history, or turns it off."""

from dataclasses import replace
from typing import TYPE_CHECKING

import typer

from ...detector.errors import InputError
from ...offline.io.options import TableOptions
from ...stream.settings import Settings
from ..options.common import ModelDirectoryOption
from ..options.settings import with_settings
from ..options.table import COLUMN_OPTIONS, READER_OPTIONS, FilesArgument, with_table_options
from ..output import print_stderr, print_stdout

if TYPE_CHECKING:
    from ...detector.history_spec import HistorySpec
    from ...replay.history_import import HistoryImport

app = typer.Typer(no_args_is_help=True, help="Load the workers' card history, or turn it off.")


@app.command("load")
@with_settings
@with_table_options(*READER_OPTIONS, *COLUMN_OPTIONS, "labels")
def load_export(
    settings: Settings, table_options: TableOptions, files: FilesArgument, model_directory: ModelDirectoryOption
) -> None:
    """Give the workers the transactions and the known frauds in an export. It is safe to run twice."""
    from ...detector.model.storage import load_model
    from ...offline.datasets.history_export import load_history
    from ...replay.history_import import select_live_import
    from ...stream.kafka.clients import KafkaCluster
    from ...stream.redis.client import RedisClient
    from ...stream.redis.worker_registry import WorkerRegistry
    from ...stream.state.mode import create_hasher, enable_history

    schema = load_model(model_directory).schema
    if not schema.history:
        raise InputError(f"The model in {model_directory} has no history features. Train one with --card COLUMN.")
    hasher = create_hasher(settings)
    export = load_history(files, schema, replace(table_options, payload_path=settings.payload_path))
    print_stderr(*export.notes)
    cluster = KafkaCluster(settings)
    mode = enable_history(cluster, WorkerRegistry(RedisClient(settings)), schema)
    selected = select_live_import(export.history, hasher, mode.retention_seconds)
    selected.send_to_workers(cluster, mode)
    print_stdout(*_describe_import(selected, len(export.history.times), schema.history, settings.namespace))


@app.command("off")
@with_settings
def turn_off(settings: Settings) -> None:
    """Stop keeping history, so that the workers share the partitions again. No running model may need it."""
    from ...stream.kafka.clients import KafkaCluster
    from ...stream.redis.client import RedisClient
    from ...stream.redis.worker_registry import WorkerRegistry
    from ...stream.state.mode import disable_history

    if disable_history(KafkaCluster(settings), WorkerRegistry(RedisClient(settings))):
        print_stdout(f"History is off in the namespace {settings.namespace}. To use it again, load it again.")
    else:
        print_stdout(f"The namespace {settings.namespace} keeps no history.")


def _describe_import(selected: HistoryImport, row_count: int, spec: HistorySpec, namespace: str) -> list[str]:
    """Return the lines that say what `selected` has of an export's `row_count` rows, and which windows it fills."""
    import numpy as np

    from ...detector.history.events import TICKS_PER_SECOND
    from ...detector.history_spec import COLD_FRACTION
    from ...detector.schema import DAY
    from ...offline.formatting import format_count

    events, window = selected.events, spec.windows[-1]
    frauds = f", and {format_count(len(selected.frauds.ids), 'fraud')}," if spec.uses_labels else ""
    cards = format_count(len(np.unique(events.keys[:, 0])), "card")
    lines = [f"Loaded {format_count(len(events), 'transaction')} of {cards}{frauds} into the namespace {namespace}."]
    if expired_count := row_count - len(events) - selected.cardless_count:
        lines.append(f"Omitted {format_count(expired_count, 'row')} older than the workers retain.")
    if selected.cardless_count:
        lines.append(f"Omitted {format_count(selected.cardless_count, 'row')} without a value in {spec.card}.")
    intervals = np.diff(events.times) / TICKS_PER_SECOND
    covered_seconds = intervals[intervals <= max(DAY, window.seconds)].sum()  # a longer one leads to an absurd time
    if covered_seconds >= COLD_FRACTION * window.seconds:
        conclusion = f"which covers the longest window, {window.name}."
    else:
        conclusion = (
            f"which does not cover the longest window, {window.name}. "
            "History is cold until other loads or live traffic fill it."
        )
    return [*lines, f"The loaded transactions span {covered_seconds / DAY:.1f} days, {conclusion}"]
