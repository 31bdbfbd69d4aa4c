"""Reads and validates the user's file of librdkafka properties, and keeps its secrets out of messages."""

import re
from collections.abc import Mapping
from pathlib import Path

from confluent_kafka import KafkaException, Producer

from ...detector.errors import InputError

REDACTED = "[redacted]"

_NAME_PATTERN = re.compile(r"[A-Za-z0-9_.-]+")
_ADDRESS_PATTERN = re.compile(r"(\w+://)?(\[[\w:.%]+\]|[\w.-]*)(:\d{1,5})?/?")
_ADDRESS_PROPERTIES = ("bootstrap.servers", "metadata.broker.list")
_PYTHON_OBJECT_PROPERTIES = ("logger", "default.topic.config")
_SENTINEL_NAME = "fraudline.end.of.properties"

_CREDENTIAL_NAME_PATTERN = re.compile(r"password|passphrase|secret")
_PUBLIC_VALUE_PATTERN = re.compile(
    r"true|false|[\d.-]+|(sasl_)?(plaintext|ssl)|plain|gssapi|oauthbearer|scram-sha-\d+", re.IGNORECASE
)


def read_properties_file(path: Path) -> dict[str, str]:
    """Read the `name=value` lines of `path`.

    Raise `InputError` if the file is not UTF-8, or a line is invalid. The message has the line's number, and at most
    a name that librdkafka recognizes: any other text, on either side of the `=`, may be a secret.
    """
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    properties: dict[str, str] = {}
    for line_number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith(("#", "!")):
            continue
        name, separator, value = map(str.strip, line.partition("="))
        if not separator or not _NAME_PATTERN.fullmatch(name):
            raise InputError(f"{path}, line {line_number}: write each librdkafka property as name=value.")
        if problem := _find_property_problem(name, value, properties):
            raise InputError(f"{path}, line {line_number} cannot be used: {problem}")
        properties[name] = value
    return properties


def redact_secrets(text: str, properties: Mapping[str, str]) -> str:
    """Remove from `text`, a librdkafka message, each word of a value in `properties` that could be a secret."""
    words = {
        word
        for name, value in properties.items()
        if _is_possible_secret(name, value)
        for word in (value, *re.findall(r"""[^\s,;="']+""", value))
    }
    for word in sorted(filter(None, words), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", REDACTED, text)
    # librdkafka quotes the unparsed rest of `sasl.oauthbearer.config`, and truncates it at any character.
    return re.sub(r"(beginning at: ).*", rf"\1{REDACTED}", text, flags=re.DOTALL)


def _is_possible_secret(name: str, value: str) -> bool:
    if _CREDENTIAL_NAME_PATTERN.search(name):
        return True
    return name not in _ADDRESS_PROPERTIES and not _PUBLIC_VALUE_PATTERN.fullmatch(value)


def _find_property_problem(name: str, value: str, earlier_properties: Mapping[str, str]) -> str | None:
    """Return why `name` cannot be set to `value`, or None if it can. `earlier_properties` may load a plugin."""
    if name in _ADDRESS_PROPERTIES and not all(map(_ADDRESS_PATTERN.fullmatch, re.split(r"[,\s]+", value))):
        return f"{name} must be a list of host:port."
    if name in _PYTHON_OBJECT_PROPERTIES or name.endswith("_cb") or name == _SENTINEL_NAME:
        return "the property cannot be set in a file."
    try:
        # Properties are set in order, so the unknown last one fails the call before a client is created.
        Producer({**earlier_properties, name: value, _SENTINEL_NAME: ""})
    except KafkaException as exception:
        rejection: str = exception.args[0].str()
    except TypeError, ValueError:
        return "the property cannot be set in a file."
    if _SENTINEL_NAME in rejection:
        return None
    if rejection.startswith("No such configuration property"):
        return "librdkafka has no property with that name. Its names differ from those of Kafka's Java client."
    if rejection.startswith("Java "):  # constant text that names librdkafka's equivalent
        return rejection
    allowed_range = re.search(r"outside allowed range (\S+)$", rejection.strip())
    return f"librdkafka rejects the value of {name}." + (f" The range is {allowed_range[1]}." if allowed_range else "")
