"""Logistic calibration of an ensemble."""

import numpy as np
import pytest
from scipy.special import expit

from fraudline.detector.model.ensemble import EnsembleMember
from fraudline.offline.training.calibration import fit_ensemble

MEMBERS = (EnsembleMember("informative", "log-odds"), EnsembleMember("noise", "log-odds"))


def test_calibration_recovers_coefficients_and_gives_noise_minimum_weight():
    rng = np.random.default_rng(0)
    informative_sums, noise_sums = rng.normal(0, 3, (2, 50_000))
    is_fraud = rng.random(50_000) < expit(0.5 * informative_sums - 3)
    ensemble, _ = fit_ensemble(MEMBERS, [informative_sums, noise_sums], is_fraud)
    assert [member.weight for member in ensemble.members] == pytest.approx([0.5, 0.05], abs=0.02)
    assert ensemble.bias == pytest.approx(-3, abs=0.1)


def test_prior_prevents_overconfidence_on_few_separable_rows():
    is_fraud = np.arange(100) < 10
    leaf_sums = [np.where(is_fraud, 1.0, -1.0)] * 2
    ensemble, _ = fit_ensemble(MEMBERS, leaf_sums, is_fraud)
    assert 0.5 < ensemble.compute_probability(leaf_sums).max() < 0.95
