"""The main test suite's fixtures that the benchmarks' tests use."""

from tests.conftest import build_once, cli, synthetic_csv, synthetic_model

__all__ = ["build_once", "cli", "synthetic_csv", "synthetic_model"]
