"""The headers by which Fraudline marks a replayed record. Another producer's `replay` header is not a marker."""

from collections.abc import Sequence

from confluent_kafka import Message

from .consumer import list_batch_headers, list_headers
from .producer import Headers

RUN_HEADER = "fraudline-replay-run"
UNNAMED_RUN = "unnamed"  # of the records that release 0.1.0 replayed
MAX_RUN_LENGTH = 32

_FLAG_HEADER = ("replay", b"1")


def build_replay_headers(replay_run: str) -> Headers:
    """Return the headers that mark a record as part of `replay_run`, which is up to 32 letters and digits."""
    return [_FLAG_HEADER, (RUN_HEADER, replay_run.encode())]


def get_replay_run(message: Message) -> str | None:
    """Return the run that replayed the input record `message`, or None if it is live."""
    return _parse_run(list_headers(message))


def get_dead_letter_replay_run(message: Message) -> str | None:
    """Return the run that replayed the source of the dead letter `message`, or None if it was live."""
    return _parse_run([header for header in list_headers(message) if header[0] in (_FLAG_HEADER[0], RUN_HEADER)])


def list_replay_runs(messages: Sequence[Message]) -> list[str | None]:
    """Return `get_replay_run` of each of `messages`. This is fast where they all have the same headers."""
    all_headers = list_batch_headers(messages)
    if all_headers and all_headers.count(all_headers[0]) == len(all_headers):
        return [_parse_run(all_headers[0])] * len(messages)
    return list(map(_parse_run, all_headers))


def _parse_run(headers: Headers | None) -> str | None:
    if not headers or _FLAG_HEADER not in headers:
        return None
    if len(headers) == 1:
        return UNNAMED_RUN
    run = dict(headers).get(RUN_HEADER)
    return run.decode() if isinstance(run, bytes) and run.isalnum() and len(run) <= MAX_RUN_LENGTH else None
