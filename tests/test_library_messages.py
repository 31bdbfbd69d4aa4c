"""Library messages name options through `format_option`, so that the Python API never mentions a flag."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A flag inside a sentence, but not inside a quoted command such as `fraudline threshold --reset`.
FLAG_PATTERN = re.compile(r"(?:^|\s)--[a-z]")
COMMAND_PATTERN = re.compile(r"`[^`]*(?:`|$)|^(?:fraudline|redis-cli) .*")


def find_flags(source):
    tree = ast.parse(source)
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    return [
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
        if " " in node.value and FLAG_PATTERN.search(COMMAND_PATTERN.sub("", node.value))
    ]


def test_find_flags_detects_a_flag_in_a_message():
    assert find_flags('raise InputError(f"{name} has no times. Give --time.")') == [" has no times. Give --time."]


@pytest.mark.parametrize("package", ["detector", "offline", "stream", "replay"])
def test_library_messages_contain_no_flag(package):
    flags = {path.name: find_flags(path.read_text("utf-8")) for path in (ROOT / package).rglob("*.py")}
    assert {name: messages for name, messages in flags.items() if messages} == {}
