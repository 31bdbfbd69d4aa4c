"""Fixtures for the stages' unit tests, which need no broker."""

import pytest

from fraudline.stream.worker.assignment import Assignment
from fraudline.stream.worker.backpressure import InFlightLimiter
from fraudline.stream.worker.health import WorkerHealth


@pytest.fixture
def assignment():
    assignment = Assignment()
    assignment.assign_partitions([0, 1], "generation-1")
    return assignment


@pytest.fixture
def limiter():
    return InFlightLimiter(field_count=30)


@pytest.fixture
def health(assignment):
    return WorkerHealth(assignment)
