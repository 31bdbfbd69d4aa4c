"""Serialization of ONNX nodes as a model that `OnnxSession` and other runtimes can load."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

# Old versions are pinned so that every runtime can load the model and the bytes do not depend on the onnx release.
IR_VERSION = 8
OPSET_VERSIONS = {"": 18, "ai.onnx.ml": 3}


def serialize_graph(
    nodes: Sequence[NodeProto],
    input_width: int | None,
    output_widths: Mapping[str, int],
    constants: Mapping[str, NDArray[Any]] | None = None,
) -> bytes:
    """Serialize `nodes` and their named `constants` as an ONNX model.

    The input is a matrix named "inputs" with `input_width` columns, or with any number if that is None.
    `output_widths` maps the name of each output matrix to its column count.
    """
    graph = helper.make_graph(
        nodes,
        "fraudline",
        [_make_matrix_info("inputs", input_width)],
        [_make_matrix_info(name, width) for name, width in output_widths.items()],
        [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid(domain, version) for domain, version in OPSET_VERSIONS.items()]
    serialized_model: bytes = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets).SerializeToString()
    return serialized_model


def _make_matrix_info(name: str, width: int | None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", width])
