"""The worker's probes and metrics, and the dashboard's JSON endpoints."""

import json
import re
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.contracts.comparison import assert_includes, assert_released_shape
from tests.contracts.documents import DASHBOARD_ENDPOINTS
from tests.contracts.inputs import STORED_MODEL, STORED_MODEL_ID
from tests.contracts.stream_scenario import DASHBOARD_TOKEN, request_json
from tests.support.processes import Worker

# The type of each metric, a sample's labels, and that sample's value where the scenario determines it.
METRICS = {
    "fraudline_events_total": ("counter", {}, 152),
    "fraudline_alerts_total": ("counter", {}, 27),
    "fraudline_anomalies_total": ("counter", {}, 1),
    "fraudline_dead_letters_total": ("counter", {"cause": "missing-field"}, 2),
    "fraudline_lost_records_total": ("counter", {}, 0),
    "fraudline_lag": ("gauge", {}, None),
    "fraudline_batch_seconds_bucket": ("histogram", {"le": "0.001"}, None),
    "fraudline_latency_seconds_bucket": ("histogram", {"le": "60.0"}, None),
    "fraudline_threshold": ("gauge", {}, 0.3),
    "fraudline_model_info": ("gauge", {"model": STORED_MODEL_ID}, 1),
    "fraudline_drift_psi": ("gauge", {"field": "(probability)"}, None),
    "fraudline_drifting": ("gauge", {"field": "(alert rate)"}, None),
    "fraudline_ready": ("gauge", {}, 1),
    "fraudline_redis_up": ("gauge", {}, 1),
    "process_cpu_seconds_total": ("counter", {}, None),
}


@pytest.fixture
def unavailable_redis_url():
    """The URL of a loopback port that is bound, but refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"redis://127.0.0.1:{reserved.getsockname()[1]}/0"


@pytest.mark.parametrize("name", METRICS)
def test_metric_keeps_its_name_type_and_labels(stream_outputs, name):
    expected_type, expected_labels, expected_value = METRICS[name]
    matches = [
        (family.type, sample.value)
        for family in text_string_to_metric_families(stream_outputs["/metrics"][1])
        for sample in family.samples
        if sample.name == name and expected_labels.items() <= sample.labels.items()
    ]
    assert {metric_type for metric_type, _ in matches} == {expected_type}
    if expected_value is not None:
        assert sum(value for _, value in matches) == expected_value


@pytest.mark.parametrize("path", ["/health", "/health/live"])
def test_ready_worker_keeps_its_health_body(stream_outputs, path):
    status_code, body = stream_outputs[path]
    assert status_code == 200
    assert_includes(json.loads(body), {"alive": True, "ready": True, "why_not": None})


def test_unready_worker_is_live_and_reports_the_reason(live, tmp_path, unavailable_redis_url):
    worker = Worker(
        live.settings, tmp_path, STORED_MODEL, "--port", 0, "--partitions", 1, "--redis", unavailable_redis_url
    )
    try:
        worker.wait_for(lambda: "waiting for Redis" in worker.get("/health")[1], "reporting the outage")
        for path, expected_status_code in (("/health", 503), ("/health/live", 200)):
            status_code, body = worker.get(path)
            assert status_code == expected_status_code
            assert_includes(json.loads(body), {"alive": True, "ready": False, "why_not": "waiting for Redis"})
    finally:
        worker.stop(0)


@pytest.mark.parametrize("endpoint", DASHBOARD_ENDPOINTS)
def test_dashboard_endpoint_keeps_its_json_shape(stream_outputs, endpoint):
    assert_released_shape(endpoint, stream_outputs[endpoint])


def test_dashboard_state_keeps_its_error_keys(live, unavailable_redis_url):
    dashboard = live.start_command(
        "dashboard", "--port", 0, "--token", DASHBOARD_TOKEN, "--redis", unavailable_redis_url
    )
    url = dashboard.wait_for(lambda: re.search(r"http://[\d.]+:\d+", dashboard.output), "printing its address")[0]
    errors = dashboard.wait_for(lambda: request_json(f"{url}/api/state")["troubles"], "reporting the outage")
    assert (type(errors[0]["headline"]), type(errors[0]["detail"])) == (str, str)
