"""Tests of the onnxruntime configuration."""

import os
import subprocess
import sys

PRINT_TELEMETRY_SETTING_SCRIPT = """
import os, sys
settings_at_import = []
def record_setting(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        settings_at_import.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(record_setting)
import fraudline.detector.model.onnx_session
print(settings_at_import[0])
"""


def test_telemetry_is_disabled_before_onnxruntime_is_imported():
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", PRINT_TELEMETRY_SETTING_SCRIPT]
    assert subprocess.check_output(command, env=environment, text=True) == "1\n"
