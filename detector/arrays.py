"""Type aliases for the arrays that cross module boundaries."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Floats32 = NDArray[np.float32]
type Integers = NDArray[np.int64]
type Mask = NDArray[np.bool_]
