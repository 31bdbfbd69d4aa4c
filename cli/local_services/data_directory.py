"""The directory in which `fraudline services` keeps its topics and keys."""

import os
from pathlib import Path

from ...detector.errors import InputError

_ALTERNATIVES = "Choose another --dir, or use --temporary."


def ensure_data_directory(requested_directory: Path | None) -> Path:
    """Return the absolute path of `requested_directory`, or of the user's default directory if it is None.

    A missing directory is created, accessible only to its owner, because topics hold whole transactions.
    Raise `InputError` if it cannot be created or written.
    """
    directory = (requested_directory or _get_default_directory()).absolute()
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the data directory {directory}: {error.strerror}. {_ALTERNATIVES}") from None
    if not os.access(directory, os.W_OK | os.X_OK):
        raise InputError(f"The data directory {directory} is not writable. {_ALTERNATIVES}")
    return directory


def _get_default_directory() -> Path:
    data_home = Path(os.environ.get("XDG_DATA_HOME", ""))
    if not data_home.is_absolute():  # The XDG specification ignores an empty or relative value.
        try:
            data_home = Path.home() / ".local" / "share"
        except RuntimeError:
            raise InputError(f"Neither XDG_DATA_HOME nor HOME is set. {_ALTERNATIVES}") from None
    return data_home / "fraudline" / "services"
