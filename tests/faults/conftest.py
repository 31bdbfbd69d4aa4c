"""Fixtures for the fault tests: a harness on the shared servers, or on dedicated ones that a test may stop."""

import pytest

from fraudline.cli.local_services.kafka import LocalKafka
from fraudline.cli.local_services.redis import LocalRedis
from tests.faults.harness import FaultHarness
from tests.faults.workload import Workload
from tests.support.services import create_settings, run_server


@pytest.fixture(scope="session")
def workload(synthetic_csv, synthetic_model, tmp_path_factory):
    return Workload(synthetic_csv, synthetic_model, tmp_path_factory.mktemp("workload"))


@pytest.fixture
def harness(settings, workload, tmp_path):
    with FaultHarness(settings, workload, tmp_path) as harness:
        yield harness


@pytest.fixture
def dedicated_kafka():
    with run_server(LocalKafka()) as server:
        yield server


@pytest.fixture
def dedicated_redis():
    with run_server(LocalRedis()) as server:
        yield server


@pytest.fixture
def dedicated_harness(dedicated_kafka, dedicated_redis, workload, tmp_path):
    with FaultHarness(create_settings(dedicated_kafka, dedicated_redis), workload, tmp_path) as harness:
        yield harness
