"""Locates Java and the Kafka jars: those in KAFKA_HOME, or else a cached copy that Maven downloads."""

import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from ...detector.errors import ServiceError
from ..output import print_stderr
from .server import NotInstalledError

FAULTY_RELEASES = ("4.3.0", "4.3.1", "4.3.2", "4.4.0")  # affected by KAFKA-20734

_POM_PATH = Path(__file__).with_name("pom.xml")
_EMBEDDED_HINT = "`fraudline services --embedded` needs neither Java nor Kafka."
# Log only warnings and errors, and bind to 127.0.0.1 instead of its IPv4-mapped IPv6 address.
_COMMON_JVM_OPTIONS = ("-Dlog4j2.level=WARN", "-Djava.net.preferIPv4Stack=true", "-XX:-UsePerfData")


def build_java_command(main_class: str, *jvm_options: str) -> list[str]:
    """Build the command line that runs Kafka's `main_class`, such as `kafka.Kafka`, with `jvm_options`.

    Download the jars if necessary. Raise `NotInstalledError` if Java is missing, or if both Kafka and Maven are.
    """
    java_executable = _find_java_executable()
    class_path = str(_ensure_jar_directory() / "*")
    return [java_executable, *_COMMON_JVM_OPTIONS, *jvm_options, "-cp", class_path, main_class]


def _find_java_executable() -> str:
    java_home = os.environ.get("JAVA_HOME")
    executable = (java_home and shutil.which("java", path=Path(java_home, "bin"))) or shutil.which("java")
    if not executable:
        raise NotInstalledError(
            "Kafka needs Java 17 or later, but `java` was not found on PATH or in JAVA_HOME. "
            f"Install it (`apt install default-jre-headless`, `brew install openjdk`). {_EMBEDDED_HINT}"
        )
    return executable


def _ensure_jar_directory() -> Path:
    if kafka_home := os.environ.get("KAFKA_HOME"):
        jar_directory = Path(kafka_home, "libs").absolute()
        if not any(jar_directory.glob("kafka_*.jar")):
            raise ServiceError(
                f"KAFKA_HOME is {kafka_home}, which has no libs/kafka_*.jar. Set it to an unpacked Kafka 4 release."
            )
        _warn_if_faulty_release(jar_directory)
        return jar_directory
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fraudline").absolute()
    jar_directory = cache_directory / f"kafka-{hashlib.sha256(_POM_PATH.read_bytes()).hexdigest()[:8]}"
    if not jar_directory.is_dir():
        _download_jars(jar_directory)
    return jar_directory


@functools.cache
def _warn_if_faulty_release(jar_directory: Path) -> None:
    for release in FAULTY_RELEASES:
        if any(jar_directory.glob(f"kafka_*-{release}.jar")):
            print_stderr(
                f"Kafka {release}, in KAFKA_HOME, can duplicate or lose alerts if it is stopped under load "
                "(KAFKA-20734). Use 4.2.2, which Maven downloads if KAFKA_HOME is not set."
            )


def _download_jars(jar_directory: Path) -> None:
    maven_executable = shutil.which("mvn")
    if not maven_executable:
        raise NotInstalledError(
            "Kafka is not installed. Unpack Kafka 4.2.2 from https://kafka.apache.org/downloads and set KAFKA_HOME to "
            f"it, or install Maven (`apt install maven`, `brew install maven`) to have it downloaded. {_EMBEDDED_HINT}"
        )
    cache_directory = jar_directory.parent
    cache_directory.mkdir(parents=True, exist_ok=True)
    with (
        (cache_directory / "kafka.lock").open("w") as lock_file,
        tempfile.TemporaryDirectory(dir=cache_directory) as build_directory,
    ):
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if jar_directory.is_dir():  # Another process completed the download while it held the lock.
            return
        print_stderr(f"Downloading Kafka with Maven into {jar_directory} (first run only)")
        shutil.copy(_POM_PATH, build_directory)
        command = [maven_executable, "--batch-mode", "--quiet", "dependency:copy-dependencies"]
        command += ["-DincludeScope=runtime", "-DoutputDirectory=jars"]
        result = subprocess.run(command, cwd=build_directory, capture_output=True, text=True)
        if result.returncode:
            first_line = (result.stdout + result.stderr).strip().partition("\n")[0]
            raise ServiceError(
                f"Maven could not download Kafka; set KAFKA_HOME to an unpacked release instead. {first_line}"
            )
        Path(build_directory, "jars").rename(jar_directory)
