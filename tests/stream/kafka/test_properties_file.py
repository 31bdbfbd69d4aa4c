"""No error or log repeats a part of the properties file that could be a secret."""

import traceback
from dataclasses import replace

import pytest

from fraudline.detector.errors import InputError
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.properties_file import read_properties_file, redact_secrets
from tests.support.processes import build_environment

SECRET = "s3cretW0rd"
OAUTH_LINES = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nenable.sasl.oauthbearer.unsecure.jwt=true"


@pytest.fixture
def write_properties(settings, tmp_path):
    """Return a function that writes `text` from line 2 of a properties file, and returns settings that use it."""

    def write(text):
        path = tmp_path / "client.properties"
        path.write_text(f"# comment\n{text}\n")
        return replace(settings, kafka_config=path)

    return write


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (f"sasl.password:{SECRET}==", "line 2: write each"),
        (f"sasl.password {SECRET}==", "line 2: write each"),
        (f"sasl.password=first-half\n{SECRET}==", "line 3 .* no property with that name"),
        (f"sasl.password{SECRET}=", "line 2 .* no property with that name"),
        (f"security.protocol=SASL_SSL sasl.password={SECRET}", "line 2 .* the value of security.protocol"),
        (f"debug=broker,{SECRET}", "line 2 .* the value of debug"),
        (f"partitioner={SECRET}", "line 2 .* the value of partitioner"),
        ("socket.timeout.ms=98765432", "line 2 .* The range is 10..300000"),
        (f"plugin.library.paths={SECRET}", "line 2 .* the value of plugin.library.paths"),
        (f'sasl.jaas.config=Module required password="{SECRET}";', "line 2 .* JAAS"),
        (f"bootstrap.servers=user:{SECRET}@localhost:1", "line 2 .* list of host:port"),
        (f"bootstrap.servers=localhost:1 sasl.password={SECRET}", "line 2 .* list of host:port"),
        (f"error_cb={SECRET}", "line 2 .* cannot be set in a file"),
        (f"default.topic.config={SECRET}", "line 2 .* cannot be set in a file"),
        (f"security.protocol=SASL_PLAINTEXT\nsasl.mechanism={SECRET}", "Unsupported SASL mechanism"),
        (f"partition.assignment.strategy=range,{SECRET}", "Unsupported partition.assignment.strategy"),
    ],
)
def test_invalid_line_is_reported_without_its_secret(write_properties, text, expected_message):
    with pytest.raises(InputError, match=expected_message) as caught:
        KafkaCluster(write_properties(text)).fetch_metadata("topic")
    output = "".join(traceback.format_exception(caught.value))
    assert SECRET not in output
    assert "98765432" not in output


def test_command_does_not_print_a_secret_after_a_colon(cli, write_properties):
    result = cli("status", env=build_environment(write_properties(f"sasl.password:{SECRET}==")), fails=True)
    assert "line 2" in result.stderr
    assert SECRET not in result.stdout + result.stderr


def test_connection_error_and_debug_log_omit_the_secret(cli, write_properties):
    settings = write_properties(f"{OAUTH_LINES}\nsasl.oauthbearer.config={SECRET}\nsasl.password={SECRET}\ndebug=all")
    result = cli("status", env=build_environment(settings), fails=True)
    assert "refused the connection: Failed to acquire SASL OAUTHBEARER token" in result.stderr
    assert "sasl.password" in result.stderr
    assert SECRET not in result.stdout + result.stderr


def test_valid_lines_are_read_unchanged(write_properties):
    expected = {
        "bootstrap.servers": "SASL_SSL://broker-1.example:9093, [::1]:9092,kafka_2",
        "sasl.password": "a=b:c #d==",
        "acks": "all",
    }
    settings = write_properties("\r\n".join(f" {name} = {value}" for name, value in expected.items()))
    assert read_properties_file(settings.kafka_config) == expected


def test_redaction_keeps_the_words_that_explain_an_error():
    properties = {"security.protocol": "SSL", "ssl.ca.location": "/etc/certificate.pem", "ssl.key.password": "1234"}
    text = "SSL handshake failed: certificate verify failed"
    assert redact_secrets(f"{text} 1234", properties) == f"{text} [redacted]"
