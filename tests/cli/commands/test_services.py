"""`fraudline services`, run as a process."""

import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

import psutil
import pytest
import redis
from confluent_kafka import Consumer, Producer, TopicPartition

from fraudline.cli.local_services.child_process import ChildProcess
from fraudline.cli.local_services.ports import LOOPBACK
from tests.conftest import FRAUDLINE
from tests.support.waiting import wait_until

FREE_PORT_FLAGS = ("--kafka-port", "0", "--redis-port", "0")
TOPIC = "test"


@pytest.fixture(autouse=True)
def default_directory(tmp_path_factory, monkeypatch):
    """The default data directory, redirected so that no test writes to the user's own."""
    data_home = tmp_path_factory.mktemp("data-home")
    monkeypatch.setenv("XDG_DATA_HOME", str(data_home))
    return data_home / "fraudline" / "services"


@dataclass
class RunningServices:
    process: ChildProcess
    kafka_address: str
    redis_url: str
    hash_key: str
    children: list[psutil.Process]

    def list_running_children(self):
        return [child for child in self.children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]


@contextmanager
def run_services(*arguments, stderr=None, **environment):
    command = [FRAUDLINE, "services", *arguments]
    process = ChildProcess(command, stdout=subprocess.PIPE, stderr=stderr, env=os.environ | environment)
    try:
        output = b"".join(process.stdout.readline() for _ in range(3)).decode()
        match = re.fullmatch(
            "".join(rf"export FRAUDLINE_{name}=(\S+)\n" for name in ("KAFKA", "REDIS", "HASH_KEY")), output
        )
        yield RunningServices(process, *match.groups(), psutil.Process(process.pid).children(recursive=True))
    finally:
        process.stop()
        process.stdout.close()


def send_record(kafka_address, value):
    producer = Producer({"bootstrap.servers": kafka_address})
    producer.produce(TOPIC, value, partition=0)
    assert producer.flush(60) == 0


def read_first_record(kafka_address):
    with Consumer({"bootstrap.servers": kafka_address, "group.id": "test", "enable.auto.commit": False}) as consumer:
        consumer.assign([TopicPartition(TOPIC, 0, 0)])
        return consumer.poll(60).value()


@pytest.mark.usefixtures("kafka", "redis_server")
def test_services_listen_on_loopback_stop_on_sigint_and_persist_data_by_default(cli, default_directory, tmp_path):
    log_path = tmp_path / "stderr.log"
    with log_path.open("w") as log_file, run_services(*FREE_PORT_FLAGS, stderr=log_file) as services:
        send_record(services.kafka_address, b"persisted")
        redis.from_url(services.redis_url).set("key", "persisted")
        connections = [connection for child in services.children for connection in child.net_connections()]
        listeners = [connection for connection in connections if connection.status == psutil.CONN_LISTEN]
        assert {listener.laddr.ip for listener in listeners} == {LOOPBACK}
        message = cli("services", *FREE_PORT_FLAGS, fails=True).stderr
        assert f"is using {default_directory}" in message
        assert "choose another --dir, or use --temporary" in message
        services.process.send_signal(signal.SIGINT)
        assert services.process.wait(60) == 0
        assert not services.list_running_children()
    assert f"kept in {default_directory}" in log_path.read_text()
    assert default_directory.stat().st_mode & 0o777 == 0o700
    assert (default_directory / "hash-key").stat().st_mode & 0o777 == 0o600
    hash_key = services.hash_key

    with run_services(*FREE_PORT_FLAGS, "--dir", default_directory.rename(tmp_path / "moved")) as services:
        assert read_first_record(services.kafka_address) == b"persisted"
        assert redis.from_url(services.redis_url).get("key") == b"persisted"
        assert services.hash_key == hash_key


@pytest.mark.usefixtures("kafka", "redis_server")
def test_temporary_services_leave_no_files(default_directory, tmp_path):
    with run_services(*FREE_PORT_FLAGS, "--temporary", TMPDIR=str(tmp_path)):
        assert list(tmp_path.iterdir())
    assert not list(tmp_path.iterdir())
    assert not default_directory.exists()


def test_unusable_directory_options_are_rejected(cli, tmp_path):
    (tmp_path / "file").touch()
    assert "only one of" in cli("services", *FREE_PORT_FLAGS, "--temporary", "--dir", tmp_path, fails=True).stderr
    environment = {"XDG_DATA_HOME": "relative", "HOME": str(tmp_path / "file")}
    message = cli("services", *FREE_PORT_FLAGS, fails=True, env=environment).stderr
    assert f"Cannot create the data directory {tmp_path}/file/.local/share/fraudline/services" in message


def test_embedded_services_need_no_executables_and_clean_up_after_sigkill(tmp_path):
    empty_directory, temporary_directory = tmp_path / "bin", tmp_path / "tmp"
    empty_directory.mkdir()
    temporary_directory.mkdir()
    environment = {"PATH": str(empty_directory), "TMPDIR": str(temporary_directory)}
    with run_services("--embedded", "--redis-port", "0", **environment) as services:
        send_record(services.kafka_address, b"hello")
        assert read_first_record(services.kafka_address) == b"hello"
        assert redis.from_url(services.redis_url).eval("return redis.call('INCRBY', KEYS[1], 3)", 1, "key") == 3
        assert services.list_running_children()
        services.process.kill()
        wait_until(lambda: not services.list_running_children(), "the child processes to exit")
        assert not list(temporary_directory.iterdir())


@pytest.mark.usefixtures("redis_server")
@pytest.mark.parametrize(("flag", "other_flag"), [("--kafka-port", "--redis-port"), ("--redis-port", "--kafka-port")])
def test_port_conflict_error_names_the_address_and_flag(cli, flag, other_flag):
    with socket.create_server((LOOPBACK, 0)) as listener:
        port = listener.getsockname()[1]
        message = cli("services", flag, port, other_flag, 0, fails=True).stderr
    assert f"{LOOPBACK}:{port}: address already in use" in message
    assert flag in message


def test_missing_redis_error_has_installation_instructions(cli, tmp_path):
    result = cli("services", *FREE_PORT_FLAGS, fails=True, env={"PATH": str(tmp_path)})
    assert "apt install redis-server" in result.stderr
