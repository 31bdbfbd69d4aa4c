"""The hash key of local services. It is stored beside their data, and never in Kafka or Redis."""

import os
import secrets
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...detector.errors import InputError

HASH_KEY_FILENAME = "hash-key"


def ensure_hash_key(data_directory: Path | None) -> str:
    """Return the key in `data_directory`, creating it for its owner alone if it is absent. For None, return a new key.

    Raise `InputError` if the stored key is not letters and digits, which a shell would read as they are printed.
    """
    hash_key = secrets.token_hex(32)
    if data_directory is None:
        return hash_key
    path = data_directory / HASH_KEY_FILENAME
    with suppress(FileExistsError), open(path, "x", opener=partial(os.open, mode=0o600)) as file:
        print(hash_key, file=file)
    if not (stored_key := path.read_bytes().strip()).isalnum():
        raise InputError(
            f"{path} must have one hash key of letters and digits. Restore it. To replace a lost key, delete the "
            "file, run `fraudline history off`, and load the history again."
        )
    return stored_key.decode()
