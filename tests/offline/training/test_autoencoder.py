"""Autoencoder training and ONNX export."""

import numpy as np
import onnx
import pytest
from threadpoolctl import threadpool_limits

from fraudline.detector.model.onnx_session import OnnxSession
from fraudline.offline.training.autoencoder import compute_hidden_widths, fit_autoencoder


def make_low_rank_inputs(row_count, seed):
    """Return `row_count` rows of 30 inputs, in a five-dimensional subspace that does not depend on `seed`."""
    mixing_matrix = np.random.default_rng(0).normal(size=(5, 30)) / 5**0.5
    return (np.random.default_rng(seed).normal(size=(row_count, 5)) @ mixing_matrix).astype(np.float32)


@pytest.fixture(scope="module")
def autoencoder():
    with threadpool_limits(1):
        return fit_autoencoder(make_low_rank_inputs(600, seed=1), seed=0)


def test_hidden_widths_match_paper_and_scale_with_input_width():
    assert compute_hidden_widths(30) == [26, 20, 18, 20, 26]
    assert compute_hidden_widths(15) == [13, 10, 9, 10, 13]
    assert max(compute_hidden_widths(2000)) == 64


def test_reconstruction_error_separates_outliers_after_training_on_small_table(autoencoder):
    session = OnnxSession(autoencoder.to_onnx(["code"]))
    inliers = make_low_rank_inputs(500, seed=2)
    outliers = np.random.default_rng(0).permuted(inliers, axis=0)
    assert session.run(inliers)[1].mean() < 0.15
    assert session.run(outliers)[1].mean() > 0.6


def test_onnx_export_is_valid_and_matches_fitted_network(autoencoder):
    inputs, axes = np.split(make_low_rank_inputs(52, seed=3), [50])
    onnx_model = autoencoder.to_onnx(["inputs", "axes", "code", "error", "residual"], axes.T)
    onnx.checker.check_model(onnx_model, full_check=True)
    _, _, code, _, _, reconstruction = autoencoder.compute_activations(inputs)
    residual = reconstruction - inputs
    expected_error = np.square(residual).mean(axis=1, keepdims=True)
    expected_features = np.hstack([inputs, inputs @ axes.T, code, expected_error, residual])
    features, error = OnnxSession(onnx_model).run(inputs)
    np.testing.assert_allclose(features, expected_features, atol=1e-4)
    np.testing.assert_allclose(error, expected_error, atol=1e-5)
