"""The syntax of a payload path. The CLI imports this module at startup, so it imports no large library."""

import json

from ..errors import InputError, format_option

PAYLOAD_PATH_VARIABLE = "FRAUDLINE_PAYLOAD_PATH"
ROOT_PATH = "."  # the record itself, for a change stream that a connector has flattened


def parse_payload_path(payload_path: str) -> list[str]:
    """Return the keys of the dotted `payload_path`. Raise `InputError` if one is empty or has outer spaces."""
    keys = [] if payload_path == ROOT_PATH else payload_path.split(".")
    if not all(key and key == key.strip() for key in keys):
        raise InputError(
            f"{PAYLOAD_PATH_VARIABLE} or {format_option('payload_path')} is {payload_path!r}, which is not a dotted "
            "path. Give keys separated by dots, such as after or payload.after."
        )
    return keys


def wrap_payloads(payloads: list[bytes], payload_path: str) -> list[bytes]:
    """Return each of the JSON `payloads` in a minimal envelope that has it at `payload_path`."""
    keys = parse_payload_path(payload_path)
    prefix, suffix = b"".join(b"{%b:" % json.dumps(key).encode() for key in keys), b"}" * len(keys)
    return [prefix + payload + suffix for payload in payloads]
