"""Locating Java and Kafka, and the pinned Kafka release."""

import re
from pathlib import Path

import pytest

from fraudline.cli.local_services.kafka_installation import FAULTY_RELEASES, build_java_command
from fraudline.cli.local_services.server import NotInstalledError
from fraudline.detector.errors import ServiceError

REPOSITORY_ROOT = Path(__file__).parents[3]


def test_missing_java_or_kafka_error_has_installation_instructions(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.delenv("KAFKA_HOME", raising=False)
    with pytest.raises(NotInstalledError, match=r"Java 17 or later.*--embedded"):
        build_java_command("kafka.Kafka")

    (tmp_path / "java").touch(0o755)
    with pytest.raises(NotInstalledError, match=r"set KAFKA_HOME.*install Maven"):
        build_java_command("kafka.Kafka")

    monkeypatch.setenv("KAFKA_HOME", str(tmp_path))
    with pytest.raises(ServiceError, match="has no libs/kafka_"):
        build_java_command("kafka.Kafka")

    (tmp_path / "libs").mkdir()
    (tmp_path / "libs" / "kafka_2.13-4.4.0.jar").touch()
    assert str(tmp_path / "libs" / "*") in build_java_command("kafka.Kafka")
    assert "Kafka 4.4.0, in KAFKA_HOME, can duplicate or lose alerts" in capsys.readouterr().err


def test_pom_and_compose_pin_the_same_unaffected_kafka_release():
    (release,) = re.findall(r"<kafka.version>(.+)<", (REPOSITORY_ROOT / "cli/local_services/pom.xml").read_text())
    assert f"image: apache/kafka:{release} " in (REPOSITORY_ROOT / "docker-compose.yml").read_text()
    assert release not in FAULTY_RELEASES
