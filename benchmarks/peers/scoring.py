"""Scores with a model directory but without Fraudline: numpy for scaling and the ensemble, any runtime for forests.

It supports numeric tables without missing values, such as CCFD. Peers run in separate environments, so this module
must not import Fraudline.
"""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Otherwise onnxruntime sends telemetry to Microsoft as soon as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

type Matrix = NDArray[np.floating]
type ForestPredictor = Callable[[Matrix], Matrix]  # returns each row's sum of leaf values

ISOLATION_FOREST = "opinion-trees"
# onnxruntime's intra-op thread count, and whether its threads spin between calls.
THREAD_SETTINGS = {"one thread": (1, False), "all cores": (0, False), "all cores, spinning": (0, True)}


def create_session(path: Path, thread_setting: str = "one thread") -> Any:
    """Load the ONNX file at `path` with `thread_setting`, a key of THREAD_SETTINGS."""
    thread_count, allow_spinning = THREAD_SETTINGS[thread_setting]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(allow_spinning)))
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def load_onnx_forest(model_directory: Path, thread_setting: str, name: str) -> ForestPredictor:
    """Load the forest `name` of `model_directory` into onnxruntime, with `thread_setting`."""
    run_session = create_session(model_directory / f"{name}.onnx", thread_setting).run
    return lambda features: run_session(["sum"], {"inputs": features})[0]


class Scorer:
    """The model in `model_directory`, with each forest loaded by name through `load_forest`."""

    def __init__(self, model_directory: Path, load_forest: Callable[[str], ForestPredictor]) -> None:
        manifest = json.loads((model_directory / "manifest.json").read_bytes())
        fields = manifest["schema"]["fields"]
        kinds = [field["kind"] for field in fields]
        self.field_names: list[str] = [field["name"] for field in fields]
        self.time_column, self.amount_column = kinds.index("time"), kinds.index("amount")
        self.threshold: float = manifest["threshold"]
        # The last 101 quantiles are percentiles 99 to 100, in steps of 0.01.
        self.agreement_threshold: float = manifest["opinion"]["quantiles"][-101]
        self.anomaly_threshold: float = manifest["opinion"]["quantiles"][-11]
        self._centers = np.array([scaling["center"] for scaling in manifest["scalings"]])
        self._inverse_scales = 1 / np.array([scaling["spread"] for scaling in manifest["scalings"]])
        self._encoder = create_session(model_directory / "encoder.onnx")
        self._encoder_output_names = [self._encoder.get_outputs()[0].name]
        self._bias = manifest["blend"]["bias"]
        self._members = [(member, load_forest(member["name"])) for member in manifest["blend"]["members"]]
        self._isolation_forest = load_forest(ISOLATION_FOREST)

    def score_rows(self, values: Matrix) -> tuple[Matrix, Matrix]:
        """Return the fraud probability and the anomaly score of each row of `values`."""
        inputs, row_count = self._build_inputs(values), len(values)
        (features,) = self._encoder.run(self._encoder_output_names, {"inputs": inputs})
        leaf_sums = [forest(features).ravel().astype(np.float64) for _, forest in self._members]
        probabilities = self._combine_members(leaf_sums)[:row_count]
        return probabilities, np.exp2(-self._isolation_forest(inputs).ravel()[:row_count])

    def _build_inputs(self, values: Matrix) -> Matrix:
        scaled, amounts = values.copy(), values[:, self.amount_column]
        scaled[:, self.time_column] = values[:, self.time_column] % 86_400 / 3600
        scaled[:, self.amount_column] = np.copysign(np.log1p(np.abs(amounts)), amounts)
        scaled -= self._centers
        scaled *= self._inverse_scales
        # Pad to a multiple of 16 rows: onnxruntime rounds a partial block differently, which could change a branch.
        inputs = np.zeros((len(values) + -len(values) % 16, len(self.field_names)), np.float32)
        inputs[: len(values)] = scaled
        return inputs

    def _combine_members(self, leaf_sums: Sequence[Matrix]) -> Matrix:
        if self._bias is None:
            return leaf_sums[0]
        log_odds = np.full(len(leaf_sums[0]), self._bias)
        for (member, _), output in zip(self._members, leaf_sums, strict=True):
            if member["sums_to"] == "share":
                output = np.log((output + member["floor"]) / (1 - output + member["floor"]))
            log_odds += member["weight"] * output
        probabilities: Matrix = 1 / (1 + np.exp(-log_odds))
        return probabilities
