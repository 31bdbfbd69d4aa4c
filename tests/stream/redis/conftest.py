"""A Redis server that a test may reconfigure."""

import pytest

from fraudline.cli.local_services.redis import LocalRedis
from tests.support.live import LiveNamespace
from tests.support.services import create_settings, run_server


@pytest.fixture
def isolated_live(kafka, cli, tmp_path):
    """A namespace on the session's Kafka and on a Redis server that no other test uses."""
    with run_server(LocalRedis()) as server, LiveNamespace(create_settings(kafka, server), cli, tmp_path) as live:
        yield live
