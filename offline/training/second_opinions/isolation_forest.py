"""The isolation forest, which scores a row as anomalous if few random splits isolate it."""

import numpy as np
from sklearn.ensemble import IsolationForest

from ....detector.arrays import Floats, Floats32, Integers
from ....detector.model.forest import Forest
from ..tree_conversion import concat_trees, convert_tree

TREE_COUNT = 100


def fit_isolation_forest(inputs: Floats32, seed: int) -> IsolationForest:
    """Fit an isolation forest on `inputs`, deterministically for a given `seed`."""
    return IsolationForest(n_estimators=TREE_COUNT, random_state=seed).fit(inputs)


def convert_isolation_forest(fitted_forest: IsolationForest, column_indices: Integers | None = None) -> Forest:
    """Convert `fitted_forest` to a forest whose leaves sum to the mean path length divided by the expected one.

    `column_indices`, if given, maps the feature indices of `fitted_forest` to input columns.
    """
    expected_path_length = float(_compute_expected_path_length(np.array(fitted_forest.max_samples_)))
    normalizer = len(fitted_forest.estimators_) * max(expected_path_length, 1.0)
    converted_trees = []
    for estimator in fitted_forest.estimators_:
        tree = estimator.tree_
        path_lengths = tree.compute_node_depths() - 1 + _compute_expected_path_length(tree.n_node_samples)
        converted_trees.append(convert_tree(tree, path_lengths / normalizer, column_indices))
    return concat_trees(converted_trees)


def _compute_expected_path_length(row_counts: Integers) -> Floats:
    """Return the mean number of further splits that isolate one row in a node, for each of `row_counts`."""
    clipped_counts = np.maximum(row_counts, 2)
    approximation = 2 * (np.log(clipped_counts - 1) + np.euler_gamma - (clipped_counts - 1) / clipped_counts)
    return np.where(row_counts > 2, approximation, row_counts - 1.0)
