"""Fixtures shared by all tests: the command line, the datasets and the models trained on them."""

import fcntl
import os
import signal
import subprocess
from pathlib import Path

import hypothesis
import pytest

from tests.support.processes import FRAUDLINE, get_clean_environment

TESTS_DIRECTORY = Path(__file__).parent
DATA_DIRECTORY = Path(os.environ.get("FRAUDLINE_TEST_DATA", TESTS_DIRECTORY.parents[1] / "shared" / "data"))
SLOW_TEST_PATHS = [TESTS_DIRECTORY / name for name in ("faults", "test_docs.py", "stream", "cli")]  # slowest first

pytest_plugins = ["tests.support.services", "tests.support.browser", "tests.support.live"]

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# A background job ignores SIGINT, and the commands that tests interrupt would inherit that disposition.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Test brokers and commands are short-lived, so JIT compilation and thread pools cost more than they save.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    """Schedule the slow tests first. They mostly wait on services, so the fast tests can run alongside them."""

    def get_rank(item):
        ranks = (rank for rank, path in enumerate(SLOW_TEST_PATHS) if item.path.is_relative_to(path))
        return next(ranks, len(SLOW_TEST_PATHS))

    items.sort(key=get_rank)


def skip_unavailable(requirement):
    """Skip the current test because `requirement` is unavailable. In CI, fail it instead."""
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {requirement}")
    pytest.skip(f"needs {requirement}")


def _get_data_path(file_name):
    path = DATA_DIRECTORY / file_name
    if not path.is_file():
        skip_unavailable(f"the real data in {file_name} (set FRAUDLINE_TEST_DATA to its directory)")
    return path


@pytest.fixture(scope="session")
def ccfd():
    """The path of the real CCFD dataset."""
    return _get_data_path("creditcard.csv.gz")


@pytest.fixture(scope="session")
def home_credit():
    """The path of a 5,000-row sample of the real Home Credit dataset."""
    return _get_data_path("home-credit-5000.tsv")


@pytest.fixture(scope="session")
def handbook():
    """The path of the Fraud Detection Handbook's simulated transactions."""
    return _get_data_path("handbook.parquet")


@pytest.fixture(scope="session")
def handbook_card_features():
    """The path of the Handbook's own card features, for one week of its transactions."""
    return _get_data_path("handbook-card-features.parquet")


@pytest.fixture(scope="session")
def cli():
    """A function that runs `fraudline` and asserts success, or with `fails=True` a failure without a traceback."""

    def run_command(*arguments, fails=False, env=None, **options):
        command, environment = [FRAUDLINE, *map(str, arguments)], get_clean_environment() | (env or {})
        result = subprocess.run(command, capture_output=True, text=True, env=environment, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode != 0) == fails, result.stdout[-2000:] + result.stderr
        return result

    return run_command


@pytest.fixture(scope="session")
def build_once(cli, tmp_path_factory):
    """A function that runs a command once per `name` across all xdist processes, and returns its `--out` path."""
    base_directory = tmp_path_factory.getbasetemp()
    cache_directory = (base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory) / "artifacts"
    cache_directory.mkdir(exist_ok=True)

    def build_artifact(name, *command):
        path = cache_directory / name
        with (cache_directory / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                cli(*command, "--out", path)
        return path

    return build_artifact


@pytest.fixture(scope="session")
def ccfd_model(build_once, ccfd):
    """The default model, trained on day 1 of CCFD."""
    return build_once("ccfd-model", "train", ccfd, "--day", 1)


@pytest.fixture(scope="session")
def synthetic_csv(build_once):
    """Two days of synthetic rows with CCFD's columns."""
    return build_once("synthetic.csv", "data", "generate", "--rows", 20_000)


@pytest.fixture(scope="session")
def synthetic_model(build_once, synthetic_csv):
    """The default model, trained on day 1 of the synthetic rows."""
    return build_once("model", "train", synthetic_csv, "--day", 1)


@pytest.fixture(scope="session")
def other_model(build_once, synthetic_csv):
    """A second model of the synthetic rows, with a different threshold."""
    return build_once("other-model", "train", synthetic_csv, "--day", 1, "--seed", 1, "--objective", "g-mean")


@pytest.fixture(scope="session")
def cards_csv(build_once):
    """60 days of synthetic card traffic."""
    return build_once("cards.csv", "data", "generate", "--cards", "--rows", 15_000)


@pytest.fixture(scope="session")
def cards_model(build_once, cards_csv):
    """A model with history features, trained on days up to 40 of the synthetic card traffic."""
    history_options = ("--card", "card", "--entity", "merchant", "--windows", "1h,1d,7d", "--label-delay", "2d")
    return build_once("cards-model", "train", cards_csv, "--day", "1-40", *history_options)


@pytest.fixture(scope="session")
def stateless_cards_model(build_once, cards_csv):
    """A model of the synthetic card traffic without history features."""
    return build_once("stateless-cards-model", "train", cards_csv, "--day", "1-40")
