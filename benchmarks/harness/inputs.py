"""The benchmarks' input tables, all derived from CCFD or from synthetic rows with its columns."""

import io
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from fraudline.detector.schema import DAY
from fraudline.offline.datasets.dataset import FRAUD
from fraudline.offline.datasets.download import get_ccfd_cache_path, is_ccfd
from fraudline.offline.datasets.events import load_events
from fraudline.offline.datasets.synthetic import generate_transactions

from .errors import BenchmarkError

CCFD_ROW_COUNT = 284_807
SMALL_ROW_COUNT = 2_000


class Inputs:
    """The rows of `data_path`, or else the cached CCFD, or else synthetic rows, sampled by the factor `scale`."""

    def __init__(self, data_path: Path | None, scale: float, output_directory: Path) -> None:
        self._output_directory = output_directory
        self.data_path = data_path or (get_ccfd_cache_path() if is_ccfd(get_ccfd_cache_path()) else None)
        self.is_ccfd = bool(self.data_path and is_ccfd(self.data_path))
        self.name = "CCFD" if self.is_ccfd else self.data_path.name if self.data_path else "synthetic rows"
        full_frame = _read_frame(self.data_path) if self.data_path else generate_transactions(CCFD_ROW_COUNT)
        self.frame = _sample_rows(full_frame, max(SMALL_ROW_COUNT, round(len(full_frame) * scale)))
        self._is_sampled = len(self.frame) < len(full_frame)

    @cached_property
    def csv_path(self) -> Path:
        """The rows as an uncompressed CSV file. This is the source file if that qualifies."""
        if self.data_path and self.data_path.suffix == ".csv" and not self._is_sampled:
            return self.data_path
        return self.write_csv("table", self.frame)

    @cached_property
    def tables_by_size(self) -> list[tuple[pl.DataFrame, Path]]:
        """The frame and CSV path of a small sample, of the table, and of the table with each row ten times."""
        small_frame = _sample_rows(self.frame, SMALL_ROW_COUNT)
        large_frame = self.frame[np.arange(len(self.frame)).repeat(10)]
        # The copies' amounts differ by a cent, so that no row is a duplicate.
        large_frame = large_frame.with_columns((pl.col("Amount") + pl.int_range(pl.len()) % 10 / 100).round(2))
        return [
            (small_frame, self.write_csv("small", small_frame)),
            (self.frame, self.csv_path),
            (large_frame, self.write_csv("tenfold", large_frame)),
        ]

    def write_csv(self, name: str, frame: pl.DataFrame) -> Path:
        """Write `frame` to `name`.csv in the output directory, and return the path."""
        path = self._output_directory / f"{name}.csv"
        frame.write_csv(path)
        return path

    def select_day_two(self) -> pl.DataFrame:
        """Return the rows of day 2, without labels."""
        return self.frame.filter(pl.col("Time") >= DAY).drop("Class")

    def generate_events(self, event_count: int) -> pl.DataFrame:
        """Return `event_count` events with ids, by repeating day 2 one day later each time."""
        day_two = self.select_day_two()
        day_offsets, row_indices = np.divmod(np.arange(event_count), len(day_two))
        return add_ids(day_two[row_indices].with_columns(pl.col("Time") + pl.Series(day_offsets * DAY)))


def add_ids(frame: pl.DataFrame, start_index: int = 0) -> pl.DataFrame:
    """Prepend an `id` column to `frame`, numbered from `start_index`."""
    return frame.select(pl.format("event-{}", pl.int_range(pl.len()) + start_index).alias("id"), pl.all())


def encode_records(frame: pl.DataFrame) -> list[bytes]:
    """Encode each row of `frame` as a JSON object."""
    buffer = io.BytesIO()
    frame.write_ndjson(buffer)
    return buffer.getvalue().splitlines()


def _read_frame(path: Path) -> pl.DataFrame:
    events = load_events([path])
    frame = events.frame.drop("id", strict=False).with_columns(Class=pl.Series(events.labels == FRAUD).cast(pl.Int8))
    if frame.columns != generate_transactions(SMALL_ROW_COUNT).columns:
        raise BenchmarkError(f"{path} does not have CCFD's columns, which the peers require.")
    return frame


def _sample_rows(frame: pl.DataFrame, row_count: int) -> pl.DataFrame:
    """Return a seeded sample in the original order. Up to 5% of it is fraud, so that it can be trained on."""
    if row_count >= len(frame):
        return frame
    rng, is_fraud = np.random.default_rng(0), frame["Class"].to_numpy() == 1
    fraud_indices = rng.permutation(np.flatnonzero(is_fraud))[: row_count // 20]
    genuine_indices = rng.permutation(np.flatnonzero(~is_fraud))[: row_count - len(fraud_indices)]
    return frame[np.sort(np.concatenate([fraud_indices, genuine_indices]))]
