"""The keys and value types of every `--json` output."""

import pytest

from tests.contracts.comparison import assert_released_shape
from tests.contracts.documents import OUTPUT_NAMES
from tests.contracts.offline_scenario import STUDY_FLAGS, run_study


@pytest.mark.parametrize("command", OUTPUT_NAMES)
def test_stream_command_keeps_its_json_shape(stream_outputs, command):
    assert_released_shape(command, stream_outputs[command])


def test_backtest_keeps_its_json_shape(offline_outputs):
    assert_released_shape("backtest", list(offline_outputs["backtest"].values()))


@pytest.mark.parametrize("name", STUDY_FLAGS)
def test_study_keeps_its_json_shape(cli, tmp_path, name):
    assert_released_shape(f"study {name}", run_study(cli, tmp_path, name))
