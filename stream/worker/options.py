"""The options of one worker. The command line imports this module, so it imports no heavy library."""

from dataclasses import dataclass
from typing import Literal

StartMode = Literal["earliest", "latest"]


@dataclass(frozen=True)
class WorkerOptions:
    carried_names: tuple[str, ...] = ()  # the event fields that each alert's context holds
    start_mode: StartMode | None = None  # applies only to a consumer group that has never run
    allows_duplicates: bool = False  # whether a redelivered event alerts again
