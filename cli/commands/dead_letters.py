"""`fraudline dead-letters`: lists or resends the records that could not be scored."""

from collections.abc import Sequence
from typing import Annotated, get_args

import typer

from ...detector.errors import InputError
from ...stream.settings import Settings
from ..options.common import JsonOption
from ..options.settings import with_settings
from ..output import print_json, print_stderr, print_stdout


@with_settings
def run_command(
    settings: Settings,
    causes: Annotated[list[str] | None, typer.Option("--cause", help="Select dead letters with this cause.")] = None,
    resend: Annotated[bool, typer.Option("--resend", help="Resend dead letters for scoring, each only once.")] = False,
    example_count: Annotated[
        int, typer.Option("--examples", min=0, help="The number of examples per cause and field.")
    ] = 2,
    is_raw: Annotated[
        bool, typer.Option("--raw", help="Show the examples unredacted, with any card numbers and personal data.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List the records that could not be scored, by cause, or resend them after the cause is fixed."""
    causes = causes or []
    _validate_causes(causes)
    if resend:
        _resend_dead_letters(settings, causes)
    else:
        _print_dead_letters(settings, causes, example_count, is_raw, as_json)


def _validate_causes(causes: Sequence[str]) -> None:
    from ...detector.serialization.field_parser import ErrorCause

    valid_causes = get_args(ErrorCause.__value__)
    for cause in causes:
        if cause not in valid_causes:
            raise InputError(f"Unknown --cause {cause!r}. The valid causes are {', '.join(valid_causes)}.")


def _resend_dead_letters(settings: Settings, causes: Sequence[str]) -> None:
    from ...stream.kafka.clients import KafkaCluster
    from ...stream.operations.dead_letters import resend_dead_letters

    counts = resend_dead_letters(KafkaCluster(settings), causes)
    print_stdout(f"Sent {counts['sent']:,} dead letters back to {settings.get_topic_name('transactions')}.")
    if truncated_count := counts["truncated"]:
        print_stderr(
            f"Skipped {truncated_count:,} that were truncated to fit the topic's size limit. "
            "Their producers must send smaller records."
        )


def _print_dead_letters(
    settings: Settings, causes: Sequence[str], example_count: int, is_raw: bool, as_json: bool
) -> None:
    from ...stream.kafka.clients import KafkaCluster
    from ...stream.operations.dead_letters import summarize_dead_letters

    all_groups = summarize_dead_letters(KafkaCluster(settings), example_count, is_raw=is_raw)
    groups = [group for group in all_groups if not causes or group.cause in causes]
    if as_json:
        print_json(groups)
        return
    for group in groups:
        field_suffix = "" if group.field is None else f", field {group.field}"
        resent_suffix = f" ({group.resent_count:,} resent)" if group.resent_count else ""
        print_stdout(f"{group.count:,} {group.cause}{field_suffix}{resent_suffix}")
        for example in group.examples:
            print_stdout(f"    {example['source']}: {example['detail']}", f"      {example['record']}")
    if not groups:
        print_stdout("No dead letters.")
