"""Runs the documentation's commands and code verbatim on real services.

`sh` and `python` blocks run in order. Each `$ fraudline` line of a `console` block runs as its own process. `shell`
blocks install software, need the network or take minutes, so only their flags are checked. Synthetic rows replace
creditcard.csv.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
import typer.main

from fraudline.cli.local_services.kafka_installation import build_java_command
from fraudline.cli.main import COMMAND_NAMES, build_app
from tests.support.live import LiveNamespace
from tests.support.processes import REPOSITORY_ROOT, build_environment

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGE_PATHS = {path.name: path for path in [REPOSITORY_ROOT / "README.md", *sorted(DOCS_DIRECTORY.glob("*.md"))]}


def extract_code_blocks(page_name, *languages):
    """Return the language and code of each fenced block of `page_name` that is in one of `languages`."""
    matches = re.findall(r"^( *)```(\w+)\n(.*?)^\1```", PAGE_PATHS[page_name].read_text(), re.MULTILINE | re.DOTALL)
    return [(language, textwrap.dedent(code)) for _, language, code in matches if language in languages]


def run_code_blocks(page_name, live, working_directory):
    """Run the executable blocks of `page_name` in `working_directory`, on the namespace `live`."""
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": working_directory, "env": build_environment(live.settings) | {"PATH": search_path}, "text": True}
    for language, code in extract_code_blocks(page_name, "sh", "console", "python"):
        if language == "console":
            for line in re.findall(r"^\$ fraudline (?!services)(.*)", code, re.MULTILINE):
                arguments = shlex.split(line, comments=True)
                run_console_command(live, [resolve_if_path(argument, working_directory) for argument in arguments])
        elif "while True" in code:
            with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, **options) as subscriber:
                first_line = subscriber.stdout.readline()
                subscriber.terminate()
            assert first_line.startswith("creditcard-")
        else:
            interpreter = ["sh", "-e"] if language == "sh" else [sys.executable]
            result = subprocess.run([*interpreter, "-c", code], capture_output=True, **options)
            assert result.returncode == 0, f"{code}\n{result.stderr}"


def resolve_if_path(argument, directory):
    path = directory / argument
    return path if path.exists() else argument


def run_console_command(live, arguments):
    """Run `fraudline` with `arguments`, and wait until it is ready or its events are processed."""
    if arguments[0] == "detect":
        live.start_worker(*arguments[2:])
    elif arguments[0] == "replay":
        sent_count = int(re.search(r"Sent ([\d,]+)", live.run_command(*arguments).stdout)[1].replace(",", ""))
        status = live.wait_until_processed(sent_count)
        assert status.alerts
        assert not status.dead_letters
    else:
        live.start_command(*arguments).wait_for_output("Following|is at http")


GUIDE_NAMES = [
    name for name in PAGE_PATHS if name not in ("README.md", "runbook.md") and extract_code_blocks(name, "sh", "python")
]


def test_readme_runs_and_kafka_console_consumer_reads_the_alerts(settings, cli, synthetic_csv, tmp_path):
    shutil.copy(synthetic_csv, tmp_path / "creditcard.csv")
    with LiveNamespace(replace(settings, namespace="fraud"), cli, tmp_path) as live:
        run_code_blocks("README.md", live, tmp_path)
        options = "--topic fraud.alerts --from-beginning --isolation-level read_committed --max-messages 1"
        command = build_java_command("org.apache.kafka.tools.consumer.ConsoleConsumer", "-XX:TieredStopAtLevel=1")
        output = subprocess.check_output([*command, "--bootstrap-server", settings.kafka, *options.split()], text=True)
        (alert,) = (line for line in output.splitlines() if line.startswith("{"))
        assert json.loads(alert) in live.read_json("alerts")


def test_runbook_runs_with_a_running_worker(live, synthetic_csv, synthetic_model, tmp_path):
    table_path = shutil.copy(synthetic_csv, tmp_path / "creditcard.csv")
    live.start_worker(shutil.copytree(synthetic_model, tmp_path / "model"))
    run_console_command(live, ["replay", table_path, "--day", 2, "--labels-after", "1h"])
    run_code_blocks("runbook.md", live, tmp_path)


@pytest.mark.parametrize("page_name", GUIDE_NAMES)
def test_guide_runs_in_an_empty_directory(page_name, live, tmp_path):
    run_code_blocks(page_name, live, tmp_path)


@pytest.mark.parametrize("page_name", PAGE_PATHS)
def test_documented_commands_and_flags_exist(page_name):
    text = PAGE_PATHS[page_name].read_text()
    for command_line in re.findall(r"(?:^ *|`|\$ )fraudline ([a-z][^`#\n]*)", text, re.MULTILINE):
        command, arguments = typer.main.get_command(build_app()), command_line.split()
        while arguments and arguments[0] in getattr(command, "commands", ()):
            command = command.commands[arguments.pop(0)]
        assert command.name, command_line
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert {argument for argument in arguments if argument.startswith("--")} <= {*flags, "--help"}, command_line


@pytest.mark.parametrize("page_name", PAGE_PATHS)
def test_relative_links_and_anchors_resolve(page_name):
    page_path = PAGE_PATHS[page_name]
    for link_path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page_path.read_text()):
        target_path = page_path.parent / link_path if link_path else page_path
        assert target_path.exists(), link_path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target_path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], anchor


def test_reference_lists_every_command():
    reference = PAGE_PATHS["reference.md"].read_text()
    assert [name for name in COMMAND_NAMES if f"| `{name}" not in reference] == []


def test_reference_example_alert_matches_the_schema():
    ((_, example),) = extract_code_blocks("reference.md", "json")
    jsonschema.validate(json.loads(example), json.loads((DOCS_DIRECTORY / "schemas" / "alert.json").read_text()))
