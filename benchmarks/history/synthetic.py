"""The synthetic card traffic of the history benchmarks, and a model of it."""

import math
from pathlib import Path

import numpy as np
import polars as pl

from fraudline.cli.output import print_stderr
from fraudline.offline.datasets.synthetic_cards import generate_card_transactions

from ..harness.errors import BenchmarkError
from ..harness.processes import time_fraudline
from .workload import Workload

COPY_COUNT = 100
RETAINED_EVENTS_PER_CARD = 20
GENERATED_ROWS_PER_CARD = 80  # over 60 days, in `generate_card_transactions`
CARD_SURPLUS = 1.01  # a few cards have no retained event
FRAUD_RATE = 0.002  # close to CCFD's; the generator's is several times higher
TRAINING_CARD_COUNT = 2000


def train_model(output_directory: Path) -> Path:
    """Train the default recipe and windows on cards that no workload has, and return the model directory."""
    print_stderr("Training a history model on synthetic card traffic")
    table_path, model_directory = output_directory / "cards.parquet", output_directory / "cards-model"
    _generate_table(TRAINING_CARD_COUNT, seed=1).write_parquet(table_path)
    history_options = ("--card", "card", "--entity", "merchant", "--label-delay", "7d")
    time_fraudline("train", table_path, *history_options, "--out", model_directory)
    return model_directory


def create_population(model_directory: Path, card_count: int, backlog_event_count: int) -> Workload:
    """Return at least `card_count` cards with their last 30 days, followed by `backlog_event_count` events."""
    print_stderr(f"Generating and scoring the events of {card_count:,} cards")
    table_card_count = math.ceil(card_count / COPY_COUNT * CARD_SURPLUS)
    frame = _reduce_fraud_rate(_generate_table(table_card_count, seed=0))
    retained_row_count = math.ceil(card_count / COPY_COUNT) * RETAINED_EVENTS_PER_CARD
    backlog_row_count = math.ceil(backlog_event_count / COPY_COUNT)
    if backlog_row_count > retained_row_count // 2:
        raise BenchmarkError(f"--backlog-events must be at most {RETAINED_EVENTS_PER_CARD // 2} times --cards.")
    return Workload(model_directory, frame, retained_row_count, backlog_row_count, COPY_COUNT)


def generate_hot_card_tables(window_event_count: int, interval: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return 60 days of traffic, and the same with one row in `interval` moved to one card.

    That card has about `window_event_count` events in every 30 days.
    """
    frame = _reduce_fraud_rate(generate_card_transactions(math.ceil(2.06 * window_event_count * interval)))
    is_hot = pl.int_range(pl.len()) % interval == 0
    return frame, frame.with_columns(card=pl.when(is_hot).then(pl.lit("hot-card")).otherwise("card"))


def _generate_table(card_count: int, seed: int) -> pl.DataFrame:
    """Return 60 days of `card_count` cards, sampled to about RETAINED_EVENTS_PER_CARD in 30 days."""
    frame = generate_card_transactions(card_count * GENERATED_ROWS_PER_CARD, seed)
    kept_fraction = 2 * RETAINED_EVENTS_PER_CARD / GENERATED_ROWS_PER_CARD
    return frame.filter(np.random.default_rng(seed).random(len(frame)) < kept_fraction)


def _reduce_fraud_rate(frame: pl.DataFrame) -> pl.DataFrame:
    """Drop the frauds of some cards, so that about FRAUD_RATE of the rows are frauds."""
    divisor = max(1, round(frame["is_fraud"].to_numpy().mean() / FRAUD_RATE))
    card_numbers = pl.col("card").str.strip_prefix("card-").cast(pl.Int64)
    return frame.filter((pl.col("is_fraud") == 0) | (card_numbers % divisor == 0))
