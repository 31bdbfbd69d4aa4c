"""The `fraudline` entry point. Commands import large libraries only when they run, so that `--help` is fast."""

import atexit
import gc
import importlib
import logging
import os
import shlex
import sys
from typing import Annotated

import typer

from ..detector.errors import FraudlineError, set_option_formatter

# Each command is a module in `commands` that defines either a function `run_command` or a command group `app`.
COMMAND_NAMES = (
    "demo",
    "services",
    "data",
    "train",
    "inspect",
    "score",
    "backtest",
    "detect",
    "replay",
    "history",
    "alerts",
    "threshold",
    "status",
    "dead-letters",
    "labels",
    "dashboard",
    "study",
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"fraudline {version('fraudline')}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fraudline scores card transactions from Kafka and publishes an alert for each likely fraud."""


def build_app(command_names: tuple[str, ...] = COMMAND_NAMES) -> typer.Typer:
    """Build the application, importing only the commands in `command_names`."""
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_handle_global_options)
    for name in command_names:
        module = importlib.import_module(f".commands.{name.replace('-', '_')}", __package__)
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(module.run_command)
    return app


def format_flag(name: str, value: object | None) -> str:
    """Format the library option `name`, with an optional `value`, as the flag that sets it."""
    flag = f"--{name.replace('_', '-')}"
    return flag if value is None else f"{flag} {shlex.quote(str(value))}"


def main() -> None:
    """Run the command in `sys.argv`. On a `FraudlineError` or `OSError`, print one message and exit with code 1."""
    # Cyclic garbage collection finds little here: the numeric libraries create many objects that live until exit, and
    # reference counting frees the thousands of objects in each batch.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("fraudline").setLevel(logging.INFO)
    set_option_formatter(format_flag)
    requested_names = tuple(name for name in sys.argv[1:2] if name in COMMAND_NAMES)
    try:
        build_app(requested_names or COMMAND_NAMES)(prog_name="fraudline")
    except FraudlineError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {os.fsdecode(error.filename)}: {error.strerror}." if error.filename else f"Error: {error}")
