"""librdkafka properties: the defaults of every client, and how other properties are merged over them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

type Properties = Mapping[str, Any]

NO_PROPERTIES: Properties = MappingProxyType({})

_DEFAULT_PROPERTIES = {
    "client.id": "fraudline",
    "log_level": 0,  # librdkafka repeats a message many times a second, and `error_cb` receives the important ones
    "reconnect.backoff.max.ms": 1000,
    # By default, a client that misses a leader change or a new partition refreshes its metadata only after 5 minutes.
    "topic.metadata.refresh.interval.ms": 5000,
    "metadata.max.age.ms": 900_000,
    "allow.auto.create.topics": False,
}
_TIMEOUTS_LIMITED_BY_TRANSACTION = ("socket.timeout.ms", "message.timeout.ms", "delivery.timeout.ms")


def merge_properties(*layers: Properties) -> dict[str, Any]:
    """Merge `layers` over the defaults, a later layer overriding an earlier one.

    Timeouts are capped at `transaction.timeout.ms`. librdkafka rejects a transactional producer with longer ones,
    which a typical properties file has.
    """
    properties: dict[str, Any] = dict(_DEFAULT_PROPERTIES)
    for layer in layers:
        properties |= layer
    transaction_timeout_ms = str(properties.get("transaction.timeout.ms"))
    for name in _TIMEOUTS_LIMITED_BY_TRANSACTION:
        timeout_ms = str(properties.get(name))
        if timeout_ms.isdigit() and transaction_timeout_ms.isdigit():
            properties[name] = min(int(timeout_ms), int(transaction_timeout_ms))
    return properties
