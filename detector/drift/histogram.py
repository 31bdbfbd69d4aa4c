"""A fine-grained histogram of probabilities, which gives the number of alerts at any threshold."""

import numpy as np

from ..arrays import Floats, Integers

# Bin i holds the probabilities p with PROBABILITY_GRID[i - 1] < p <= PROBABILITY_GRID[i]. Counts are therefore exact
# for a threshold with three decimals, or with two significant digits below 0.01.
PROBABILITY_GRID = np.concatenate(
    [[0], *(np.arange(10, 100) / 10**exponent for exponent in (6, 5, 4)), np.arange(10, 1001) / 1000]
)


def get_grid_bins(probabilities: Floats) -> Integers:
    """Return the bin index of each of `probabilities`."""
    return np.searchsorted(PROBABILITY_GRID, probabilities)


def build_histogram(probabilities: Floats) -> Integers:
    """Count `probabilities` in the bins of `PROBABILITY_GRID`."""
    return np.bincount(get_grid_bins(probabilities), minlength=len(PROBABILITY_GRID))


def count_above(counts: Integers, threshold: float) -> float:
    """Count the probabilities above `threshold` in the histogram `counts`, interpolating between grid points."""
    return float(np.interp(threshold, PROBABILITY_GRID, counts.sum() - counts.cumsum()))


def find_lowest_threshold(counts: Integers, max_count: float) -> float:
    """Return the lowest grid point that at most `max_count` probabilities in the histogram `counts` exceed."""
    return float(PROBABILITY_GRID[np.argmax(counts.sum() - counts.cumsum() <= max_count)])
