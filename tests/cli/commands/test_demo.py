"""`fraudline demo`, run as a process."""

import csv
import io
import re
import signal
import urllib.error
import urllib.request

import psutil
import pytest

from fraudline.cli.local_services.ports import find_free_port
from fraudline.stream.settings import Settings
from tests.support import processes


def test_demo_on_ccfd_prints_the_same_alerts_as_score_and_a_summary(cli, ccfd, ccfd_model):
    ignored_settings = {"FRAUDLINE_KAFKA": f"127.0.0.1:{find_free_port()}", "FRAUDLINE_NAMESPACE": "not allowed"}
    output = cli("demo", "--data", ccfd, "--speed", "max", env=ignored_settings).stdout
    scores = csv.DictReader(io.StringIO(cli("score", ccfd, "--model", ccfd_model, "--day", 2).stdout))
    expected_alerts = [(row["id"], f"{float(row['probability']):.4g}") for row in scores if row["alert"] == "1"]
    assert sorted(re.findall(r"(creditcard-\d+)  p (\S+)", output)) == sorted(expected_alerts)
    assert "140,021 scored, 0 dead letters" in output
    summary_counts = re.findall(r"(?:Frauds caught|Frauds missed|False alarms) +(\d+)", output)
    caught_count, missed_count, false_alarm_count = map(int, summary_counts)
    assert caught_count + missed_count == 211
    assert caught_count + false_alarm_count == len(expected_alerts)


def test_demo_falls_back_to_synthetic_data_and_sigint_stops_its_children(tmp_path, monkeypatch):
    offline_variables = {"FRAUDLINE_DATA_URL": f"http://127.0.0.1:{find_free_port()}/", "XDG_CACHE_HOME": str(tmp_path)}
    build_environment = processes.build_environment
    monkeypatch.setattr(
        processes, "build_environment", lambda settings: build_environment(settings) | offline_variables
    )
    demo = processes.Command(Settings(), tmp_path, "demo")
    try:
        demo.wait_for_output(r"synthetic-\d+  p ")
        assert "SYNTHETIC" in demo.output
        dashboard_url = demo.wait_for_output(r"dashboard is at (\S+)")[1]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
        with pytest.raises(urllib.error.HTTPError, match="401") as error_info:
            opener.open(dashboard_url.partition("?")[0])
        error_info.value.close()
        with opener.open(dashboard_url) as response:
            assert b"Recent alerts" in response.read()
        children = psutil.Process(demo.pid).children(recursive=True)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 130
        assert "Traceback" not in demo.output
        assert [child for child in children if child.is_running()] == []
    finally:
        demo.stop(timeout_seconds=0)


def test_demo_of_cards_catches_fraud_with_warm_history(cli):
    result = cli("demo", "--cards", "--speed", "max")
    assert "SYNTHETIC card traffic" in result.stderr
    assert re.search(r"Days 59-60 of the synthetic card traffic: [\d,]+ scored, 0 dead letters", result.stdout)
    assert re.search(r"because .*(card|merchant)_\w+ = ", result.stdout)
    assert "cold history" not in result.stdout
    assert re.search(r"Frauds caught +[1-9]", result.stdout)
