"""`fraudline alerts`: prints alerts as they are published."""

import contextlib
import signal
import sys
import time
from typing import Annotated

import typer

from ...detector.privacy.alerts import redact_alert_reasons
from ...stream.settings import Settings
from ..options.settings import with_settings
from ..output import format_alert_line, is_alert, print_stderr, print_stdout

STREAM_DURATION_SECONDS = 30
RETRY_DELAY_SECONDS = 1


@with_settings
def run_command(
    settings: Settings,
    from_start: Annotated[bool, typer.Option("--from-start", help="Start at the oldest retained alert.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each alert's published JSON, one per line.")] = False,
) -> None:
    """Follow the alerts topic, as a read_committed consumer, until Ctrl-C."""
    from ...stream.kafka.clients import KafkaCluster, KafkaUnavailableError
    from ...stream.kafka.topic_reader import TopicReader

    print_records = _print_json_lines if as_json else _print_alert_lines
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), TopicReader(KafkaCluster(settings), "alerts") as reader:
        reader.seek_to_tail(sys.maxsize if from_start else 0)
        missing_topic_note = "" if reader.topic else ", which no worker has created yet"
        print_stderr(f"Following {settings.get_topic_name('alerts')}{missing_topic_note}.")
        is_outage_reported = False
        while True:
            try:
                for batch in reader.stream_batches(STREAM_DURATION_SECONDS):
                    is_outage_reported = False
                    if records := [redact_alert_reasons(record) for message in batch if (record := message.value())]:
                        print_records(records)
            except KafkaUnavailableError as error:
                if not is_outage_reported:
                    print_stderr(f"Waiting for Kafka. {error}")
                is_outage_reported = True
                time.sleep(RETRY_DELAY_SECONDS)


def _print_json_lines(records: list[bytes]) -> None:
    """Print the alerts among `records`. Any other record goes to standard error, so that the output stays JSON."""
    for record in records:
        if is_alert(record):
            # A context field is copied verbatim from its event, so it can contain line breaks between JSON tokens.
            sys.stdout.buffer.write(record.translate(None, b"\r\n") + b"\n")
        else:
            print_stderr(format_alert_line(record))
    sys.stdout.buffer.flush()


def _print_alert_lines(records: list[bytes]) -> None:
    print_stdout(*map(format_alert_line, records))
