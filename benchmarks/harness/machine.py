"""Describes the hardware and software that the benchmarks run on."""

import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import psutil

LIBRARIES = ("confluent-kafka", "numba", "onnxruntime", "tl2cgen", "scikit-learn", "pandas", "faust-streaming")


def describe_machine(libraries: Sequence[str] = LIBRARIES) -> str:
    """Return a paragraph on the CPU, memory, current load and the versions of `libraries`."""
    cpu_info = Path("/proc/cpuinfo").read_text()
    cpu_model = next(iter(re.findall(r"model name\s*: (.*)", cpu_info)), platform.machine())
    simd_note = " with AVX-512" if "avx512f" in cpu_info else ""
    versions = ", ".join(f"{name} {version(name)}" for name in libraries)
    return (
        f"{os.process_cpu_count()} cores of {cpu_model}{simd_note}, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"Linux, with a load average of {os.getloadavg()[0]:.1f} at the start. Kafka and Redis share those cores. "
        f"Python {platform.python_version()}, {versions}."
    )
