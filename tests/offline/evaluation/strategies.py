"""Hypothesis strategies for scored and labelled rows."""

import numpy as np
from hypothesis import strategies as st


def _transpose_rows(rows):
    return [np.array(column) for column in zip(*rows, strict=True)]


# With only 11 distinct scores, most examples have ties, including at the threshold, at 0 and at 1.
SCORES = st.integers(0, 10).map(lambda tenths: tenths / 10)
# A table is three arrays: probability, is_fraud and amounts.
TABLES = st.lists(st.tuples(SCORES, st.booleans(), st.integers(0, 40)), min_size=1, max_size=30).map(_transpose_rows)
