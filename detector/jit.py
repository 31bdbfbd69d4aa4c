"""Just-in-time compilation of hot loops with numba.

A sequence of cheap numpy calls is also worth compiling: each call releases the GIL, and in a worker it must then wait
to reacquire it.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numba.core.cgutils
import numba.extending

# Helpers for emitting LLVM IR. They are retyped because numba's annotations describe the code generator, not the
# function that compiled code calls.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic
cgutils: Any = numba.core.cgutils


def compile_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Wrap `function` so that its first call compiles it. It runs without the GIL.

    The machine code is cached next to the source file, or else in the user's cache directory.
    """
    try:
        return cast(Callable[P, R], numba.njit(nogil=True, cache=True)(function))
    except RuntimeError:
        # numba has no writable cache directory: both the installation and the home directory are read-only.
        return cast(Callable[P, R], numba.njit(nogil=True)(function))
