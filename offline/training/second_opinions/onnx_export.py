"""Export of the kernel methods as ONNX graphs, which a worker runs without scikit-learn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto, TensorProto, helper
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import rbf_kernel

from ....detector.arrays import Floats, Integers
from ..onnx_export import serialize_graph
from .boosting import WeightedSvm

# exp() of a lower exponent does not change a sum that includes 1, and subnormal results are slow to compute.
MIN_EXPONENT = -60.0


class _KernelGraphBuilder:
    """Builds a graph over the inputs at `column_indices`. The `add_` methods return the names of their output tensors.

    The graph computes in float64, because the values of a wide kernel are all close to 1 and float32 would lose the
    differences between them.
    """

    def __init__(self, input_width: int, column_indices: Integers) -> None:
        self._input_width = input_width
        self._nodes: list[NodeProto] = []
        self._constants: dict[str, NDArray[Any]] = {}
        gathered_inputs = self.add_node("Gather", "inputs", column_indices.astype(np.int64), axis=1)
        self._selected_inputs = self.add_node("Cast", gathered_inputs, to=TensorProto.DOUBLE)
        squared_inputs = self.add_node("Mul", self._selected_inputs, self._selected_inputs)
        self._squared_norms = self.add_row_sums(squared_inputs, len(column_indices))

    def add_node(self, operator: str, *operands: str | ArrayLike, **attributes: Any) -> str:
        """Apply `operator` with `attributes` to `operands`, each of which is a tensor name or a constant value."""
        input_names = [operand if isinstance(operand, str) else self.add_constant(operand) for operand in operands]
        output_name = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def add_constant(self, value: ArrayLike) -> str:
        """Add `value` as an initializer."""
        name = f"constant_{len(self._constants)}"
        self._constants[name] = np.asarray(value)
        return name

    def add_row_sums(self, matrix: str, width: int) -> str:
        """Sum each row of `matrix`, which has `width` columns."""
        # The summation order of ReduceSum depends on a row's memory alignment, so its result would vary with the batch.
        return self.add_node("MatMul", matrix, np.ones((width, 1)))

    def add_log_kernel(self, points: Floats, gamma: float, offsets: Floats | float = 0.0) -> tuple[str, str]:
        """Compute −`gamma`·‖x − point‖² + offset for each of `points` and `offsets`, as two terms.

        The value is the first term, which has one column per point, minus the second, which depends only on the row x.
        """
        bias = offsets - gamma * np.square(points).sum(axis=1)
        point_terms = self.add_node("Gemm", self._selected_inputs, 2 * gamma * points.T, bias)
        row_term = self.add_node("Mul", self._squared_norms, gamma)
        return point_terms, row_term

    def add_exp_of_difference(self, minuend: str, subtrahend: str) -> str:
        """Compute exp(`minuend` − `subtrahend`), with the exponent clipped to the range from `MIN_EXPONENT` to 0."""
        difference = self.add_node("Sub", minuend, subtrahend)
        return self.add_node("Exp", self.add_node("Clip", difference, MIN_EXPONENT, 0.0))

    def serialize_output(self, tensor_name: str, output_width: int) -> bytes:
        """Serialize the graph with the tensor `tensor_name`, of `output_width` columns, as its float32 output."""
        output_name = self.add_node("Cast", tensor_name, to=TensorProto.FLOAT)
        return serialize_graph(self._nodes, self._input_width, {output_name: output_width}, self._constants)


def build_projection_graph(projection: KernelPCA, input_width: int, column_indices: Integers) -> bytes:
    """Serialize a graph that applies `projection.transform` to the `column_indices` of `input_width` inputs."""
    landmarks = projection.X_fit_
    # The clip prevents division by zero: the eigenvalues are 0 if all landmarks are equal.
    axes = projection.eigenvectors_ / np.sqrt(projection.eigenvalues_.clip(1e-9))
    # Kernel centering is linear, so it is merged into the weights and bias of the single matrix product.
    axes -= axes.mean(axis=0)
    bias = -rbf_kernel(landmarks, gamma=projection.gamma).mean(axis=0) @ axes
    builder = _KernelGraphBuilder(input_width, column_indices)
    kernel_values = builder.add_exp_of_difference(*builder.add_log_kernel(landmarks, projection.gamma))
    return builder.serialize_output(builder.add_node("Gemm", kernel_values, axes, bias), axes.shape[1])


def build_svm_ensemble_graph(weighted_svms: Sequence[WeightedSvm], input_width: int, column_indices: Integers) -> bytes:
    """Serialize a graph for the weighted mean score of `weighted_svms` on the `column_indices` of `input_width` inputs.

    Each SVM's score is from 0 to 1, and exceeds 0.5 outside its boundary. An SVM's decision function saturates close to
    the boundary, so all distant outliers would tie. The score is therefore the rescaled softsign of
    log(ρ / Σ αᵢ·K(x, xᵢ)), which has the same boundary and ranking but keeps increasing with distance.
    """
    builder = _KernelGraphBuilder(input_width, column_indices)
    weighted_scores = []
    for svm, weight in weighted_svms:
        log_coefficients = np.log(svm.dual_coef_[0] / svm.offset_[0])
        point_terms, row_term = builder.add_log_kernel(svm.support_vectors_, svm.gamma, log_coefficients)
        # This is a log-sum-exp: subtracting the maximum keeps the sum from underflowing.
        max_term = builder.add_node("ReduceMax", point_terms, [1])
        exp_sum = builder.add_row_sums(builder.add_exp_of_difference(point_terms, max_term), len(log_coefficients))
        margin = builder.add_node("Sub", builder.add_node("Sub", row_term, max_term), builder.add_node("Log", exp_sum))
        softsign = builder.add_node("Div", margin, builder.add_node("Add", builder.add_node("Abs", margin), 1.0))
        weighted_scores.append(builder.add_node("Mul", softsign, weight / 2))
    return builder.serialize_output(builder.add_node("Sum", *weighted_scores, 0.5), 1)
