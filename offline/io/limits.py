"""Size limits for input tables. docs/own-data.md lists the same values."""

from ...detector.errors import InputError

MAX_COLUMNS = 2_000
MAX_CELLS = 500_000_000
MAX_CATEGORIES = 10_000
MAX_FILE_BYTES = 4 * 2**30
# Real tables compress by a factor of 50 at most. This limit stops a decompression bomb long before it exhausts memory.
MAX_COMPRESSION_RATIO = 200
# Content up to this decompressed size is accepted at any compression ratio.
RATIO_EXEMPT_BYTES = 128 * 2**20


def check_shape(display_name: str, column_count: int, row_count: int = 0) -> None:
    """Raise an `InputError` that names `display_name` if `column_count` by `row_count` cells exceed the limits."""
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"{display_name} has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer columns."
        )
    if (cell_count := row_count * column_count) > MAX_CELLS:
        raise InputError(f"{display_name} has {cell_count:,} cells, and the limit is {MAX_CELLS:,}. Export fewer rows.")
