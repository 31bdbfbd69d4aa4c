"""ONNX inference in which the result of a row does not depend on its batch."""

import os

import numpy as np

from ..arrays import Floats32

# Unless this is set before the import, onnxruntime stores a device id and sends usage telemetry to its vendor.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

# Batches are padded to a multiple of this row count. For a single row and for the remainder of a batch, onnxruntime
# would select other matrix routines, which round differently.
ROW_MULTIPLE = 16


class OnnxSession:
    """A single-threaded session for `onnx_bytes`, a graph from one float32 matrix, `inputs`, to float32 matrices."""

    def __init__(self, onnx_bytes: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # Memory patterns would retain an allocation plan for every distinct batch size.
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(onnx_bytes, options, providers=["CPUExecutionProvider"])
        self._output_names = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Floats32) -> list[Floats32]:
        """Return each output of the graph, with one row for each row of `inputs`."""
        row_count = len(inputs)
        if padding_row_count := -row_count % ROW_MULTIPLE:
            inputs = np.concatenate([inputs, np.zeros((padding_row_count, inputs.shape[1]), np.float32)])
        return [output[:row_count] for output in self._session.run(self._output_names, {"inputs": inputs})]
