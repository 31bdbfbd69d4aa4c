"""Virtual environments under .tools/ for the peers whose dependencies conflict with the project's."""

import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from fraudline.cli.output import print_stderr

from .errors import BenchmarkError
from .processes import REPOSITORY_ROOT

TOOLS_DIRECTORY = REPOSITORY_ROOT / ".tools"
_COMMON_LIBRARIES = ("msgspec", "numpy", "onnxruntime")
# For each peer: its additional requirements, and the libraries that are pinned to this environment's versions.
_PEER_REQUIREMENTS = {
    # Quix Streams requires an older confluent-kafka.
    "quix": (("quixstreams==3.28.1",), _COMMON_LIBRARIES),
    # Faust has no driver for aiokafka 0.15.
    "faust": (("aiokafka==0.14.0", "uvloop==0.24.0"), (*_COMMON_LIBRARIES, "faust-streaming")),
    # pyarrow is kept out of the main environment so that no test can depend on it.
    "pandas": (("pyarrow",), (*_COMMON_LIBRARIES, "pandas", "scikit-learn")),
}


def ensure_peer_environment(peer_name: str) -> Path:
    """Create the environment for `peer_name` if it is missing or outdated, and return its interpreter."""
    extra_requirements, shared_libraries = _PEER_REQUIREMENTS[peer_name]
    requirements = [*extra_requirements, *(f"{name}=={version(name)}" for name in shared_libraries)]
    directory = TOOLS_DIRECTORY / f"peer-{peer_name}"
    stamp_path, interpreter = directory / "installed.txt", directory / "bin" / "python"
    if not (interpreter.exists() and stamp_path.exists() and stamp_path.read_text().split() == requirements):
        print_stderr(f"Installing {', '.join(requirements)} into {directory}")
        _run_uv("venv", "--clear", "--python", sys.executable, directory)
        _run_uv("pip", "install", "--compile-bytecode", "--python", interpreter, *requirements)
        stamp_path.write_text("\n".join(requirements))
    return interpreter


def _run_uv(*arguments: str | Path) -> None:
    # The Makefile looks in the same two locations.
    executable = shutil.which("uv") or shutil.which(TOOLS_DIRECTORY / "bin" / "uv")
    if not executable:
        raise BenchmarkError("The peers' environments need uv. `make bench` installs it.")
    if exit_code := subprocess.run([executable, "--quiet", *arguments]).returncode:
        raise BenchmarkError(f"`uv {' '.join(map(str, arguments))}` exited with code {exit_code}.")
