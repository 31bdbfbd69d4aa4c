"""The autoencoder of the AE-PRF paper, trained with numpy and exported as an ONNX graph."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from onnx import helper

from ...detector.arrays import Floats32, Integers
from .onnx_export import serialize_graph

# The paper's hidden layer widths for its 30 inputs. Other input widths scale them proportionally.
PAPER_INPUT_WIDTH = 30
PAPER_HIDDEN_WIDTHS = (26, 20, 18, 20, 26)
# Scaling stops at this input width, where the widest layer has 64 units, because the cost is quadratic in the width.
MAX_SCALED_INPUT_WIDTH = 74
CODE_LAYER_INDEX = 2

L1_PENALTY = 1e-5
LEARNING_RATE = 3e-3
BATCH_SIZE = 256
# A shorter epoch improves the loss so little that early stopping would trigger immediately.
MIN_BATCHES_PER_EPOCH = 30
MAX_BATCHES_PER_EPOCH = 200
MAX_EPOCHS = 40
# More passes over the rows overfit a small table, and the higher error on new rows is then reported as drift.
MAX_DATA_PASSES = 100
# Training stops after this many consecutive epochs that reduce the validation loss by less than the minimum.
EARLY_STOPPING_PATIENCE = 3
MIN_RELATIVE_IMPROVEMENT = 0.01
MAX_VALIDATION_ROWS = 5000

type FeatureGroup = Literal["inputs", "axes", "code", "residual", "error"]
type Layer = tuple[Floats32, Floats32]  # (weights, bias)


@dataclass(frozen=True)
class Autoencoder:
    """A dense network with tanh on the first layer and ReLU on the other hidden layers.

    The output layer is linear, because inputs can be negative.
    """

    layers: Sequence[Layer]

    def compute_activations(self, inputs: Floats32) -> list[Floats32]:
        """Return the output of each layer for `inputs`. The last one is the reconstruction."""
        activations = []
        activation = inputs
        for layer_index, (weights, bias) in enumerate(self.layers):
            activation = activation @ weights
            activation += bias
            if layer_index == 0:
                np.tanh(activation, out=activation)
            elif layer_index < len(self.layers) - 1:
                np.maximum(activation, 0, out=activation)
            activations.append(activation)
        return activations

    def to_onnx(
        self, feature_groups: Sequence[FeatureGroup], axes: Floats32 | None = None, extra_input_count: int = 0
    ) -> bytes:
        """Serialize a graph with two outputs: `features`, the concatenated `feature_groups`, and `error`.

        `error` is each row's mean squared reconstruction error. The group "residual" is the signed error of each input,
        and the group "axes" is the projection of the inputs onto the columns of `axes`. The graph takes
        `extra_input_count` more inputs after those of the network, which reach only the groups "inputs" and "axes".
        """
        input_width, code_width = len(self.layers[0][0]), len(self.layers[CODE_LAYER_INDEX][1])
        constants: dict[str, Floats32 | Integers] = {"mean": np.full((input_width, 1), 1 / input_width, np.float32)}
        group_widths = {
            "inputs": input_width + extra_input_count,
            "code": code_width,
            "residual": input_width,
            "error": 1,
        }
        nodes = []
        if axes is not None and "axes" in feature_groups:
            constants["directions"] = axes
            group_widths["axes"] = axes.shape[1]
            nodes.append(helper.make_node("MatMul", ["inputs", "directions"], ["axes"]))
        network_input_name = "network_inputs" if extra_input_count else "inputs"
        if extra_input_count:
            constants["network_columns"] = np.arange(input_width)
            nodes.append(helper.make_node("Gather", ["inputs", "network_columns"], [network_input_name], axis=1))
        tensor_name = network_input_name
        for layer_index, (weights, bias) in enumerate(self.layers):
            weights_name, bias_name, sum_name = f"weights{layer_index}", f"bias{layer_index}", f"sum{layer_index}"
            constants |= {weights_name: weights, bias_name: bias}
            nodes.append(helper.make_node("Gemm", [tensor_name, weights_name, bias_name], [sum_name]))
            if layer_index < len(self.layers) - 1:
                tensor_name = "code" if layer_index == CODE_LAYER_INDEX else f"layer{layer_index}"
                nodes.append(helper.make_node("Tanh" if layer_index == 0 else "Relu", [sum_name], [tensor_name]))
            else:
                tensor_name = sum_name
        nodes += [
            helper.make_node("Sub", [tensor_name, network_input_name], ["residual"]),
            helper.make_node("Mul", ["residual", "residual"], ["squared"]),
            helper.make_node("MatMul", ["squared", "mean"], ["error"]),
            helper.make_node("Concat", feature_groups, ["features"], axis=1),
        ]
        feature_count = sum(group_widths[group] for group in feature_groups)
        return serialize_graph(nodes, group_widths["inputs"], {"features": feature_count, "error": 1}, constants)


def compute_hidden_widths(input_width: int) -> list[int]:
    """Scale the paper's hidden layer widths to `input_width`."""
    capped_width = min(input_width, MAX_SCALED_INPUT_WIDTH)
    return [max(2, round(width * capped_width / PAPER_INPUT_WIDTH)) for width in PAPER_HIDDEN_WIDTHS]


def fit_autoencoder(inputs: Floats32, seed: int) -> Autoencoder:
    """Train an autoencoder on `inputs` with Adam, deterministically for a given `seed`.

    The loss is the mean squared error plus an L1 penalty on the first layer's weights. A tenth of the rows, up to
    `MAX_VALIDATION_ROWS`, is held out for early stopping.
    """
    rng = np.random.default_rng(seed)
    row_count, input_width = inputs.shape
    validation_count = np.clip(row_count // 10, 1, MAX_VALIDATION_ROWS)
    validation_indices, training_indices = np.split(rng.permutation(row_count), [validation_count])
    validation_inputs = inputs[validation_indices]

    # All layers are views of one flat array, so an Adam step takes only a few vector operations.
    shapes = list(pairwise([input_width, *compute_hidden_widths(input_width), input_width]))
    parameters, gradient, first_moment, second_moment = np.zeros((4, sum(_count_layer_parameters(shapes))), np.float32)
    network = Autoencoder(_create_layer_views(parameters, shapes))
    layer_gradients = _create_layer_views(gradient, shapes)
    for weights, _ in network.layers:
        # Glorot uniform initialization.
        weights[:] = rng.uniform(-1, 1, weights.shape) * (6 / sum(weights.shape)) ** 0.5

    batch_count = np.clip(math.ceil(len(training_indices) / BATCH_SIZE), MIN_BATCHES_PER_EPOCH, MAX_BATCHES_PER_EPOCH)
    epoch_count = np.clip(MAX_DATA_PASSES * len(training_indices) // (batch_count * BATCH_SIZE), 1, MAX_EPOCHS)
    best_parameters, best_loss = parameters.copy(), np.inf
    step_count = epochs_without_improvement = 0
    for _ in range(epoch_count):
        for batch_indices in rng.choice(training_indices, (batch_count, BATCH_SIZE)):
            _compute_gradients(network, inputs[batch_indices], layer_gradients)
            step_count += 1
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += 0.001 * (gradient * gradient - second_moment)
            step_size = LEARNING_RATE * (1 - 0.999**step_count) ** 0.5 / (1 - 0.9**step_count)
            parameters -= step_size * first_moment / np.sqrt(second_moment + 1e-14)
        loss = float(np.square(network.compute_activations(validation_inputs)[-1] - validation_inputs).mean())
        has_improved = loss < best_loss * (1 - MIN_RELATIVE_IMPROVEMENT)
        epochs_without_improvement = 0 if has_improved else epochs_without_improvement + 1
        if loss < best_loss:
            best_parameters, best_loss = parameters.copy(), loss
        if epochs_without_improvement == EARLY_STOPPING_PATIENCE:
            break
    return Autoencoder(_create_layer_views(best_parameters, shapes))


def _count_layer_parameters(shapes: Sequence[tuple[int, int]]) -> list[int]:
    return [(fan_in + 1) * fan_out for fan_in, fan_out in shapes]


def _create_layer_views(flat_array: Floats32, shapes: Sequence[tuple[int, int]]) -> list[Layer]:
    """Split `flat_array` into a weight view and a bias view for each (fan-in, fan-out) pair in `shapes`."""
    segments = np.split(flat_array, np.cumsum(_count_layer_parameters(shapes))[:-1])
    matrices = [segment.reshape(-1, fan_out) for segment, (_, fan_out) in zip(segments, shapes, strict=True)]
    return [(matrix[:-1], matrix[-1]) for matrix in matrices]


def _compute_gradients(network: Autoencoder, batch: Floats32, gradients: Sequence[Layer]) -> None:
    """Backpropagate the loss of `network` on `batch`, overwriting `gradients`."""
    *layer_inputs, reconstruction = batch, *network.compute_activations(batch)
    delta = (reconstruction - batch) * (2 / batch.size)
    for layer_index in reversed(range(len(gradients))):
        layer_input = layer_inputs[layer_index]
        weight_gradient, bias_gradient = gradients[layer_index]
        np.matmul(layer_input.T, delta, out=weight_gradient)
        delta.sum(0, out=bias_gradient)
        if layer_index > 0:
            delta = delta @ network.layers[layer_index][0].T
            # The derivative of the previous layer's activation: ReLU, or tanh for the first layer.
            delta *= layer_input > 0 if layer_index > 1 else 1 - layer_input * layer_input
    gradients[0][0][:] += L1_PENALTY * np.sign(network.layers[0][0])
