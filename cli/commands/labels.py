"""`fraudline labels`: publishes labels to the labels topic, or exports them from it."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ...detector.errors import InputError
from ...offline.io.options import TableOptions
from ...stream.settings import Settings
from ..options.settings import with_settings
from ..options.table import with_table_options
from ..output import print_stderr, print_stdout


@with_settings
@with_table_options("id", "label", "positive", "date_order")
def run_command(
    settings: Settings,
    table_options: TableOptions,
    input_path: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A table with the columns id and fraud.")
    ] = None,
    export_path: Annotated[
        Path | None,
        typer.Option("--export", metavar="FILE", help="Write the latest label of each id as CSV, for --labels."),
    ] = None,
    is_all_fraud: Annotated[
        bool, typer.Option("--all-fraud", help="Label every row as fraud, as in a file of chargebacks.")
    ] = False,
    transaction_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--transactions", metavar="FILE|DIR", help="Find each fraud's card, entities and time here, by id."
        ),
    ] = None,
    label_time: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The time of each report. Default: the model's column, or reported_at."),
    ] = None,
) -> None:
    """Publish labels from chargebacks and reviews, or export the published labels."""
    if input_path and not export_path:
        if is_all_fraud and (table_options.label or table_options.positive):
            raise InputError("--all-fraud reads no label column, so omit it or omit --label and --positive.")
        table_options = replace(table_options, label_time=label_time, payload_path=settings.payload_path)
        _publish_labels(settings, input_path, table_options, transaction_paths, is_all_fraud)
    elif export_path and not input_path:
        if is_all_fraud or transaction_paths or label_time:
            raise InputError("--all-fraud, --transactions and --label-time apply to a FILE of labels, not to --export.")
        _export_labels(settings, export_path)
    else:
        raise InputError("Specify either a FILE of labels to publish, or --export FILE.")


def _publish_labels(
    settings: Settings,
    input_path: Path,
    table_options: TableOptions,
    transaction_paths: list[Path] | None,
    is_all_fraud: bool,
) -> None:
    from ...replay.label_building import build_labels
    from ...stream.kafka.clients import KafkaCluster
    from ...stream.operations.labels import send_labels

    cluster = KafkaCluster(settings)
    built = build_labels(cluster, input_path, table_options, transaction_paths, is_all_fraud=is_all_fraud)
    send_labels(cluster, built.labels)
    topic, fraud_count = settings.get_topic_name("labels"), sum(label.fraud for label in built.labels)
    print_stdout(f"Sent {len(built.labels):,} labels to {topic}, {fraud_count:,} of them fraud.", *built.notes)


def _export_labels(settings: Settings, export_path: Path) -> None:
    import polars as pl

    from ...offline.datasets.labels import read_label_file
    from ...offline.datasets.mangled_ids import find_mangled_ids
    from ...offline.formatting import format_count
    from ...offline.io.writers import write_csv
    from ...stream.kafka.clients import KafkaCluster
    from ...stream.operations.labels import LabelIndex

    with LabelIndex(KafkaCluster(settings), wait_for_open_transactions=True) as label_index:
        labels_by_id = label_index.read_latest_labels()
    if label_index.has_expired_labels and export_path.is_file():
        # The previous export may be the only remaining copy of the expired labels.
        labels_by_id = (
            dict(read_label_file(export_path, known_ids=pl.Series(list(labels_by_id), dtype=pl.String)).iter_rows())
            | labels_by_id
        )
        print_stderr(f"Older labels have expired from Kafka, so those already in {export_path} are kept.")
    elif label_index.has_expired_labels:
        print_stderr("Older labels have expired from Kafka. To keep them, pass a previous export file to --export.")
    columns = [list(labels_by_id), list(labels_by_id.values())]
    frame = pl.DataFrame(columns, {"id": pl.String, "fraud": pl.Boolean}, orient="col")
    is_mangled = find_mangled_ids(frame["id"])
    if mangled_count := int(is_mangled.sum()):
        print_stderr(f"Omitted {format_count(mangled_count, 'label')} with an id that a spreadsheet has mangled.")
        frame = frame.filter(~is_mangled)
    write_csv(frame.sort("id"), export_path)
    print_stdout(f"Wrote {len(frame):,} labels to {export_path}.")
