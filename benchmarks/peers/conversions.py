"""Converts a model's forests, node for node, to scikit-learn estimators and to Treelite's compiled trees."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tl2cgen
import treelite
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

from fraudline.detector.arrays import Floats32
from fraudline.detector.model.forest import LEAF, Forest
from fraudline.detector.model.model import Model

from .scoring import ISOLATION_FOREST


def get_forests_by_name(model: Model) -> dict[str, Forest]:
    """Return the ensemble members of `model` and then its isolation forest, keyed by the stem of their ONNX files."""
    second_opinion = model.second_opinion
    assert second_opinion.forest and not second_opinion.session, "The peers support only the default second opinion."
    names = [member.name for member in model.manifest.ensemble.members]
    return dict(zip(names, model.classifier.forests, strict=True)) | {ISOLATION_FOREST: second_opinion.forest}


def convert_to_sklearn(forest: Forest, feature_count: int) -> RandomForestRegressor:
    """Return a regressor of `feature_count` features that predicts the sum of the leaves of `forest`."""
    tree_count = len(forest.roots)
    # Fitting one dummy row creates the estimators, whose trees are then replaced.
    regressor = RandomForestRegressor(tree_count, n_jobs=-1).fit(np.zeros((1, feature_count)), [0])
    for estimator, nodes in zip(regressor.estimators_, _iterate_trees(forest), strict=True):
        tree_class, arguments, state = estimator.tree_.__reduce__()
        estimator.tree_ = tree_class(*arguments)  # Only an empty tree accepts a state.
        sklearn_nodes = np.zeros(len(nodes), state["nodes"].dtype)
        sklearn_nodes["left_child"], sklearn_nodes["right_child"] = nodes["left"], nodes["right"]
        sklearn_nodes["feature"], sklearn_nodes["threshold"] = nodes["feature"], nodes["threshold"]
        # The regressor averages its trees, so the leaves are scaled to make that mean equal the sum.
        values = nodes["value"].reshape(-1, 1, 1) * tree_count
        estimator.tree_.__setstate__(state | {"node_count": len(nodes), "nodes": sklearn_nodes, "values": values})
    return regressor


def compile_forest(forest: Forest, sample: Floats32, library_path: Path) -> None:
    """Compile `forest` to `library_path` with GCC for this CPU, using branch frequencies measured on `sample`.

    tl2cgen's `quantize` option is not used, because it was no faster.
    """
    model, annotation_path = _convert_to_treelite(forest, sample.shape[1]), library_path.with_suffix(".json")
    tl2cgen.annotate_branch(model, tl2cgen.DMatrix(sample), annotation_path)
    parameters = {"annotate_in": str(annotation_path), "parallel_comp": os.process_cpu_count()}
    # tl2cgen logs to standard output, where the result tables go.
    with contextlib.redirect_stdout(io.StringIO()):
        tl2cgen.export_lib(model, "gcc", library_path, parameters, options=["-march=native"])


def _iterate_trees(forest: Forest) -> Iterator[NDArray[Any]]:
    """Yield each tree's nodes, with child indices relative to its root."""
    for root, nodes in zip(forest.roots, np.split(forest.nodes.copy(), forest.roots[1:]), strict=True):
        for side in ("left", "right"):
            nodes[side] = np.where(nodes["feature"] == LEAF, LEAF, nodes[side] - root)
        yield nodes


def _convert_to_treelite(forest: Forest, feature_count: int) -> treelite.Model:
    tree_count = len(forest.roots)
    metadata = Metadata(
        feature_count, "kRegressor", average_tree_output=False, num_target=1, num_class=[1], leaf_vector_shape=(1, 1)
    )
    builder = ModelBuilder(
        threshold_type="float32",
        leaf_output_type="float32",
        metadata=metadata,
        tree_annotation=TreeAnnotation(tree_count, target_id=[0] * tree_count, class_id=[0] * tree_count),
        postprocessor=PostProcessorFunc("identity"),
        base_scores=[0.0],
    )
    for nodes in _iterate_trees(forest):
        builder.start_tree()
        for node_index, (feature, threshold, left, right, value) in enumerate(nodes.tolist()):
            builder.start_node(node_index)
            if feature == LEAF:
                builder.leaf(value)
            else:
                builder.numerical_test(
                    feature, threshold, default_left=False, opname="<=", left_child_key=left, right_child_key=right
                )
            builder.end_node()
        builder.end_tree()
    return builder.commit()
