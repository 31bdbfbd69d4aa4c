"""The resources that all sections share. The services, the model and the backlog are created on first use."""

import contextlib
import tempfile
from functools import cached_property
from pathlib import Path

from fraudline.cli.output import print_stderr

from .backlog import Backlog
from .inputs import Inputs
from .processes import time_fraudline
from .services import Services

BACKLOG_EVENTS = 2_000_000
MIN_EVENTS = 2_400


class BenchmarkContext:
    """Inputs from `data_path`, shrunk by the factor `scale`, and resources that live until `stack` closes."""

    def __init__(
        self, stack: contextlib.ExitStack, data_path: Path | None, model_directory: Path | None, scale: float
    ) -> None:
        self._stack = stack
        self._model_directory = model_directory
        self.scale = scale
        self.temporary_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fraudline-bench-")))
        self.inputs = Inputs(data_path, scale, self.temporary_directory)

    @cached_property
    def services(self) -> Services:
        """The running Kafka and Redis."""
        print_stderr("Starting Kafka and Redis")
        return Services(self._stack)

    @cached_property
    def model_directory(self) -> Path:
        """The model passed to the constructor, or else the default recipe trained on day 1."""
        return self._model_directory or self.train_on_day_one("default")

    @cached_property
    def backlog(self) -> Backlog:
        """The shared backlog of BACKLOG_EVENTS, scaled."""
        cluster = self._stack.enter_context(self.services.create_namespace())
        return Backlog(cluster, self.inputs.generate_events(self.scale_count(BACKLOG_EVENTS)))

    def scale_count(self, event_count: int) -> int:
        """Return `event_count` times the scale, but at least MIN_EVENTS."""
        return max(MIN_EVENTS, round(event_count * self.scale))

    def train_on_day_one(self, recipe: str) -> Path:
        """Train `recipe` on day 1 of the inputs, and return the model directory."""
        print_stderr(f"Training the {recipe} recipe on day 1")
        model_directory = self.temporary_directory / f"{recipe}-model"
        time_fraudline("train", self.inputs.csv_path, "--day", 1, "--recipe", recipe, "--out", model_directory)
        return model_directory
