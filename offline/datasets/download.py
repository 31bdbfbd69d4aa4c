"""Download of CCFD, the card transaction dataset published by Worldline and the Université Libre de Bruxelles."""

import hashlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.request import urlopen

from ...detector.errors import ServiceError
from ..formatting import escape_unprintable
from ..io.writers import open_atomic_output

CCFD_URL = "https://storage.googleapis.com/download.tensorflow.org/data/creditcard.csv"
CCFD_SHA256 = "76274b691b16a6c49d3f159c883398e03ccd6d1ee12d9d8ee38f4b4b98551a89"
CCFD_BYTES = 150_828_752

_CONNECT_TIMEOUT_SECONDS = 5
_READ_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 2**20
_DOWNLOAD_ERRORS = (OSError, HTTPException, ValueError)
_ALTERNATIVES_HINT = (
    "Download it from Kaggle (mlg-ulb/creditcardfraud), or create synthetic rows with `fraudline data generate`."
)


def get_ccfd_cache_path() -> Path:
    """Return the default path of CCFD in the user's cache directory."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fraudline" / "creditcard.csv"


def is_ccfd(path: Path) -> bool:
    """Test whether the file at `path` has the size and the SHA-256 digest of CCFD."""
    if not path.is_file() or path.stat().st_size != CCFD_BYTES:
        return False
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == CCFD_SHA256


def fetch_ccfd(
    path: Path | None = None, url: str | None = None, on_progress: Callable[[int], None] | None = None
) -> Path:
    """Download CCFD from `url` to `path`, unless `path` is already a verified copy, and return the path.

    `path` defaults to the cache, and `url` to `FRAUDLINE_DATA_URL` or `CCFD_URL`. `on_progress` receives the number of
    bytes downloaded so far. Raise `ServiceError`, leaving `path` unchanged, if the download or its verification fails.
    """
    path = path or get_ccfd_cache_path()
    url = url or os.environ.get("FRAUDLINE_DATA_URL") or CCFD_URL
    if is_ccfd(path):
        return path
    display_url = escape_unprintable(url)
    digest, downloaded_bytes = hashlib.sha256(), 0
    with open_atomic_output(path) as stream:
        try:
            with _open_url(url) as response:
                while downloaded_bytes <= CCFD_BYTES and (chunk := response.read(_CHUNK_BYTES)):
                    digest.update(chunk)
                    downloaded_bytes += stream.write(chunk)
                    if on_progress:
                        on_progress(downloaded_bytes)
        except _DOWNLOAD_ERRORS as error:
            cause = escape_unprintable(str(getattr(error, "reason", error)))
            raise ServiceError(f"Cannot download CCFD from {display_url}: {cause}. {_ALTERNATIVES_HINT}") from None
        if digest.hexdigest() != CCFD_SHA256:
            raise ServiceError(
                f"The file at {display_url} is not CCFD: its SHA-256 differs, so the download was discarded. "
                f"{_ALTERNATIVES_HINT}"
            )
    return path


def _open_url(url: str) -> HTTPResponse:
    """Open `url`, or raise `TimeoutError` after `_CONNECT_TIMEOUT_SECONDS`.

    The request runs in a thread, because a socket timeout excludes the DNS lookup and restarts for each of the host's
    addresses.
    """
    response_future: Future[HTTPResponse] = Future()

    def send_request() -> None:
        try:
            response_future.set_result(urlopen(url, timeout=_READ_TIMEOUT_SECONDS))
        except _DOWNLOAD_ERRORS as error:
            response_future.set_exception(error)

    threading.Thread(target=send_request, daemon=True).start()
    try:
        return response_future.result(_CONNECT_TIMEOUT_SECONDS)
    except TimeoutError:
        raise TimeoutError(f"no response within {_CONNECT_TIMEOUT_SECONDS} s") from None
