"""The benchmarks' exception type."""


class BenchmarkError(Exception):
    """A measurement failed, or its result would be invalid."""
