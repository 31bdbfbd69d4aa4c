"""Fixtures for a real Kafka and a real Redis. Tests share one of each, isolated by namespace."""

import uuid
from contextlib import ExitStack, contextmanager

import pytest

from fraudline.cli.local_services.kafka import LocalKafka
from fraudline.cli.local_services.redis import LocalRedis
from fraudline.cli.local_services.server import NotInstalledError
from fraudline.stream.settings import Settings
from tests.conftest import skip_unavailable


@contextmanager
def run_server(server):
    """Run `server` for the duration of the context. Skip the test if its program is not installed."""
    with ExitStack() as stack:
        try:
            stack.enter_context(server)
        except NotInstalledError as error:
            skip_unavailable(f"real {server.name}. {error}")
        yield server


def create_settings(kafka, redis_server):
    """Return settings for a new namespace on the servers `kafka` and `redis_server`."""
    return Settings(
        kafka=kafka.address, redis=redis_server.url, namespace=f"test-{uuid.uuid4().hex[:8]}", hash_key="test key"
    )


@pytest.fixture(scope="session")
def kafka():
    """The shared Kafka broker."""
    with run_server(LocalKafka()) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    """The shared Redis server."""
    with run_server(LocalRedis()) as server:
        yield server


@pytest.fixture
def settings(kafka, redis_server):
    """Settings for a new namespace on the shared servers."""
    return create_settings(kafka, redis_server)


@pytest.fixture
def service_env(settings):
    """The `settings` fixture as environment variables."""
    return {
        "FRAUDLINE_KAFKA": settings.kafka,
        "FRAUDLINE_REDIS": settings.redis,
        "FRAUDLINE_NAMESPACE": settings.namespace,
    }
