"""The status check, and the messages for misconfigured services."""

import json

import pytest

from fraudline.cli.local_services.ports import find_free_port


def test_check_passes_only_while_a_worker_runs(live, synthetic_model):
    initial_status = json.loads(live.run_command("status", "--check", "--json", fails=True).stdout)
    assert initial_status.items() >= {"scored": 0, "threshold": None, "workers": []}.items()
    worker = live.start_worker(synthetic_model)
    worker.wait_for(lambda: not live.read_status().problems, "its registry entry")
    assert "not enough data" in live.run_command("status", "--check").stdout
    assert worker.stop() == 0
    assert live.read_status().problems == ["No worker is running."]


@pytest.mark.parametrize(("flag", "template"), [("--kafka", "127.0.0.1:{}"), ("--redis", "redis://127.0.0.1:{}")])
def test_error_for_a_closed_port_names_the_address_and_the_fix(live, flag, template):
    port = find_free_port()
    message = live.run_command("status", flag, template.format(port), fails=True).stderr
    assert f"127.0.0.1:{port} does not answer" in message
    assert "fraudline services" in message
    assert flag in message


def test_permanent_redis_error_stops_the_worker_instead_of_being_retried(live, synthetic_model):
    live.redis.execute_command("ACL SETUSER no-time on >secret ~* +@all -time")
    missing_database_url = live.settings.redis.replace("/0", "/99")
    restricted_user_url = live.settings.redis.replace("//", "//no-time:secret@")
    for url in (missing_database_url, restricted_user_url):
        result = live.run_command("detect", "--model", synthetic_model, "--redis", url, fails=True)
        assert "rejected a request" in result.stderr
