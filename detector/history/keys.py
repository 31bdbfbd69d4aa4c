"""Converts cards and entities to the 64-bit keys under which history is stored."""

import hashlib
import re
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..arrays import Integers
from ..history_spec import KeyHashes
from ..schema import normalize_category, normalize_name

MISSING_KEY = 0
NO_FINGERPRINT = 0

_MISSING_WORDS = frozenset(("null", "none", "nan", "na", "n/a", "#n/a", "<na>", "\\n"))
_GROUPED_CARD_NUMBER = re.compile(r"(?:[0-9][ .-]?){12,18}[0-9]")
# A shortcut for usual values that `_normalize_key` leaves unchanged: integers, and tokens of six or more characters.
_NORMALIZED_PATTERN = r"[A-Za-z_][A-Za-z0-9_-]{5,}+|[1-9][0-9]*+(?![\w-])|(?=.{6})[0-9-]++[A-Za-z_][A-Za-z0-9_-]*+"
_is_normalized = re.compile(_NORMALIZED_PATTERN).fullmatch
_has_only_normalized_lines = re.compile(rf"(?:(?:{_NORMALIZED_PATTERN})\n)*+").fullmatch
_MISSING_DIGEST = bytes(8)


class KeyHasher:
    """Hashes with keyed BLAKE2b under `secret`. Keys that are never stored need no secret."""

    def __init__(self, secret: str = "") -> None:
        key = hashlib.blake2b(secret.encode()).digest()  # BLAKE2b limits a key to 64 bytes
        self._copy_state = hashlib.blake2b(key=key, digest_size=8).copy
        self.fingerprint = hashlib.blake2b(key=key, digest_size=8, person=b"fingerprint").hexdigest()

    def hash_values(self, values: Iterable[str | None]) -> Integers:
        """Return the key of each of `values`, which is `MISSING_KEY` for None and for a word that means missing."""
        digests, copy_state = [], self._copy_state
        for encoded in _encode_keys([value or "" for value in values]):
            if encoded:
                state = copy_state()
                state.update(encoded)
                digests.append(state.digest())
            else:
                digests.append(_MISSING_DIGEST)
        return np.frombuffer(bytearray().join(digests), "<i8")


def _encode_keys(values: list[str]) -> list[bytes]:
    """Normalize and encode `values`. Usually one match shows that none needs normalizing."""
    lines = "\n".join(values) + "\n"
    if lines.count("\n") == len(values) and _has_only_normalized_lines(lines):
        return lines.encode().splitlines()
    return [
        (value if _is_normalized(value) else _normalize_key(value)).encode(errors="surrogatepass") for value in values
    ]


def _normalize_key(value: str) -> str:
    """Return the text by which `value` is compared, which is empty if it is missing.

    `042`, `42` and `42.0` are equal, as are the groupings of a card number.
    """
    text = normalize_category(value)
    if text.lower() in _MISSING_WORDS:
        return ""
    if _GROUPED_CARD_NUMBER.fullmatch(text):
        text = "".join(filter(str.isdigit, text))
    return (text.lstrip("0") or "0") if text.isdigit() else text


def to_key_text(json_value: object) -> str | None:
    """Return the text of a decoded `json_value`, or None for null, an array or an object."""
    return str(json_value) if isinstance(json_value, str | int) else None


def build_key_hashes(fingerprint: str, names: Sequence[str], keys: Sequence[int]) -> KeyHashes:
    """Return `keys`, of the columns `names`, as alerts and labels have them. Missing keys are omitted."""
    values = {name: key.to_bytes(8, "little", signed=True).hex() for name, key in zip(names, keys, strict=True) if key}
    return KeyHashes(fingerprint, values)


def parse_key(text: str) -> int:
    """Return the key that is `text` in `KeyHashes`. Raise `ValueError` unless it has 16 hexadecimal digits."""
    return int(np.frombuffer(bytes.fromhex(text), "<i8").item())


def find_key_column(names: Sequence[str], name: str) -> int | None:
    """Return the index in `names` of `name` or of an equivalent name."""
    if name in names:
        return names.index(name)
    return next((index for index, other in enumerate(names) if normalize_name(other) == normalize_name(name)), None)


def compute_fingerprints(ids: Iterable[str | None]) -> NDArray[np.int32]:
    """Return a checksum of each of `ids`, or `NO_FINGERPRINT` for None.

    32 bits suffice, because it is compared only between events with the same card, time and amount.
    """
    checksums = [NO_FINGERPRINT if text is None else zlib.crc32(text.encode()) or 1 for text in ids]
    return np.array(checksums, np.uint32).view(np.int32)
