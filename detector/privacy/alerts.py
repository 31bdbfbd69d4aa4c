"""Redaction of published alerts for display. The topic may retain alerts from a version that did not redact them."""

import msgspec
from msgspec import Raw

from .redaction import REDACTED
from .sensitive_data import classify_column

_decode_alert = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_reasons = msgspec.json.Decoder(list[dict[str, object]]).decode


def redact_alert_reasons(record: bytes) -> bytes:
    """Return the alert `record` without sensitive values in its reasons. It is unchanged if it has none."""
    try:
        alert = _decode_alert(record)
        reasons = _decode_reasons(alert["reasons"])
    except ValueError, KeyError, RecursionError:
        return record
    redacted_reasons = [
        reason | {key: REDACTED for key in ("value", "typical") if _is_sensitive(reason.get("field"), reason.get(key))}
        for reason in reasons
    ]
    return record if redacted_reasons == reasons else msgspec.json.encode({**alert, "reasons": redacted_reasons})


def _is_sensitive(field_name: object, value: object) -> bool:
    if isinstance(value, int | float):
        return value.is_integer() and classify_column(str(field_name), [str(int(value))], is_numeric=True) is not None
    is_text = isinstance(value, str) and value not in (REDACTED, "(unseen)")
    return is_text and classify_column(str(field_name), [str(value)], is_numeric=False) is not None
