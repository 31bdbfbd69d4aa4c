"""Whether a namespace keeps history, and of which fields. The mode is a checkpoint, so it outlives Redis."""

import random
import secrets
import time
from typing import Self

from msgspec import Struct, structs

from ...detector.errors import InputError, ServiceError, format_option
from ...detector.history.keys import KeyHasher
from ...detector.schema import DAY, Field, Schema, normalize_name
from ..kafka.checkpoints import build_checkpoint_record, read_checkpoint
from ..kafka.clients import KafkaCluster, KafkaUnavailableError
from ..kafka.producer import TransactionalProducer
from ..kafka.topics import CHANGELOG_TOPIC, CHECKPOINT_TOPIC, IMPORTS_TOPIC, ensure_history_topic, ensure_topics
from ..redis.worker_registry import WorkerRegistry
from ..settings import HASH_KEY_VARIABLE, Settings

MODE_CHECKPOINT_KEY = "history"
GRACE_SECONDS = DAY  # an event that is this late still finds its whole window
MAX_FENCED_RETRIES = 5

_PRODUCER_NAME = "history-mode"


class HistoryMode(Struct, frozen=True):
    """What every worker of the namespace keeps, whatever its model."""

    generation: str  # changes when history is turned off and on, so that older records are ignored
    hash_key: str  # the fingerprint of the secret
    key_names: tuple[str, ...]  # the card, then the entities
    longest_seconds: float
    schema: Schema  # the time, the amount if there is one, and the id
    label_delay: float | None = None  # of the latest model that had one, for commands that are given no model
    label_time: str | None = None

    @property
    def retention_seconds(self) -> float:
        """How long an event is kept."""
        return self.longest_seconds + GRACE_SECONDS

    def get_storage_options(self) -> tuple[str, tuple[str, ...], float]:
        """Return what determines the stored data, as opposed to how events are read."""
        return self.generation, self.key_names, self.longest_seconds

    def extend(self, model_schema: Schema) -> Self:
        """Return a mode that also keeps what the model with `model_schema` needs, and reads fields as that model does.

        Raise `InputError` if the model has another card, time or amount column.
        """
        assert model_schema.history
        spec, fields = model_schema.history, {field.kind: field for field in self.schema.fields}
        _check_same_column("card", self.key_names[0], spec.card)
        for field in _select_history_inputs(model_schema):
            _check_same_column(field.kind, fields[field.kind].name if field.kind in fields else None, field.name)
            fields[field.kind] = field
        known_names = set(map(normalize_name, self.key_names))
        return structs.replace(
            self,
            key_names=(*self.key_names, *(name for name in spec.entities if normalize_name(name) not in known_names)),
            longest_seconds=max(self.longest_seconds, spec.longest_seconds),
            schema=Schema(
                tuple(fields.values()),
                model_schema.id,
                timezone=model_schema.timezone,
                has_card_number_ids=model_schema.has_card_number_ids,
            ),
            label_delay=self.label_delay if spec.label_delay is None else spec.label_delay,
            label_time=spec.label_time or self.label_time,
        )


def create_hasher(settings: Settings, mode: HistoryMode | None = None) -> KeyHasher:
    """Return the hasher for `settings.hash_key`. Raise `InputError` if that is unset, or is not the one of `mode`."""
    if not settings.hash_key:
        raise InputError(
            f"History is stored under keyed hashes of cards, and {HASH_KEY_VARIABLE} is not set. "
            "Set it to one secret for every command of this namespace, such as the output of `openssl rand -hex 32`."
        )
    hasher = KeyHasher(settings.hash_key)
    if mode and mode.hash_key != hasher.fingerprint:
        raise InputError(
            f"{HASH_KEY_VARIABLE} has the fingerprint {hasher.fingerprint}, but the history of the namespace "
            f"{settings.namespace} was stored with {mode.hash_key}. Set the original key. To replace a lost key, "
            "run `fraudline history off`, then load the history again."
        )
    return hasher


def read_mode(cluster: KafkaCluster) -> HistoryMode | None:
    """Return the mode of the namespace, or None if it keeps no history."""
    return read_checkpoint(cluster, MODE_CHECKPOINT_KEY, HistoryMode)


def enable_history(cluster: KafkaCluster, registry: WorkerRegistry, model_schema: Schema) -> HistoryMode:
    """Make the namespace keep the history that the model with `model_schema` needs, and return the mode.

    Raise `InputError` or `ServiceError` if the hash key or the columns differ from those of the stored history, or if
    a worker in `registry` could not keep history.
    """
    ensure_topics(cluster, CHECKPOINT_TOPIC)
    stored_mode, mode = _plan_mode(cluster, model_schema)
    if stored_mode is None:
        _check_worker_keys(registry, mode.hash_key)
    failure_count = 0
    while mode != stored_mode:
        try:
            # Creating the producer fences a concurrent change, so the mode must be read again after it.
            producer = TransactionalProducer(cluster, _PRODUCER_NAME)
            stored_mode, mode = _plan_mode(cluster, model_schema)
            producer.commit_records([build_checkpoint_record(cluster.settings, MODE_CHECKPOINT_KEY, mode)])
            break
        except KafkaUnavailableError:
            if (failure_count := failure_count + 1) > MAX_FENCED_RETRIES:
                raise
            time.sleep(random.uniform(0.1, 0.5) * 2**failure_count)  # or two commands would keep fencing each other
            stored_mode, mode = _plan_mode(cluster, model_schema)
    return mode


def disable_history(cluster: KafkaCluster, registry: WorkerRegistry) -> bool:
    """Stop keeping history, and return whether it was kept. Raise `InputError` if a running model needs it."""
    if names := [worker.name for worker in registry.list_workers() if worker.history and worker.history.is_required]:
        raise InputError(
            f"These workers run a model or a shadow with history features: {', '.join(names)}. "
            "Stop them, or roll out a model without history, and then turn history off."
        )
    if read_mode(cluster) is None:
        return False
    record = build_checkpoint_record(cluster.settings, MODE_CHECKPOINT_KEY, None)
    TransactionalProducer(cluster, _PRODUCER_NAME).commit_records([record])
    return True


def _plan_mode(cluster: KafkaCluster, model_schema: Schema) -> tuple[HistoryMode | None, HistoryMode]:
    """Return the stored mode and its extension for `model_schema`, and prepare the topics for the latter."""
    assert model_schema.history
    stored_mode = read_mode(cluster)
    fingerprint = create_hasher(cluster.settings, stored_mode).fingerprint
    inputs = Schema(_select_history_inputs(model_schema))
    mode = stored_mode or HistoryMode(secrets.token_hex(4), fingerprint, (model_schema.history.card,), 0, inputs)
    mode = mode.extend(model_schema)
    # A load's latest frauds are reported up to the label delay after it.
    for topic, extra_seconds in ((CHANGELOG_TOPIC, 0), (IMPORTS_TOPIC, mode.label_delay or 0)):
        ensure_history_topic(cluster, topic, mode.retention_seconds + extra_seconds, may_shorten=stored_mode is None)
    return stored_mode, mode


def _select_history_inputs(schema: Schema) -> tuple[Field, ...]:
    """Return the time field, and the amount field as an optional one."""
    amounts = [structs.replace(schema.fields[column], optional=True) for column in schema.get_columns("amount")]
    return *(schema.fields[column] for column in schema.get_columns("time")), *amounts


def _check_same_column(role: str, stored_name: str | None, model_name: str) -> None:
    if stored_name is None or normalize_name(stored_name) != normalize_name(model_name):
        raise InputError(
            f"This namespace keeps history with the {role} column {stored_name!r}, but the model has {model_name!r}. "
            f"Train with the same {format_option(role)}, or run `fraudline history off` and load the history again."
        )


def _check_worker_keys(registry: WorkerRegistry, fingerprint: str) -> None:
    if names := [worker.name for worker in registry.list_workers() if worker.hash_key != fingerprint]:
        raise ServiceError(
            f"Every worker must keep history once it is on, but these run without this {HASH_KEY_VARIABLE}: "
            f"{', '.join(names)}. Restart them with it first."
        )
