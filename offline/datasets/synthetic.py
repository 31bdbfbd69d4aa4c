"""Generation of two days of synthetic transactions, for trying the product without real data."""

import os
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from ...detector.arrays import Floats, Mask
from ...detector.errors import InputError
from ...detector.schema import DAY, HOUR
from ..formatting import quote_value
from ..io.limits import check_shape
from ..io.writers import open_atomic_output
from .synthetic_cards import generate_card_transactions

WIDE_COLUMN_COUNT = 120

_COMPONENT_COUNT = 28
# The mean shift of a CCFD component per unit of fraud signal, by component number.
_COMPONENT_SHIFTS = {3: -2.5, 4: 2.5, 10: -3, 11: 2, 12: -3.5, 14: -4.5, 16: -2, 17: -4}
# With this many frauds, one day of a small table still has enough of them for training.
_MIN_FRAUDS = 120
_WIDE_START_TIME = 1_709_251_200  # 2024-03-01T00:00:00Z
_CATEGORIES = {
    "channel": ["shop", "web", "app", "phone", "atm"],
    "card_type": ["debit", "credit", "prepaid", "business"],
    "country": ["FR", "DE", "GB", "ES", "IT", "NL", "BE", "US", "PL", "PT", "SE", "BR"],
    "merchant": [f"merchant {number}" for number in range(1, 201)],
}


def generate_transactions(row_count: int, seed: int = 0, wide: bool = False) -> pl.DataFrame:
    """Generate `row_count` transactions, deterministically for each `seed`.

    The frame has the columns of CCFD or, if `wide` is true, `WIDE_COLUMN_COUNT` columns of numbers, categories,
    booleans and dates, with missing values.
    """
    check_shape("The requested table", WIDE_COLUMN_COUNT if wide else _COMPONENT_COUNT + 3, row_count)
    rng = np.random.default_rng(seed)
    fraud_count = min(max(_MIN_FRAUDS, row_count // (100 if wide else 400)), row_count // 5)
    # Stratified sampling puts one fraud in each block of rows, so that the fraud rate is uniform across the table.
    block_edges = np.linspace(0, row_count, fraud_count + 1).astype(np.int64)
    is_fraud = np.zeros(row_count, bool)
    is_fraud[rng.integers(block_edges[:-1], block_edges[1:])] = True
    # The signal shifts a row's features. Some frauds have none, and a few legitimate rows have it.
    has_signal = np.where(is_fraud, rng.random(row_count) < 0.88, rng.random(row_count) < 0.0004)
    signal = has_signal * rng.uniform(0.5, 1.5, row_count)
    times = _generate_times(rng, row_count)
    amounts = np.exp(rng.normal(3 + 0.4 * signal, 1.3 + 0.4 * is_fraud)).round(2)
    if wide:
        return _generate_wide_table(rng, times, amounts, signal, is_fraud)
    components = {}
    for number in range(1, _COMPONENT_COUNT + 1):
        shift = _COMPONENT_SHIFTS.get(number, 0)
        scale = 1.6 * 0.95**number
        components[f"V{number}"] = (scale * (rng.standard_t(8, row_count) + shift * signal)).round(6)
    return pl.DataFrame(
        {"Time": times.astype(np.int64), **components, "Amount": amounts, "Class": is_fraud.astype(np.int8)}
    )


def write_synthetic_transactions(
    path: str | os.PathLike[str], row_count: int, seed: int = 0, wide: bool = False, *, has_cards: bool = False
) -> None:
    """Write `generate_transactions(row_count, seed, wide)` to `path`, in the format of its extension.

    With `has_cards`, write `generate_card_transactions(row_count, seed)` instead.
    Raise `InputError` if the extension denotes an unsupported format.
    """
    filename = Path(path).name.lower()
    extension = Path(filename.removesuffix(".gz")).suffix
    if extension in (".zip", ".xlsx", ".json") or filename.endswith(".parquet.gz"):
        raise InputError(
            f"Cannot write the format of {quote_value(Path(path).name)}. "
            "Use the extension .csv, .tsv or .jsonl, with or without .gz, or .parquet."
        )
    with open_atomic_output(path) as stream:
        frame = (
            generate_card_transactions(row_count, seed) if has_cards else generate_transactions(row_count, seed, wide)
        )
        compression: Literal["gzip", "uncompressed"] = "gzip" if filename.endswith(".gz") else "uncompressed"
        if extension == ".parquet":
            frame.write_parquet(stream)
        elif extension in (".jsonl", ".ndjson"):
            frame.write_ndjson(stream, compression=compression, check_extension=False)
        else:
            separator = "\t" if extension == ".tsv" else ","
            frame.write_csv(stream, separator=separator, compression=compression, check_extension=False)


def _generate_times(rng: np.random.Generator, row_count: int) -> Floats:
    """Sample sorted times in whole seconds, at a rate that is highest in the afternoon and lowest at night."""
    seconds = np.arange(2 * DAY)
    cumulative_rate = np.cumsum(1.25 + np.cos(2 * np.pi * (seconds - 15 * HOUR) / DAY))
    uniform_samples = np.sort(rng.uniform(0, cumulative_rate[-1], row_count))
    return np.searchsorted(cumulative_rate, uniform_samples).astype(np.float64)


def _generate_wide_table(
    rng: np.random.Generator, times: Floats, amounts: Floats, signal: Floats, is_fraud: Mask
) -> pl.DataFrame:
    row_count = len(times)

    def format_times(offset_seconds: Floats, date_format: str) -> pl.Series:
        epoch_seconds = pl.Series((_WIDE_START_TIME + offset_seconds).astype(np.int64))
        return pl.from_epoch(epoch_seconds).dt.to_string(date_format)

    def insert_nulls(column: pl.Series, missing_rate: float) -> pl.Series:
        return column.set(pl.Series(rng.random(row_count) < missing_rate), None) if missing_rate else column

    def sample_categories(categories: list[str], signal_weight: float) -> pl.Series:
        """Sample with a skew towards the first `categories`, which `signal_weight` reduces among frauds."""
        indices = rng.random(row_count) ** (2.5 / (1 + signal_weight * signal)) * len(categories)
        return pl.Series(categories, dtype=pl.Categorical).gather(indices.astype(np.int64))

    account_ages_seconds = DAY * rng.exponential(700 / (1 + 2 * signal))
    columns = {
        "transaction_id": "T" + pl.Series(np.arange(1, row_count + 1)).cast(pl.String).str.zfill(9),
        "timestamp": format_times(times, "%Y-%m-%dT%H:%M:%SZ"),
        "amount": pl.Series(amounts),
        "account_opened": insert_nulls(format_times(-account_ages_seconds, "%Y-%m-%d"), 0.05),
        **{name: sample_categories(categories, 2) for name, categories in _CATEGORIES.items()},
    }
    for number in range(1, 13):
        groups = [f"group {letter}" for letter in "ABCDEFGHIJKLMNOP"[: number + 2]]
        columns[f"segment_{number}"] = insert_nulls(sample_categories(groups, number % 3 == 0), 0.1 * (number % 2))
    for number in range(1, 16):
        probability = 0.03 * number + 0.25 * signal * (number <= 3)
        columns[f"flag_{number}"] = insert_nulls(pl.Series(rng.random(row_count) < probability), 0.05 * (number % 3))
    for number in range(1, 21):
        counts = rng.poisson(number / 4 + 2 * signal * (number <= 3))
        columns[f"count_{number}"] = insert_nulls(pl.Series(counts), 0.1 * (number % 2))
    for number in range(1, WIDE_COLUMN_COUNT - len(columns)):
        measures = (rng.standard_t(8, row_count) + 2.5 * signal * (number <= 8)).round(4)
        columns[f"measure_{number}"] = insert_nulls(pl.Series(measures), 0.15 * (number % 4))
    return pl.DataFrame(columns | {"is_fraud": pl.Series(is_fraud.astype(np.int8))})
