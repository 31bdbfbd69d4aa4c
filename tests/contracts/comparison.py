"""Comparisons with the release. They allow additions, and reject removals, renames and changes of type."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

RELEASED_DIRECTORY = Path(__file__).with_name("released")
# Null without any alert that the second opinion agrees with, as in the release. Today's training trusts it less often.
_UNTRUSTED_PRECISION = ("$[].second_opinion.agrees.precision", "null")


def load_released(name):
    return json.loads((RELEASED_DIRECTORY / f"{name}.json").read_text("utf-8"))


def describe_shape(document):
    """Map each path in `document`, such as `$.days[].mcc`, to the types of its non-null values, such as `float|str`."""
    types = defaultdict(set)

    def visit_value(path, value):
        types[path].update([] if value is None else [type(value).__name__])
        if isinstance(value, dict):
            for key, child in value.items():
                visit_value(f"{path}.{key}", child)
        elif isinstance(value, list):
            for child in value:
                visit_value(f"{path}[]", child)

    visit_value("$", document)
    return {path: "|".join(sorted(names)) or "null" for path, names in sorted(types.items())}


def assert_released_shape(name, document):
    """Assert that `document` has every path of the released shape `name`, with the released types."""
    actual = describe_shape(document)
    differences = [
        f"{path}: expected {expected}, found {actual.get(path, 'no such key')}"
        for path, expected in load_released("shapes")[name].items()
        if path not in actual
        or (expected not in ("null", actual[path]) and (path, actual[path]) != _UNTRUSTED_PRECISION)
    ]
    assert not differences, "\n".join([f"{name} differs from the release:", *differences])


def assert_includes(actual, expected, path="$"):
    """Assert that `actual` equals `expected`, except that its dictionaries may have more keys at any depth."""
    if isinstance(expected, dict):
        for key, child in expected.items():
            assert key in actual, f"{path}.{key} is missing"
            assert_includes(actual[key], child, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{path}: expected {expected!r}, found {actual!r}"
        for index, child in enumerate(expected):
            assert_includes(actual[index], child, f"{path}[{index}]")
    else:
        value = pytest.approx(expected, rel=1e-5) if isinstance(expected, float) else expected
        assert (type(actual), actual) == (type(expected), value), f"{path}: expected {expected!r}, found {actual!r}"
