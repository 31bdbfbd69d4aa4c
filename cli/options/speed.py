"""The `--speed` flag of the commands that replay transactions."""

import math
from typing import Annotated

import typer

from ...detector.errors import InputError

SpeedOption = Annotated[
    str, typer.Option("--speed", metavar="N|max", help="Replay at N times real time, or as fast as possible.")
]


def parse_speed(text: str) -> float | None:
    """Parse `text` as a multiple of real time, such as "60" or "60x", or return None for "max".

    Raise `InputError` unless the multiple is positive and finite.
    """
    if text.strip().lower() == "max":
        return None
    try:
        speed = float(text.lower().removesuffix("x"))
    except ValueError:
        speed = math.nan
    if not 0 < speed < math.inf:
        raise InputError(f"--speed takes a number above 0, or max; got {text!r}.")
    return speed
