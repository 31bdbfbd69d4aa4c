"""A compacted topic of small values that must survive the loss of Redis, or change within a Kafka transaction."""

import logging
from collections.abc import Callable
from functools import cache

import msgspec

from ..decoding import try_decode_json
from ..settings import Settings
from .clients import KafkaCluster
from .producer import Record
from .topic_reader import TopicReader
from .topics import CHECKPOINT_TOPIC

log = logging.getLogger(__name__)


def build_checkpoint_record(settings: Settings, key: str, value: object | None) -> Record:
    """Build the record that sets the checkpoint `key` to `value`, or deletes it if `value` is None."""
    encoded_value = None if value is None else msgspec.json.encode(value)
    return settings.get_topic_name(CHECKPOINT_TOPIC), encoded_value, key, 0, None


def read_checkpoint[Value](
    cluster: KafkaCluster, key: str, value_type: type[Value], is_valid: Callable[[Value], bool] | None = None
) -> Value | None:
    """Return the latest value of the checkpoint `key`, or None if it is not set.

    A record whose value is not a `value_type`, or fails `is_valid`, is skipped.
    """
    encoded_key, value, is_latest_invalid = key.encode(), None, False
    with TopicReader(cluster, CHECKPOINT_TOPIC, wait_for_open_transactions=True) as reader:
        for message in reader.read_messages():
            if message.key() != encoded_key:
                continue
            encoded_value = message.value()
            decoded_value = None if encoded_value is None else try_decode_json(encoded_value, value_type, is_valid)
            is_latest_invalid = encoded_value is not None and decoded_value is None
            if not is_latest_invalid:
                value = decoded_value
    if is_latest_invalid:
        _warn_once(cluster.settings.get_topic_name(CHECKPOINT_TOPIC), key)
    return value


@cache
def _warn_once(topic: str, key: str) -> None:
    log.warning("Skipped an invalid record with the key %r in %s. Check what else produces to that topic.", key, topic)
