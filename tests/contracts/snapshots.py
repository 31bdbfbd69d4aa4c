"""Dumping a namespace's Kafka records and Redis keys as JSON, and restoring the release's dump, with plain clients."""

import itertools
import json
import re
import time
from collections import defaultdict

from confluent_kafka import Consumer, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, ResourceType

from tests.contracts.comparison import load_released
from tests.contracts.inputs import compute_replay_key
from tests.support import consumers
from tests.support.waiting import wait_until

TOPICS = ("transactions", "alerts", "anomalies", "dead-letters", "labels", "ledger", "bookmarks")
TOPIC_CONFIGS = ("cleanup.policy", "retention.ms", "retention.bytes", "max.message.bytes")
TIMEOUT_SECONDS = 60


def create_admin_client(live):
    return AdminClient({"bootstrap.servers": live.settings.kafka, "log_level": 0})


def get_topic_ids(live):
    admin = create_admin_client(live)
    names = {topic: f"{live.settings.namespace}.{topic}" for topic in TOPICS}
    requests = admin.describe_topics(TopicCollection(list(names.values())))
    return {topic: str(requests[name].result().topic_id) for topic, name in names.items()}


def get_end_offsets(live, topic):
    offsets = consumers.fetch_end_offsets(live.settings.kafka, f"{live.settings.namespace}.{topic}")
    return [offsets[partition] for partition in sorted(offsets)]


def create_group_consumer(live):
    group = f"{live.settings.namespace}.workers"
    return Consumer({"bootstrap.servers": live.settings.kafka, "group.id": group, "enable.auto.commit": False})


def dump_group_offsets(live):
    with create_group_consumer(live) as consumer:
        partitions = [TopicPartition(f"{live.settings.namespace}.transactions", index) for index in range(2)]
        committed = consumer.committed(partitions, TIMEOUT_SECONDS)
    return [{"partition": each.partition, "offset": each.offset, "metadata": each.metadata} for each in committed]


def dump_records(live, topic):
    """Return the committed records of `topic`, ordered by partition and offset."""
    records = consumers.read_committed(live.settings.kafka, f"{live.settings.namespace}.{topic}")
    return [
        {
            "partition": record.partition(),
            "offset": record.offset(),
            "timestamp": record.timestamp()[1],
            "key": record.key() and record.key().decode(),
            "headers": {name: value.decode() for name, value in record.headers() or ()},
            "value": record.value() and record.value().decode(),
        }
        for record in sorted(records, key=lambda record: (record.partition(), record.offset()))
    ]


def dump_kafka(live):
    admin, topics = create_admin_client(live), {}
    for topic, topic_id in get_topic_ids(live).items():
        resource = ConfigResource(ResourceType.TOPIC, f"{live.settings.namespace}.{topic}")
        config = admin.describe_configs([resource])[resource].result()
        topics[topic] = {
            "id": topic_id,
            "config": {name: config[name].value for name in TOPIC_CONFIGS},
            "records": dump_records(live, topic),
            "end_offsets": get_end_offsets(live, topic),
        }
    return {
        "namespace": live.settings.namespace,
        "captured_at": int(time.time()),
        "group_offsets": dump_group_offsets(live),
        "topics": topics,
    }


def dump_redis(live):
    """Return the type, TTL in seconds and value of each key, by its name without the namespace."""
    client, prefix, keys = live.redis, f"{live.settings.namespace}:", {}
    getters = {
        "string": client.get,
        "hash": client.hgetall,
        "list": lambda key: client.lrange(key, 0, -1),
        "set": lambda key: sorted(client.smembers(key)),
    }
    for key in sorted(client.scan_iter(f"{prefix}*")):
        if (key_type := client.type(key)) in getters:  # the release wrote no other types
            keys[key.removeprefix(prefix)] = {"type": key_type, "ttl": client.ttl(key), "value": getters[key_type](key)}
    return keys


class ReleasedState:
    """Creates the released topics in the namespace of `live`, and restores the parts of the dump that a test selects.

    Offsets are reproduced exactly. Topic ids, the namespace and wall-clock times are rewritten, the times so that the
    capture appears to have ended one to two minutes ago.
    """

    def __init__(self, live):
        self._live, self._namespace = live, live.settings.namespace
        self._kafka = load_released("kafka")
        self._shift_seconds = (int(time.time()) - self._kafka["captured_at"]) // 60 * 60 - 60
        topics, topic_ids = self._kafka["topics"], self._create_topics()
        self._replacements = {
            f"{self._kafka['namespace']}.transactions": f"{self._namespace}.transactions",
            compute_replay_key(topics["transactions"]["id"]): compute_replay_key(topic_ids["transactions"]),
        } | {topic["id"]: topic_ids[name] for name, topic in topics.items()}

    def _create_topics(self):
        admin = create_admin_client(self._live)
        topics = [
            NewTopic(f"{self._namespace}.{name}", len(topic["end_offsets"]), 1, config=topic["config"])
            for name, topic in self._kafka["topics"].items()
        ]
        for request in admin.create_topics(topics).values():
            request.result()
        names = {topic.topic for topic in topics}
        wait_until(lambda: names <= admin.list_topics(timeout=TIMEOUT_SECONDS).topics.keys(), "the topics to exist")
        return get_topic_ids(self._live)

    def _shift_time(self, match):
        """Shift a Unix time in seconds, with optional milliseconds, if it is within an hour of the capture."""
        seconds = int(match[1])
        is_wall_clock = abs(seconds - self._kafka["captured_at"]) < 3600
        return f"{seconds + self._shift_seconds * is_wall_clock}{match[2] or ''}"

    def _rewrite_document(self, document):
        text = re.sub(r"(?<![\w.])([1-9]\d{9})(\d{3})?(?![\w.])", self._shift_time, json.dumps(document))
        text = re.sub(r'(?<="minute:)\d+', lambda match: str(int(match[0]) + self._shift_seconds // 60), text)
        for old, new in self._replacements.items():
            text = text.replace(old, new)
        return json.loads(text)

    def restore_records(self):
        """Produce each record at its released offset. A skipped offset is a commit marker, so it ends a transaction."""
        topics = self._rewrite_document(self._kafka["topics"])
        transactions = defaultdict(list)  # by the number of markers that precede their records
        for name, topic in topics.items():
            for _, records in itertools.groupby(topic["records"], lambda record: record["partition"]):
                for index, record in enumerate(records):
                    transactions[record["offset"] - index].append((name, record))

        properties = {"transactional.id": f"restore.{self._namespace}", "retry.backoff.ms": 1, "log_level": 0}
        producer = Producer({"bootstrap.servers": self._live.settings.kafka} | properties)
        producer.init_transactions(TIMEOUT_SECONDS)
        for name in topics:
            producer.list_topics(f"{self._namespace}.{name}", TIMEOUT_SECONDS)
        for _, records in sorted(transactions.items()):
            producer.begin_transaction()
            for name, record in records:
                fields = {field: record[field] for field in ("key", "value", "partition", "timestamp", "headers")}
                producer.produce(f"{self._namespace}.{name}", **fields)
            producer.commit_transaction(TIMEOUT_SECONDS)
        wait_until(
            lambda: all(get_end_offsets(self._live, name) == topic["end_offsets"] for name, topic in topics.items()),
            "the end offsets to equal the released ones",
        )

    def restore_group_offsets(self):
        topic = f"{self._namespace}.transactions"
        offsets = [TopicPartition(topic, **offset) for offset in self._kafka["group_offsets"]]
        with create_group_consumer(self._live) as consumer:
            consumer.commit(offsets=offsets, asynchronous=False)

    def restore_redis(self):
        client = self._live.redis
        setters = {
            "string": client.set,
            "hash": lambda key, value: client.hset(key, mapping=value),
            "list": lambda key, value: client.rpush(key, *value),
        }
        for name, stored in self._rewrite_document(load_released("redis")).items():
            setters[stored["type"]](f"{self._namespace}:{name}", stored["value"])
            if stored["ttl"] > 0:
                client.expire(f"{self._namespace}:{name}", stored["ttl"])

    def truncate_ledger(self):
        """Delete every ledger entry, as retention does."""
        admin = create_admin_client(self._live)
        (end_offset,) = self._kafka["topics"]["ledger"]["end_offsets"]
        for request in admin.delete_records([TopicPartition(f"{self._namespace}.ledger", 0, end_offset)]).values():
            request.result()
