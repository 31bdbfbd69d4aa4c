"""Digests that stand for sensitive category keys in a model."""

import base64
import hashlib

_DIGEST_PREFIX = "blake2b:"
_DIGEST_BYTES = 10


def hash_category(field_name: str, key: str) -> str:
    """Return the digest of the category `key`, in any letter case, salted with `field_name`.

    There is no secret, so anyone with the model can test a guess. This is part of the stored model format.
    """
    message = f"{field_name}\0{key.casefold()}".encode(errors="surrogatepass")
    return _DIGEST_PREFIX + base64.b32encode(hashlib.blake2b(message, digest_size=_DIGEST_BYTES).digest()).decode()


def is_digest(category: str) -> bool:
    """Return whether `category` is a result of `hash_category`."""
    return category.startswith(_DIGEST_PREFIX)
