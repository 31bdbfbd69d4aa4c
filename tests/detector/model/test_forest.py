"""Tests of the forest kernel, against scikit-learn and onnxruntime."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    IsolationForest,
    RandomForestClassifier,
)
from threadpoolctl import threadpool_limits

from fraudline.detector.model.forest import LEAF, NODE_DTYPE, Forest
from fraudline.detector.model.onnx_session import OnnxSession
from fraudline.offline.training.second_opinions.isolation_forest import convert_isolation_forest
from fraudline.offline.training.tree_conversion import (
    convert_bagged_forest,
    convert_boosted_forest,
    export_forest_to_onnx,
    round_down_to_float32,
    truncate_forest,
)

FOREST_KINDS = ("random", "extra", "boosted", "isolation")


def fit_forest(kind, seed, feature_count=5, tree_count=8):
    """Return the training rows, the converted forest, and a function that computes its sums with scikit-learn."""
    rng = np.random.default_rng(seed)
    rows = (rng.normal(size=(200, feature_count)) * 10.0 ** rng.integers(-3, 4, feature_count)).astype(np.float32)
    if seed % 2:
        rows[:, -1] = rows[:, -1] > 0
    is_fraud = rows[:, 0] * rng.normal(1, 1, len(rows)) > rows[:, 0].std() / 2
    with threadpool_limits(1):
        if kind == "isolation":
            estimator = IsolationForest(n_estimators=tree_count, random_state=seed).fit(rows)
            return rows, convert_isolation_forest(estimator), lambda inputs: -np.log2(-estimator.score_samples(inputs))
        if kind == "boosted":
            estimator = HistGradientBoostingClassifier(max_iter=tree_count, min_samples_leaf=3).fit(rows, is_fraud)
            decision_function = threadpool_limits.wrap(limits=1)(estimator.decision_function)
            return rows, convert_boosted_forest(estimator), decision_function
    estimator_class = RandomForestClassifier if kind == "random" else ExtraTreesClassifier
    estimator = estimator_class(tree_count, min_samples_leaf=1 + seed % 3, random_state=seed).fit(rows, is_fraud)
    return rows, convert_bagged_forest(estimator), lambda inputs: estimator.predict_proba(inputs)[:, 1]


def add_boundary_rows(forest, rows):
    """Extend `rows` with rows that reach each split of `forest` at its threshold and at both adjacent float32s."""
    row_groups = [rows]
    rows_by_node = dict.fromkeys(forest.roots, rows)
    for node_index in np.flatnonzero(forest.nodes["feature"] != LEAF):
        feature, threshold, left, right, _ = forest.nodes[node_index].item()
        node_rows = rows_by_node[node_index]
        goes_left = node_rows[:, feature] <= threshold
        rows_by_node[left], rows_by_node[right] = node_rows[goes_left], node_rows[~goes_left]
        boundary_values = np.nextafter(np.float32(threshold), np.float32([-np.inf, threshold, np.inf]))
        boundary_rows = np.repeat(node_rows[:1], 3, axis=0)
        boundary_rows[:, feature] = boundary_values[: len(boundary_rows)]
        row_groups.append(boundary_rows)
    return np.concatenate(row_groups)


def build_stumps(leaf_values):
    """Return the nodes of one stump for each of `leaf_values`, which it outputs if feature 0 is positive."""
    nodes = []
    for value in leaf_values:
        root = len(nodes)
        nodes += [(0, 0, root + 1, root + 2, 0), (LEAF, 0, LEAF, LEAF, 0), (LEAF, 0, LEAF, LEAF, value)]
    return np.array(nodes, NODE_DTYPE)


@pytest.mark.parametrize("kind", FOREST_KINDS)
@settings(max_examples=12)
@given(seed=st.integers(0, 10_000), feature_count=st.integers(1, 9), tree_count=st.integers(1, 10))
def test_kernel_matches_scikit_learn_and_onnxruntime_at_every_split_boundary(kind, seed, feature_count, tree_count):
    training_rows, forest, compute_expected_sums = fit_forest(kind, seed, feature_count, tree_count)
    rows = add_boundary_rows(forest, training_rows)
    sums = forest.sum_leaves(rows)
    np.testing.assert_allclose(sums, compute_expected_sums(rows), rtol=0, atol=1e-7)
    np.testing.assert_allclose(sums, OnnxSession(export_forest_to_onnx(forest)).run(rows)[0][:, 0], rtol=0, atol=2e-6)


@given(st.floats(-1e30, 1e30))
def test_split_threshold_rounds_down_to_nearest_float32(threshold):
    (rounded,) = round_down_to_float32(np.array([threshold]))
    assert float(rounded) <= threshold < float(np.nextafter(rounded, np.float32(np.inf)))


def test_generic_cpu_target_gives_identical_sums(tmp_path):
    expected_lines = []
    for kind in FOREST_KINDS:
        training_rows, forest, _ = fit_forest(kind, seed=1)
        rows = add_boundary_rows(forest, training_rows)
        np.savez(tmp_path / kind, nodes=forest.nodes, rows=rows)
        expected_lines.append(str(forest.sum_leaves(rows).tolist()))
    script = (
        "import sys, numpy; from fraudline.detector.model.forest import Forest\n"
        "for case in map(numpy.load, sys.argv[1:]): print(Forest(case['nodes']).sum_leaves(case['rows']).tolist())"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-c", script, *(tmp_path / f"{kind}.npz" for kind in FOREST_KINDS)]
    assert subprocess.check_output(command, env=environment, text=True).splitlines() == expected_lines


@pytest.mark.parametrize("batch_size", [0, 1, 63, 64, 65, 129])
def test_sum_does_not_depend_on_batch_size(batch_size):
    rows, forest, _ = fit_forest("extra", seed=2)
    batch = slice(7, 7 + batch_size)
    assert forest.sum_leaves(rows[batch]).tolist() == forest.sum_leaves(rows)[batch].tolist()


@pytest.mark.parametrize("vote_count", [3, 7, 25, 29, 57, 100])
def test_votes_of_one_hundredth_sum_to_exact_decimal(vote_count):
    forest = Forest(build_stumps([0.01] * vote_count + [0] * (100 - vote_count)))
    assert forest.sum_leaves(np.ones((1, 1), np.float32)).tolist() == [vote_count / 100]


def test_large_leaf_values_do_not_overflow_sum():
    assert Forest(build_stumps([-900.5] * 300)).sum_leaves(np.ones((1, 1), np.float32)).tolist() == [-270_150]


def test_single_leaf_tree_contributes_to_every_row():
    forest = Forest(np.concatenate([build_stumps([0.5]), np.array([(LEAF, 0, LEAF, LEAF, 0.25)], NODE_DTYPE)]))
    assert forest.sum_leaves(np.float32([[-1], [1]])).tolist() == [0.25, 0.75]


def test_truncated_forest_sums_only_its_first_trees():
    forest, row = Forest(build_stumps([1, 2, 4])), np.ones((1, 1), np.float32)
    assert [truncate_forest(forest, tree_count).sum_leaves(row)[0] for tree_count in (1, 2, 3, 4)] == [1, 3, 7, 7]


@pytest.mark.parametrize(
    "child_index", [0, -1, 2, 4, 99], ids=["self-reference", "negative", "sibling", "next tree", "out of bounds"]
)
def test_invalid_child_index_is_rejected(child_index):
    nodes = build_stumps([1, 2])
    nodes["left"][0] = child_index
    with pytest.raises(ValueError, match="tree"):
        Forest(nodes)


def test_rows_with_too_few_features_are_rejected():
    rows, forest, _ = fit_forest("extra", seed=2)
    with pytest.raises(ValueError, match="reads 5 features"):
        forest.sum_leaves(rows[:, :4])
