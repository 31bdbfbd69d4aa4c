"""Checks that a measured program flagged the same events as `fraudline score`."""

import polars as pl

from fraudline.detector.arrays import Floats

from .errors import BenchmarkError

TOLERANCE = 1e-6  # the peers sum leaves in float32


def verify_flagged_ids(description: str, ids: pl.Series, margins: Floats, flagged_ids: set[str]) -> None:
    """Raise BenchmarkError, naming `description`, unless `flagged_ids` are the `ids` with positive `margins`.

    An id whose margin is within TOLERANCE of 0 may be flagged or not.
    """
    missing_ids = set(ids.filter(margins > TOLERANCE)) - flagged_ids
    extra_ids = flagged_ids - set(ids.filter(margins >= -TOLERANCE))
    if missing_ids or extra_ids:
        raise BenchmarkError(
            f"The {description} differ from `fraudline score`: {len(missing_ids):,} are missing and "
            f"{len(extra_ids):,} are extra, such as {min(missing_ids | extra_ids)}."
        )
