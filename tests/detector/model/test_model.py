"""Tests of `Model.score`."""

from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudline.detector.model.model import MIN_THREADED_ROWS
from fraudline.detector.model.onnx_session import OnnxSession
from fraudline.detector.schema import MAX_NUMBER
from tests.support.models import AMOUNT_COLUMN, NOISE_COLUMN, RISK_COLUMN, make_mixed_dataset, train_mixed_model

VALUES = make_mixed_dataset(row_count=500, fraud_count=100, seed=1).values


def stack_scores(scores):
    return np.column_stack(astuple(scores))


def assert_batch_scores_match(model, row_indices):
    """Assert that the rows at `row_indices` score the same in their own batch as in a batch of all `VALUES`."""
    expected_scores = stack_scores(model.score(VALUES))[row_indices]
    np.testing.assert_array_equal(stack_scores(model.score(VALUES[row_indices])), expected_scores)


@pytest.mark.parametrize("recipe", ["default", "paper"])
@settings(max_examples=40)
@given(st.lists(st.integers(0, len(VALUES) - 1), min_size=1, max_size=150))
def test_scores_do_not_depend_on_batch(recipe, row_indices):
    assert_batch_scores_match(train_mixed_model(recipe=recipe), row_indices)


def test_multithreaded_scores_equal_single_threaded_scores():
    assert_batch_scores_match(train_mixed_model(), np.arange(MIN_THREADED_ROWS + 1) % len(VALUES))


def test_empty_batch_gives_empty_scores():
    assert stack_scores(train_mixed_model().score(VALUES[:0])).shape == (0, 3)


@pytest.mark.parametrize("extreme_value", [MAX_NUMBER, -MAX_NUMBER])
def test_extreme_values_give_finite_scores_and_valid_probabilities(extreme_value):
    values = VALUES[:3].copy()
    values[:, [AMOUNT_COLUMN, RISK_COLUMN, NOISE_COLUMN]] = extreme_value
    scores = train_mixed_model().score(values)
    assert np.isfinite(stack_scores(scores)).all()
    assert ((scores.probability >= 0) & (scores.probability <= 1)).all()


def test_exported_onnx_files_reproduce_scores():
    model = train_mixed_model()
    inputs, scores = model.scaler.build_inputs(VALUES), model.score(VALUES)

    def run_graph(name, graph_inputs):
        return OnnxSession(model.files[f"{name}.onnx"]).run(graph_inputs)[0]

    ensemble, features = model.manifest.ensemble, run_graph("encoder", inputs)
    leaf_sums = [run_graph(member.name, features)[:, 0].astype(np.float64) for member in ensemble.members]
    assert ensemble.compute_probability(leaf_sums) == pytest.approx(scores.probability, abs=1e-5)
    assert np.exp2(-run_graph("opinion-trees", inputs)[:, 0]) == pytest.approx(scores.anomaly, abs=1e-5)
