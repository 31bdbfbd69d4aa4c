"""Single flags that several commands declare identically."""

from pathlib import Path
from typing import Annotated

import typer

from ...detector.serialization.payload_path import PAYLOAD_PATH_VARIABLE

PAYLOAD_PATH_HELP = "The dotted path of the transaction in a JSON envelope, such as payload or after."

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ModelDirectoryOption = Annotated[
    Path, typer.Option("--model", metavar="DIR", help="The model directory, as written by `train`.")
]
PayloadPathOption = Annotated[
    str | None, typer.Option("--payload-path", metavar="PATH", envvar=PAYLOAD_PATH_VARIABLE, help=PAYLOAD_PATH_HELP)
]
