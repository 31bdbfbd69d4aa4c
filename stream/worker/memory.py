"""Keeps a worker's resident memory constant.

glibc gives each new thread an arena that retains up to 64 MB of freed memory, and every new Kafka client has new
threads. Other C libraries have neither that behaviour nor these functions.
"""

import ctypes
import gc

_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_allocator() -> None:
    """Limit glibc's arenas. Call this before any Kafka client is created."""
    if _IS_GLIBC:
        _LIBC.mallopt(_M_ARENA_MAX, 2)
        # Between two calls of `release_free_memory`, each batch reuses the previous batch's pages.
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def release_free_memory() -> None:
    """Collect garbage, and return free pages to the operating system."""
    gc.collect()  # the reference cycle in an exception keeps a failed Kafka client and its buffers alive
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)


def freeze_gc() -> None:
    """Exclude existing objects from later collections. Call this once everything is loaded."""
    gc.freeze()
