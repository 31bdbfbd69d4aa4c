"""Creates Kafka clients, and replaces long-lived ones after they fail."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, ClusterMetadata  # type: ignore[attr-defined]

from ...detector.errors import InputError, ServiceError, format_option
from ..settings import Settings
from .diagnosis import Diagnosis, ErrorDiagnoser
from .inspection import ClusterInspector
from .properties import NO_PROPERTIES, Properties, merge_properties
from .properties_file import read_properties_file, redact_secrets

REQUEST_TIMEOUT_SECONDS = 5.0
NULL_LOGGER = logging.Logger("librdkafka", logging.CRITICAL + 1)


class KafkaUnavailableError(ServiceError):
    """A Kafka request failed, and a retry may succeed.

    `is_broker_down` means that the message names a dead, frozen or unreachable broker as the cause.
    """

    def __init__(self, *args: object, is_broker_down: bool = False) -> None:
        super().__init__(*args)
        self.is_broker_down = is_broker_down


class TopicDeletedError(KafkaUnavailableError):
    """A Kafka request failed, and `topics`, which are full names and existed earlier, no longer exist."""

    def __init__(self, message: str, topics: Sequence[str]) -> None:
        super().__init__(message)
        self.topics = topics


class KafkaCluster:
    """The client factory for the cluster in `settings`.

    If `settings.kafka` is the default, `bootstrap.servers` in the user's properties file replaces it. In the factory
    methods, that file overrides the `tuning` properties but not the `required` ones.
    """

    def __init__(self, settings: Settings) -> None:
        self._user_properties = read_properties_file(settings.kafka_config) if settings.kafka_config else {}
        if settings.kafka == Settings.kafka:
            settings = replace(settings, kafka=self._user_properties.get("bootstrap.servers", settings.kafka))
        self.settings = settings
        self._inspector = ClusterInspector(settings.kafka, self._user_properties)
        self._diagnoser = ErrorDiagnoser(settings, self._user_properties, self._inspector.inspect_cluster)
        self.admin = ReconnectingClient(self, lambda: self._create_client(AdminClient, {}, {}))

    def create_consumer(self, group_id: str, required: Properties, tuning: Properties = NO_PROPERTIES) -> Consumer:
        """Create a consumer for `group_id`, without auto-commit, from the `required` and `tuning` properties."""
        return self._create_client(Consumer, {"group.id": group_id, "enable.auto.commit": False, **required}, tuning)

    def create_producer(self, required: Properties, tuning: Properties = NO_PROPERTIES) -> Producer:
        """Create a producer from the `required` and `tuning` properties."""
        # The Java client hashes keys with murmur2, so an id maps to the same partition from either client.
        tuning = {"partitioner": "murmur2_random", **tuning}
        if "log_level" not in self._user_properties and "debug" not in self._user_properties:
            # Even at log level 0, a fenced producer logs FATAL, although the caller recovers from that.
            tuning["logger"] = NULL_LOGGER
        return self._create_client(Producer, required, tuning)

    def fetch_metadata(self, topic: str | None) -> ClusterMetadata:
        """Fetch the metadata of the running brokers and of `topic`, which is a full name, or None for all topics."""
        with self.admin() as admin:
            metadata: ClusterMetadata = admin.list_topics(topic, timeout=REQUEST_TIMEOUT_SECONDS)
        self._diagnoser.record_response()
        self._inspector.record_metadata(metadata, topic)
        return metadata

    @cached_property
    def cluster_id(self) -> str:
        """The id that the brokers report. The first access makes one request."""
        return str(self.fetch_metadata(self.settings.get_topic_name("transactions")).cluster_id)

    @contextlib.contextmanager
    def convert_errors(self) -> Iterator[None]:
        """Re-raise a `KafkaException` from the `with` block as the result of `convert_error`."""
        try:
            yield
        except KafkaException as exception:
            raise self.convert_error(exception.args[0]) from None

    def convert_error(self, error: KafkaError) -> ServiceError:
        """Return a `KafkaUnavailableError` if `error` is retriable, and otherwise a plain `ServiceError`.

        Finding the cause can take a few seconds while a broker is unresponsive.
        """
        if (admin := self.admin.client) is not None:
            admin.poll(0)  # delivers its pending connection errors to the diagnoser
        return _build_exception(self._diagnoser.diagnose_error(error))

    def build_timeout_error(self, symptom: str) -> ServiceError:
        """Return the error for a timeout that the caller detected, with the cause if one is found.

        `symptom` is a sentence that describes the timeout.
        """
        return _build_exception(self._diagnoser.diagnose_timeout(symptom))

    def _create_client[Client](self, client_type: type[Client], required: Properties, tuning: Properties) -> Client:
        connection = {"bootstrap.servers": self.settings.kafka, "error_cb": self._diagnoser.record_connection_error}
        properties = merge_properties(tuning, self._user_properties, connection, required)
        try:
            return client_type(properties)  # type: ignore[call-arg]
        except KafkaException as exception:
            reason = redact_secrets(exception.args[0].str(), self._user_properties)
        # Raised outside the handler, so that the unredacted exception is not its context.
        raise InputError(f"The Kafka properties cannot be used: {reason}. Check {format_option('kafka_config')}.")


def _build_exception(diagnosis: Diagnosis) -> ServiceError:
    if diagnosis.deleted_topics:
        return TopicDeletedError(diagnosis.message, diagnosis.deleted_topics)
    if diagnosis.is_retriable:
        return KafkaUnavailableError(diagnosis.message, is_broker_down=diagnosis.is_broker_down)
    return ServiceError(diagnosis.message)


class ReconnectingClient[Client]:
    """A long-lived client of `cluster`, which `create_client` creates on first use and again after a failure.

    A recovering broker can respond with an empty broker list, after which librdkafka never reconnects to any broker.
    """

    def __init__(self, cluster: KafkaCluster, create_client: Callable[[], Client]) -> None:
        self._convert_errors = cluster.convert_errors
        self._create_client = create_client
        self.client: Client | None = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[Client]:
        """Yield the client and convert its errors. A `KafkaUnavailableError` discards the client."""
        if (client := self.client) is None:
            client = self.client = self._create_client()
        try:
            with self._convert_errors():
                yield client
        except KafkaUnavailableError:
            self.client = None
            raise

    def close(self: ReconnectingClient[Consumer]) -> None:
        """Close the consumer, if one exists."""
        if (client := self.client) is not None:
            self.client = None
            client.close()
