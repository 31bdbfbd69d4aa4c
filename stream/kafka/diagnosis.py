"""Classifies librdkafka errors as retriable or permanent, with a message that names the cause and the fix."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from confluent_kafka import KafkaError

from ...detector.errors import format_option
from ..settings import Settings
from . import error_codes
from .cluster_faults import describe_broker_faults, describe_deleted_topics
from .inspection import ClusterState
from .properties_file import redact_secrets

MIN_RECURRENCE_SECONDS = 10  # an error in `PERMANENT_IF_RECURRING_CODES` is permanent once it has recurred this long
MIN_RECURRENCE_COUNT = 4
MAX_RECURRENCE_INTERVAL_SECONDS = 30

_HANDSHAKE_ERROR_CODES = {KafkaError._AUTHENTICATION, KafkaError._SSL}


class Diagnosis(NamedTuple):
    """The message for a failed request, whether a retry may succeed, and the cause that the message names."""

    message: str
    is_retriable: bool
    deleted_topics: Sequence[str] = ()
    is_broker_down: bool = False


class _Recurrence(NamedTuple):
    first_at: float
    last_at: float
    error_count: int


class ErrorDiagnoser:
    """Explains the failed requests to the cluster in `settings`, without the secrets in `user_properties`.

    `inspect_cluster` returns the current state of the cluster, and `clock` returns monotonic seconds.

    Each client references this object through its `error_cb`. It must reference no client, or the cycle would keep
    that client alive.
    """

    def __init__(
        self,
        settings: Settings,
        user_properties: Mapping[str, str],
        inspect_cluster: Callable[[], ClusterState],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings = settings
        self._user_properties = user_properties
        self._inspect_cluster = inspect_cluster
        self._clock = clock
        self._subject = f"Kafka at {settings.kafka}"
        self._has_broker_responded = False
        self._handshake_error: KafkaError | None = None
        self._recurrences: dict[int, _Recurrence] = {}

    def record_connection_error(self, error: KafkaError) -> None:
        """Keep `error`, which a client passed to its `error_cb`, if it is a rejected TLS or SASL handshake."""
        if error.code() in _HANDSHAKE_ERROR_CODES and "transport" not in error.str():
            self._handshake_error = error

    def record_response(self) -> None:
        """Record that a broker has responded, which makes earlier connection errors obsolete."""
        self._has_broker_responded = True
        self._handshake_error = None

    def diagnose_error(self, error: KafkaError) -> Diagnosis:
        """Return the diagnosis of a request that failed with `error`."""
        code, detail = error_codes.get_cause_code(error), self._format_error(error)
        if code in error_codes.PERMANENT_CODES:
            is_retriable = code in error_codes.PERMANENT_IF_RECURRING_CODES and not self._record_recurrence(code)
            return Diagnosis(self._describe_permanent_error(code, detail), is_retriable)
        symptom = f"{self._subject} did not complete a request: {detail}."
        if code in error_codes.REBALANCE_CODES:
            return Diagnosis(symptom, is_retriable=True)
        if diagnosis := self._find_cause():
            return diagnosis
        if code == KafkaError._TRANSPORT and not self._has_broker_responded:
            symptom = (
                f"{self._subject} accepts the connection but does not answer. If it requires TLS or SASL, "
                f"set those properties with {format_option('kafka_config')}; otherwise check the port."
            )
        return Diagnosis(symptom, is_retriable=True)

    def diagnose_timeout(self, symptom: str) -> Diagnosis:
        """Return the diagnosis of a timeout that has no `KafkaError`, and that the sentence `symptom` describes."""
        if cause := self._find_cause():
            return cause._replace(message=f"{symptom} {cause.message}")
        return Diagnosis(symptom, is_retriable=True)

    def _find_cause(self) -> Diagnosis | None:
        state = self._inspect_cluster()
        faults = describe_broker_faults(self._settings, state)
        if state.deleted_topics:
            message = " ".join(filter(None, (describe_deleted_topics(self._settings, state), faults)))
            return Diagnosis(message, is_retriable=True, deleted_topics=state.deleted_topics)
        # A restarting broker also aborts handshakes, so the error is permanent only if no broker has ever responded.
        may_be_restarting = faults is not None and self._has_broker_responded
        if (error := self._handshake_error) and state.responsive_addresses and not may_be_restarting:
            return Diagnosis(
                f"{self._subject} refused the connection: {self._format_error(error)}. "
                f"Check {format_option('kafka_config')}.",
                is_retriable=self._has_broker_responded,
            )
        return Diagnosis(faults, is_retriable=True, is_broker_down=True) if faults else None

    def _record_recurrence(self, code: int) -> bool:
        """Record an error with `code`, and return whether it has recurred for long enough to be permanent."""
        now, previous = self._clock(), self._recurrences.get(code)
        if previous is None or now - previous.last_at > MAX_RECURRENCE_INTERVAL_SECONDS:
            previous = _Recurrence(now, now, 0)
        current = self._recurrences[code] = _Recurrence(previous.first_at, now, previous.error_count + 1)
        return current.error_count >= MIN_RECURRENCE_COUNT and now - current.first_at >= MIN_RECURRENCE_SECONDS

    def _describe_permanent_error(self, code: int, detail: str) -> str:
        settings = self._settings
        if code in error_codes.AUTHORIZATION_CODES:
            return (
                f"{self._subject} denied access: {detail}. "
                f"Grant the topics, groups and transactional ids that begin with {settings.namespace}."
            )
        if code in error_codes.VERSION_CODES:
            return f"{self._subject} does not support a request: {detail}. {error_codes.VERSION_ADVICE}"
        if code in error_codes.UNDECODABLE_BATCH_CODES:
            return (
                f"{self._subject} sent a record batch that cannot be decoded: {detail}. "
                "Check its producer's compression.type, then skip the batch with `kafka-delete-records`."
            )
        if code in error_codes.GROUP_CONFLICT_CODES:
            advice = f"Only workers may join the group {settings.group_id}, and no two may share a group.instance.id."
        elif code in error_codes.CLIENT_CONFIG_CODES:
            advice = f"Check {format_option('kafka')}, {format_option('kafka_config')} and the topics' names."
        else:
            advice = "Check the broker's and the topics' limits."
        return f"{self._subject} rejected a request: {detail}. {advice}"

    def _format_error(self, error: KafkaError) -> str:
        return redact_secrets(error.str(), self._user_properties).rstrip(". \n")
