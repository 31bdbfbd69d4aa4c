"""Chunked evaluation of row-wise functions, which avoids full-size temporary copies of a large table."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK_ROWS = 2048


def map_chunks[T: np.generic](function: Callable[[NDArray[Any]], NDArray[T]], rows: NDArray[Any]) -> NDArray[T]:
    """Compute `function(rows)` in chunks of `CHUNK_ROWS` rows. `function` must treat each row independently."""
    first_result = function(rows[:CHUNK_ROWS])
    results = np.empty((len(rows), *first_result.shape[1:]), first_result.dtype)
    results[:CHUNK_ROWS] = first_result
    for start in range(CHUNK_ROWS, len(rows), CHUNK_ROWS):
        results[start : start + CHUNK_ROWS] = function(rows[start : start + CHUNK_ROWS])
    return results
