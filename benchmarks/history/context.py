"""The sizes and the resources that the parts share. Each resource is created on first use."""

import contextlib
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from fraudline.cli.output import print_stderr

from ..harness.processes import time_fraudline
from ..harness.services import Services
from . import synthetic
from .workload import Workload

HANDBOOK_TRAINING_OPTIONS = (
    *("--day", "2018-07-25..2018-07-31", "--ignore", "TX_FRAUD_SCENARIO"),
    *("--card", "CUSTOMER_ID", "--entity", "TERMINAL_ID", "--label-delay", "7d"),
)


@dataclass
class HistoryContext:
    """The options of `python -m benchmarks.history`, and resources that live until `stack` closes."""

    stack: contextlib.ExitStack
    card_count: int
    backlog_event_count: int
    latency_seconds: float
    hot_card_event_count: int
    peer_card_count: int
    handbook_path: Path | None
    worker_events_per_second: float | None = field(default=None, init=False)  # once the worker's part has run

    @cached_property
    def temporary_directory(self) -> Path:
        """A directory for tables, models and the peer's state."""
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="fraudline-bench-")))

    @cached_property
    def services(self) -> Services:
        """The running Kafka and Redis."""
        print_stderr("Starting Kafka and Redis")
        return Services(self.stack)

    @cached_property
    def model_directory(self) -> Path:
        """The model of the synthetic card traffic."""
        return synthetic.train_model(self.temporary_directory)

    @cached_property
    def population(self) -> Workload:
        """The synthetic cards that the worker and the peer process."""
        return synthetic.create_population(self.model_directory, self.card_count, self.backlog_event_count)

    @cached_property
    def handbook_model_directory(self) -> Path:
        """A model of the training week of the Handbook's first fold."""
        print_stderr("Training on one week of the Handbook's simulated transactions")
        model_directory = self.temporary_directory / "handbook-model"
        time_fraudline("train", self.handbook_path, *HANDBOOK_TRAINING_OPTIONS, "--out", model_directory)
        return model_directory
