"""Redaction of quoted cells, records and retained alerts."""

import json

import pytest

from fraudline.detector.privacy.alerts import redact_alert_reasons
from fraudline.detector.privacy.hashing import hash_category
from fraudline.detector.privacy.redaction import redact_record
from fraudline.offline.formatting import quote_value


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ('{"cvv": 123, "amount": 5}', '{"cvv": "(redacted)", "amount": 5}'),
        ('{"a":{"lastName":"O\\"Neil, J"},"b":1}', '{"a":{"lastName":"(redacted)"},"b":1}'),
        ('{"address": {"line": "1 A}", "b": [2]}, "c": 3}', '{"address": "(redacted)", "c": 3}'),
        ('{"customer_name": "Ann Exa', '{"customer_name": "(redacted)"'),
        ("{'cvc': '123', 'card': 'visa'}", "{'cvc': \"(redacted)\", 'card': 'visa'}"),
        ("amount=5&cvv=123&x=1", 'amount=5&cvv="(redacted)"&x=1'),
        ('{"pan": "4111111111111112"}', '{"pan": "(redacted)"}'),
        ("T1,4111 1111 1111 1111,a@example.com,192.0.2.1", "T1,[card number],(redacted),(redacted)"),
    ],
)
def test_record_is_redacted_by_key_and_by_value(record, expected):
    assert redact_record(record) == expected


def test_quoted_value_is_redacted_before_it_is_truncated():
    assert quote_value("x" * 46 + " 4111111111111111") == f"'{'x' * 46} [card number]'"
    assert quote_value("a@example.com") == "'(redacted)'"


def test_retained_alert_loses_only_its_sensitive_reason_values():
    reasons = [
        {"field": "paid_with", "value": "wallet", "typical": "4111111111111111"},
        {"field": "cvv", "value": 312.0, "typical": 500.0},
        {"field": "risk", "value": 312.0, "typical": None},
    ]
    alert = {"id": "a", "reasons": reasons, "context": {"card": 4111111111111111}}
    redacted_reasons = [
        reasons[0] | {"typical": "(redacted)"},
        reasons[1] | {"value": "(redacted)", "typical": "(redacted)"},
        reasons[2],
    ]
    assert json.loads(redact_alert_reasons(json.dumps(alert).encode())) == alert | {"reasons": redacted_reasons}
    for record in (json.dumps(alert | {"reasons": reasons[2:]}).encode(), b"[]", b"{}"):
        assert redact_alert_reasons(record) == record


def test_digest_is_stable_because_models_store_it():
    assert hash_category("email", "A@example.com") == "blake2b:FFEYWMEBHAPNXLPJ"
