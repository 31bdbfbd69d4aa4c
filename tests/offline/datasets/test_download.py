"""Download of CCFD from a local HTTP server."""

import hashlib
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fraudline.detector.errors import ServiceError
from fraudline.offline.datasets import download

CONTENT = b"Time,Amount,Class\n0,1.5,0\n"


@pytest.fixture
def base_url(tmp_path, monkeypatch):
    """The URL of a directory in which `valid.csv` has the patched digest of CCFD, and `corrupt.csv` does not."""
    (directory := tmp_path / "served").mkdir()
    (directory / "valid.csv").write_bytes(CONTENT)
    (directory / "corrupt.csv").write_bytes(CONTENT.replace(b"1.5", b"9.5"))
    monkeypatch.setattr(download, "CCFD_SHA256", hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setattr(download, "CCFD_BYTES", len(CONTENT))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_download_is_verified_and_cached(base_url, monkeypatch):
    monkeypatch.setenv("FRAUDLINE_DATA_URL", f"{base_url}/valid.csv")
    path = download.fetch_ccfd()
    assert path.read_bytes() == CONTENT
    assert download.fetch_ccfd(url=f"{base_url}/absent.csv") == path


def test_corrupt_cached_file_is_downloaded_again(base_url):
    path = download.fetch_ccfd(url=f"{base_url}/valid.csv")
    path.write_bytes(CONTENT.upper())
    assert download.fetch_ccfd(url=f"{base_url}/valid.csv").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("filename", "expected_fragment"), [("corrupt.csv", "SHA-256 differs"), ("absent.csv", "Cannot download")]
)
def test_failed_download_leaves_no_file(filename, expected_fragment, base_url):
    with pytest.raises(ServiceError, match=expected_fragment):
        download.fetch_ccfd(url=f"{base_url}/{filename}")
    assert not list(download.get_ccfd_cache_path().parent.iterdir())


def test_unresponsive_server_causes_a_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "_CONNECT_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(ServiceError, match="no response within"):
        download.fetch_ccfd(tmp_path / "ccfd.csv", f"http://127.0.0.1:{listener.getsockname()[1]}/")


def test_fetch_command_suggests_synthetic_data_and_does_not_overwrite_other_files(base_url, cli, tmp_path):
    output_path = tmp_path / "output.csv"
    result = cli("data", "fetch", "--url", f"{base_url}/corrupt.csv", "--out", output_path, fails=True)
    assert "data generate" in result.stderr
    output_path.write_text("original")
    result = cli("data", "fetch", "--url", f"{base_url}/valid.csv", "--out", output_path, fails=True)
    assert "is not CCFD" in result.stderr
    assert output_path.read_text() == "original"
