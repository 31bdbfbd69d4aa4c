"""Fraudline on services that require TLS, passwords and ACLs."""

import json
import re
import shutil
from dataclasses import replace

import pytest
from confluent_kafka.admin import AclOperation

from fraudline.detector.errors import FraudlineError
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import CORE_TOPICS, ensure_topics
from fraudline.stream.operations.status import StatusReader
from tests.conftest import skip_unavailable
from tests.faults.harness import FaultHarness
from tests.faults.secured_services import (
    DOCUMENTED_ACLS,
    PASSWORD,
    USERNAME,
    SecuredKafka,
    SecuredRedis,
    create_certificate,
)
from tests.faults.workload import CYCLE_LENGTH, INVALID_VALUE
from tests.support.processes import build_environment
from tests.support.services import create_settings, run_server

WRONG_PASSWORD = "wr0ng-w0rd"
FIELD_VALUE_PATTERN = re.compile(r"-?\d+\.\d{6}")


@pytest.fixture(scope="module")
def tls_paths(tmp_path_factory):
    """The paths of a certificate and its key."""
    if not shutil.which("openssl"):
        skip_unavailable("openssl on PATH")
    return create_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def secured_kafka(tls_paths):
    with run_server(SecuredKafka(*tls_paths)) as server:
        yield server


@pytest.fixture(scope="module")
def secured_redis(tls_paths):
    with run_server(SecuredRedis(*tls_paths)) as server:
        yield server


@pytest.fixture
def harness(secured_kafka, secured_redis, workload, tmp_path):
    """A harness with superuser access to the secured servers."""
    with FaultHarness(create_settings(secured_kafka, secured_redis), workload, tmp_path) as harness:
        yield harness


@pytest.fixture
def user_settings(harness, secured_kafka, secured_redis, tls_paths, tmp_path):
    """Settings that connect to the harness's namespace over TLS, as the restricted user."""
    config_path = tmp_path / "kafka.properties"
    config_path.write_text(
        f"security.protocol=SASL_SSL\nssl.ca.location={tls_paths[0]}\n"
        f"sasl.mechanism=PLAIN\nsasl.username={USERNAME}\nsasl.password={PASSWORD}\n"
    )
    return replace(
        harness.settings, kafka=secured_kafka.secure_address, kafka_config=config_path, redis=secured_redis.secure_url
    )


def test_documented_acls_suffice_for_existing_topics_and_no_output_leaks_a_secret(
    cli, harness, user_settings, secured_kafka
):
    workload, outputs = harness.workload, []

    def run_command(*arguments, **options):
        result = cli(*arguments, env=build_environment(user_settings), **options)
        outputs.append(result.stdout + result.stderr)
        return outputs[-1]

    secured_kafka.create_acls(user_settings.namespace, DOCUMENTED_ACLS)
    ensure_topics(KafkaCluster(harness.settings), *(name for name in CORE_TOPICS if name != "anomalies"))
    error_output = run_command("detect", "--model", workload.model_directory, "--port", 0, fails=True)
    assert f"The topic {user_settings.get_topic_name('anomalies')} is missing" in error_output

    harness.prepare_namespace()
    workers = [harness.add_worker(settings=user_settings) for _ in range(2)]
    harness.traffic.send_events(CYCLE_LENGTH)
    for worker in workers:
        worker.wait_until_ready()
    audit = harness.audit_outputs()
    assert audit.is_exact, audit

    assert len({worker.base_url for worker in workers}) == 2
    assert all(worker.base_url.startswith("http://127.0.0.1:") for worker in workers)
    assert json.loads(run_command("status", "--json"))["alerts"] == audit.alert_count
    assert "not-json" in run_command("dead-letters")
    assert "Sent 4,999" in run_command("replay", workload.csv_path, "--live")
    assert "0.5" in run_command("threshold", 0.5)
    outputs += [run_command("status"), run_command("detect", "--help"), workers[0].get("/metrics")[1]]

    assert [harness.remove_worker(worker, timeout_seconds=60) for worker in workers] == [0, 0]
    logs = "".join(worker.output for worker in workers)
    assert logs.count("Grant DescribeConfigs") == 2
    assert PASSWORD not in "".join([*outputs, logs])
    field_values = set(FIELD_VALUE_PATTERN.findall(workload.csv_path.read_text()))
    assert not field_values.intersection(FIELD_VALUE_PATTERN.findall(logs))
    assert INVALID_VALUE not in logs


@pytest.mark.parametrize("resource_type", DOCUMENTED_ACLS, ids=lambda resource_type: resource_type.name)
def test_worker_exits_and_names_the_missing_acl(cli, harness, user_settings, secured_kafka, resource_type):
    secured_kafka.create_acls(user_settings.namespace, DOCUMENTED_ACLS | {resource_type: (AclOperation.DESCRIBE,)})
    harness.prepare_namespace()
    harness.send_events(100)
    environment = build_environment(user_settings)
    result = cli("detect", "--model", harness.workload.model_directory, "--port", 0, env=environment, fails=True)
    assert f"that begin with {user_settings.namespace}" in result.stderr
    assert harness.fetch_committed_count() == 0


@pytest.mark.parametrize(
    "setting, valid_text, invalid_text, message",
    [
        ("kafka_config", PASSWORD, WRONG_PASSWORD, "refused the connection.*Invalid username or password"),
        ("kafka_config", "ssl.ca.location", "#", "refused the connection.*certificate verify failed"),
        ("kafka_config", "=SASL_SSL", "=PLAINTEXT", "`kafka_config`"),
        ("kafka_config", "sasl.password=", "sasl.password: ", "line 5"),
        ("kafka_config", "sasl.password=", "sasl.jaas.config=password=", "cannot be used"),
        ("redis", PASSWORD, WRONG_PASSWORD, "the user or password is wrong"),
        ("redis", f":{PASSWORD}@", "", "the user or password is wrong"),
        ("redis", PASSWORD, f"{PASSWORD}/{WRONG_PASSWORD}", "percent-encoded"),
        ("redis", PASSWORD, f"1?{PASSWORD}", "percent-encoded"),
        ("redis", "?ssl_ca_certs", "#", "certificate verify failed"),
    ],
)
def test_invalid_setting_is_explained_without_the_password(user_settings, setting, valid_text, invalid_text, message):
    if setting == "redis":
        user_settings = replace(user_settings, redis=user_settings.redis.replace(valid_text, invalid_text))
    else:
        config_path = user_settings.kafka_config
        config_path.write_text(config_path.read_text().replace(valid_text, invalid_text))
    with pytest.raises(FraudlineError, match=message) as error_info, StatusReader(user_settings) as reader:
        reader.read_status()
    assert PASSWORD not in str(error_info.value)
    assert WRONG_PASSWORD not in str(error_info.value)
