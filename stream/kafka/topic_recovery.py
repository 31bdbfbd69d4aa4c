"""Creates a worker's output topics again after someone has deleted them."""

import contextlib
import logging
from collections.abc import Iterator

from .clients import KafkaCluster, TopicDeletedError
from .topics import ALL_TOPICS, describe_topic, ensure_topics

log = logging.getLogger(__name__)


@contextlib.contextmanager
def recreate_deleted_topics(cluster: KafkaCluster) -> Iterator[None]:
    """If the `with` block raises `TopicDeletedError`, create those topics in `cluster`, so that a retry succeeds.

    The error still propagates, or a `ServiceError` if Kafka rejects the creation. The input topic is not created,
    since its owner may be replacing it.
    """
    try:
        yield
    except TopicDeletedError as error:
        get_topic_name = cluster.settings.get_topic_name
        names = [name for name in ALL_TOPICS if name != "transactions" and get_topic_name(name) in error.topics]
        if not (names := [name for name in names if describe_topic(cluster, name) is None]):
            raise
        ensure_topics(cluster, *names)
        topics = ", ".join(map(get_topic_name, names))
        log.error("Created %s again after a deletion. The earlier records there are lost.", topics)
        raise TopicDeletedError(f"{topics} had been deleted.", error.topics) from None
