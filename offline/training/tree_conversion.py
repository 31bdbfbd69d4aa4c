"""Conversion of scikit-learn trees to a `Forest`, and of a `Forest` to ONNX."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from ...detector.arrays import Floats, Floats32, Mask
from ...detector.model.forest import LEAF, NODE_DTYPE, Forest
from .onnx_export import serialize_graph

type Nodes = NDArray[Any]
type Indices = NDArray[np.integer]


def round_down_to_float32(thresholds: Floats) -> Floats32:
    """Round `thresholds` down to float32.

    scikit-learn compares float32 inputs with float64 thresholds. Rounding down preserves every such comparison.
    """
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _build_nodes(
    is_split: Mask, feature: Indices, threshold: Floats, left: Indices, right: Indices, value: Floats
) -> Nodes:
    nodes = np.zeros(len(is_split), NODE_DTYPE)
    nodes["feature"] = np.where(is_split, feature, LEAF)
    nodes["threshold"] = np.where(is_split, round_down_to_float32(threshold), 0)
    nodes["left"], nodes["right"] = left, right
    nodes["value"] = np.where(is_split, 0, value)
    return nodes


def convert_tree(tree: Any, node_values: Floats, column_indices: Indices | None = None) -> Nodes:
    """Convert `tree`, the `tree_` attribute of a fitted estimator, taking its leaf outputs from `node_values`.

    `column_indices`, if given, maps the tree's feature indices to the forest's.
    """
    is_split = tree.children_left >= 0
    feature = tree.feature if column_indices is None else column_indices[tree.feature.clip(0)]
    return _build_nodes(is_split, feature, tree.threshold, tree.children_left, tree.children_right, node_values)


def concat_trees(trees: Iterable[Nodes]) -> Forest:
    """Concatenate `trees`, whose child indices are relative to their own roots, into a forest."""
    tree_list = list(trees)
    nodes = np.concatenate(tree_list)
    node_counts = [len(tree) for tree in tree_list]
    root_indices = np.repeat(np.cumsum(node_counts) - node_counts, node_counts)
    for child in ("left", "right"):
        nodes[child] = np.where(nodes["feature"] == LEAF, LEAF, nodes[child] + root_indices)
    return Forest(nodes)


def convert_bagged_forest(classifier: Any) -> Forest:
    """Convert a binary random forest or extra trees `classifier`. The leaves sum to `predict_proba(...)[:, 1]`."""
    trees = [estimator.tree_ for estimator in classifier.estimators_]
    return concat_trees(convert_tree(tree, tree.value[:, 0, 1] / len(trees)) for tree in trees)


def convert_boosted_forest(classifier: Any) -> Forest:
    """Convert a histogram gradient boosting `classifier`. The leaves sum to its `decision_function`.

    The baseline prediction is added to the leaves of the first tree.
    """
    # scikit-learn has no public API for these trees. A property test checks the conversion against its predictions.
    trees = [
        _build_nodes(
            is_split=nodes["is_leaf"] == 0,
            feature=nodes["feature_idx"],
            threshold=nodes["num_threshold"],
            left=nodes["left"],
            right=nodes["right"],
            value=nodes["value"],
        )
        for nodes in (predictor.nodes for (predictor,) in classifier._predictors)
    ]
    trees[0]["value"][trees[0]["feature"] == LEAF] += classifier._baseline_prediction.item()
    return concat_trees(trees)


def truncate_forest(forest: Forest, tree_count: int) -> Forest:
    """Return the first `tree_count` trees of `forest`, or all of them if it has no more."""
    return Forest(forest.nodes[: forest.roots[tree_count]]) if tree_count < len(forest.roots) else forest


def export_forest_to_onnx(forest: Forest) -> bytes:
    """Serialize `forest` for other runtimes, as a TreeEnsembleRegressor that maps features to the sum of leaves."""
    nodes = forest.nodes
    is_leaf = nodes["feature"] == LEAF
    tree_ids = np.searchsorted(forest.roots, np.arange(len(nodes)), "right") - 1
    root_indices = forest.roots[tree_ids]
    node_ids = np.arange(len(nodes)) - root_indices
    regressor = helper.make_node(
        "TreeEnsembleRegressor",
        ["inputs"],
        ["sum"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_featureids=nodes["feature"].clip(0).tolist(),
        nodes_values=nodes["threshold"].tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_truenodeids=np.where(is_leaf, 0, nodes["left"] - root_indices).tolist(),
        nodes_falsenodeids=np.where(is_leaf, 0, nodes["right"] - root_indices).tolist(),
        target_treeids=tree_ids[is_leaf].tolist(),
        target_nodeids=node_ids[is_leaf].tolist(),
        target_ids=[0] * int(is_leaf.sum()),
        target_weights=nodes["value"][is_leaf].tolist(),
    )
    return serialize_graph([regressor], None, {"sum": 1})
