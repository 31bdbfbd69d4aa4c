"""Builds dead letters, summarizes them, and resends each at most once."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from confluent_kafka import Message
from msgspec import Struct

from ...detector.privacy.redaction import redact_record
from ...detector.serialization.field_parser import InvalidEventError
from ..kafka.checkpoints import build_checkpoint_record, read_checkpoint
from ..kafka.clients import KafkaCluster
from ..kafka.consumer import get_headers, get_position
from ..kafka.producer import ANY_PARTITION, Headers, Record, TransactionalProducer
from ..kafka.replay_marker import build_replay_headers, get_dead_letter_replay_run, get_replay_run
from ..kafka.topic_reader import TopicReader
from ..kafka.topics import CHECKPOINT_TOPIC, MAX_DEAD_LETTER_BYTES, ensure_topics
from ..settings import Settings

RESERVED_HEADER_BYTES = 4096
MAX_DETAIL_LENGTH = 500
MAX_FIELD_NAME_LENGTH = 200
MAX_TRUNCATED_KEY_BYTES = 1024
MAX_EXAMPLE_BYTES = 200
MAX_REDACTED_BYTES = 8192
ORIGINAL_SIZE_HEADER = "cut-from-bytes"  # present only on a truncated dead letter
RESEND_CHECKPOINT_KEY = "dead-letters"

_RESEND_TUNING_PROPERTIES = {"message.max.bytes": MAX_DEAD_LETTER_BYTES, "compression.type": "lz4"}

# By cause and then by partition id, the offset before which the dead letters have been resent.
type ResendOffsets = dict[str, dict[str, int]]


class DeadLetterGroup(Struct, rename={"count": "letters", "resent_count": "resent"}):
    """A summary of the dead letters with the same `cause` and `field`."""

    cause: str
    field: str | None
    count: int = 0
    resent_count: int = 0
    examples: list[dict[str, str]] = []


def build_dead_letter(
    settings: Settings, message: Message, topic_id: str, error: InvalidEventError, max_bytes: int
) -> Record:
    """Build the dead letter for `message` of the topic `topic_id`, with `error` in its headers, within `max_bytes`."""
    key, value = message.key(), message.value()
    partition, offset = get_position(message)
    headers: Headers = [
        ("cause", error.cause),
        ("detail", str(error)[:MAX_DETAIL_LENGTH]),
        ("source-topic", settings.get_topic_name("transactions")),
        ("source-topic-id", topic_id),
        ("source-partition", str(partition)),
        ("source-offset", str(offset)),
    ]
    if error.field is not None:
        headers.append(("field", error.field[:MAX_FIELD_NAME_LENGTH]))
    if replay_run := get_replay_run(message):
        headers += build_replay_headers(replay_run)
    max_payload_bytes = max_bytes - RESERVED_HEADER_BYTES
    if (payload_bytes := len(key or b"") + len(value or b"")) > max_payload_bytes:
        headers.append((ORIGINAL_SIZE_HEADER, str(payload_bytes)))
        key = key and key[:MAX_TRUNCATED_KEY_BYTES]
        value = value and value[: max_payload_bytes - MAX_TRUNCATED_KEY_BYTES]
    return settings.get_topic_name("dead-letters"), value, key, ANY_PARTITION, headers


def summarize_dead_letters(cluster: KafkaCluster, max_examples: int, *, is_raw: bool = False) -> list[DeadLetterGroup]:
    """Group the dead letters by cause and field, largest group first, each with up to `max_examples` examples.

    Card numbers and personal data in the examples are redacted, unless `is_raw`.
    """
    resend_offsets = _read_resend_offsets(cluster)
    groups: dict[tuple[str, str | None], DeadLetterGroup] = {}
    with TopicReader(cluster, "dead-letters") as reader:
        for message in reader.read_messages():
            headers = get_headers(message)
            cause, field = headers.get("cause", "unknown"), headers.get("field")
            group = groups.setdefault((cause, field), DeadLetterGroup(cause, field))
            partition_id, offset = _get_resend_position(reader, message)
            group.count += 1
            if offset < resend_offsets[cause].get(partition_id, 0) and ORIGINAL_SIZE_HEADER not in headers:
                group.resent_count += 1
            if len(group.examples) < max_examples:
                group.examples.append(_build_example(message, headers, is_raw))
    return sorted(groups.values(), key=lambda group: -group.count)


def resend_dead_letters(cluster: KafkaCluster, causes: Collection[str]) -> Counter[str]:
    """Resend to the transactions topic the pending dead letters with one of `causes`, or all if `causes` is empty.

    Return the number of resent dead letters under "sent", and of those that were skipped under "truncated".
    """
    settings = cluster.settings
    ensure_topics(cluster, "transactions", CHECKPOINT_TOPIC)
    # Creating the producer fences any concurrent resend, so it must precede reading the checkpoint.
    producer = TransactionalProducer(cluster, "dead-letters", _RESEND_TUNING_PROPERTIES)
    resend_offsets = _read_resend_offsets(cluster)
    transactions_topic = settings.get_topic_name("transactions")
    outcome_counts: Counter[str] = Counter()
    with TopicReader(cluster, "dead-letters") as reader:
        for batch in reader.read_batches(*reader.fetch_bounds()):
            records: list[Record] = []
            for message in batch:
                headers = get_headers(message)
                cause = headers.get("cause", "unknown")
                partition_id, offset = _get_resend_position(reader, message)
                if (causes and cause not in causes) or offset < resend_offsets[cause].get(partition_id, 0):
                    continue
                if ORIGINAL_SIZE_HEADER in headers:
                    outcome_counts["truncated"] += 1
                    continue
                resend_offsets[cause][partition_id] = offset + 1
                replay_run = get_dead_letter_replay_run(message)
                replay_headers = build_replay_headers(replay_run) if replay_run else None
                records.append((transactions_topic, message.value(), message.key(), ANY_PARTITION, replay_headers))
            if records:
                checkpoint_record = build_checkpoint_record(settings, RESEND_CHECKPOINT_KEY, resend_offsets)
                producer.commit_records([*records, checkpoint_record])
                outcome_counts["sent"] += len(records)
    return outcome_counts


def _build_example(message: Message, headers: Mapping[str, str], is_raw: bool) -> dict[str, str]:
    record = message.value() or b""
    if not is_raw:
        # Redaction precedes truncation, which could split a value. Without its NUL bytes, UTF-16 text is recognizable.
        text = record[:MAX_REDACTED_BYTES].replace(b"\0", b"").decode(errors="surrogateescape")
        record = redact_record(text).encode(errors="surrogateescape")
    return {
        "source": "-".join(headers.get(f"source-{part}", "?") for part in ("topic", "partition", "offset")),
        "detail": headers.get("detail", ""),
        "record": record[:MAX_EXAMPLE_BYTES].decode(errors="backslashreplace"),
    }


def _read_resend_offsets(cluster: KafkaCluster) -> ResendOffsets:
    return defaultdict(dict, read_checkpoint(cluster, RESEND_CHECKPOINT_KEY, dict[str, dict[str, int]]) or {})


def _get_resend_position(reader: TopicReader, message: Message) -> tuple[str, int]:
    """Return the partition id and the offset of `message`. The id changes when the topic is recreated."""
    assert reader.topic is not None
    partition, offset = get_position(message)
    return f"{reader.topic.id}:{partition}", offset
