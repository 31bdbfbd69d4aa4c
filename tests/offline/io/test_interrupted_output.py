"""A termination signal or a failed write leaves the previous output in place, and no temporary file."""

import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from fraudline.detector.model.storage import load_model, save_model
from fraudline.offline.datasets.download import fetch_ccfd
from fraudline.offline.datasets.synthetic import write_synthetic_transactions
from fraudline.offline.io.writers import open_atomic_output
from tests.support.tables import get_error_message

MODEL_DIRECTORY = Path(__file__).parents[2] / "contracts/format-1/model"

WRITE_FILE_SCRIPT = """
import signal, sys
from fraudline.offline.io.writers import open_atomic_output
signal.signal(int(sys.argv[2]), signal.SIG_DFL)
with open_atomic_output(sys.argv[1]) as stream:
    stream.write(b"partial")
    signal.raise_signal(int(sys.argv[2]))
"""

# The signal arrives when the previous model has been moved away and the new one is not yet in place.
SAVE_MODEL_SCRIPT = """
import os, signal, sys
from fraudline.detector.model.storage import load_model, save_model
rename = os.rename
def rename_and_terminate(source, destination):
    os.rename = rename
    rename(source, destination)
    signal.raise_signal(signal.SIGTERM)
os.rename = rename_and_terminate
save_model(load_model(sys.argv[1]), sys.argv[1])
"""


def list_filenames(directory):
    return [path.name for path in directory.iterdir()]


def run_script(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *map(str, arguments)], timeout=60).returncode


@contextmanager
def limit_file_size(max_bytes):
    """Make a write beyond `max_bytes` fail, as on a full disk."""
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_termination_signal_removes_the_temporary_file(signal_number, tmp_path):
    (path := tmp_path / "out.csv").write_text("original")
    assert run_script(WRITE_FILE_SCRIPT, path, int(signal_number)) == -signal_number
    assert (list_filenames(tmp_path), path.read_text()) == (["out.csv"], "original")


def test_sigterm_restores_the_previous_model(tmp_path):
    shutil.copytree(MODEL_DIRECTORY, tmp_path / "model")
    assert run_script(SAVE_MODEL_SCRIPT, tmp_path / "model") == -signal.SIGTERM
    assert (list_filenames(tmp_path), load_model(tmp_path / "model").id) == (["model"], load_model(MODEL_DIRECTORY).id)


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler])
def test_signal_handler_is_unchanged_after_a_write(handler, tmp_path):
    previous_handler = signal.signal(signal.SIGTERM, handler)
    with open_atomic_output(tmp_path / "out.csv"):
        pass
    assert signal.signal(signal.SIGTERM, previous_handler) == handler


@pytest.mark.parametrize("row_count", [10, 3000])
@pytest.mark.parametrize("filename", ["out.csv", "out.jsonl.gz", "out.parquet"])
def test_failed_table_write_names_the_path(filename, row_count, tmp_path):
    with limit_file_size(100):
        message = get_error_message(write_synthetic_transactions, tmp_path / filename, row_count, 0, False)
    assert f"Cannot write {tmp_path / filename}: File too large" in message
    assert list_filenames(tmp_path) == []


def test_failed_download_write_names_the_path(tmp_path):
    (source_path := tmp_path / "source").write_bytes(bytes(2**20))
    with limit_file_size(100):
        message = get_error_message(fetch_ccfd, tmp_path / "out.csv", source_path.as_uri())
    assert f"Cannot write {tmp_path / 'out.csv'}: File too large" in message


def test_failed_model_write_names_the_directory(tmp_path):
    model = load_model(MODEL_DIRECTORY)
    with limit_file_size(100), pytest.raises(OSError, match="File too large") as error_info:
        save_model(model, tmp_path / "model")
    assert error_info.value.filename == str(tmp_path / "model")
    assert list_filenames(tmp_path) == []
