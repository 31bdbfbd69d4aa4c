import fcntl
import json
import os

import pytest

from tests.contracts.offline_scenario import run_offline_scenario
from tests.contracts.stream_scenario import run_stream_scenario
from tests.support.live import LiveNamespace
from tests.support.services import create_settings


def run_once(tmp_path_factory, name, run_scenario):
    """Return the result of `run_scenario(directory)`, which only the first pytest process to ask for `name` calls."""
    base = tmp_path_factory.getbasetemp()
    path = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"{name}.json"
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            path.write_text(json.dumps(run_scenario(tmp_path_factory.mktemp(name))))
    return json.loads(path.read_text())


@pytest.fixture(scope="session")
def stream_outputs(kafka, redis_server, cli, tmp_path_factory):
    def run_scenario(directory):
        with LiveNamespace(create_settings(kafka, redis_server), cli, directory) as live:
            return run_stream_scenario(live, directory)

    return run_once(tmp_path_factory, "stream-scenario", run_scenario)


@pytest.fixture(scope="session")
def offline_outputs(cli, tmp_path_factory):
    return run_once(tmp_path_factory, "offline-scenario", lambda directory: run_offline_scenario(cli, directory))
