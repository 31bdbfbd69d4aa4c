"""Logistic calibration, which combines the outputs of several forests into one probability."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import expit

from ...detector.arrays import Floats, Mask
from ...detector.model.ensemble import Ensemble, EnsembleMember, compute_member_log_odds

# The standard deviation of the Gaussian prior on each weight. With few frauds, the data may not distinguish the members
# or may be perfectly separable, and the prior then determines the weights.
PRIOR_SCALE = 0.3
MIN_WEIGHT = 0.05
WEIGHT_DECIMALS = 4


def fit_ensemble(
    members: Sequence[EnsembleMember], leaf_sums: Sequence[Floats], is_fraud: Mask
) -> tuple[Ensemble, float]:
    """Fit a logistic regression of `is_fraud` on the log-odds of `members`, and return it with its penalized loss.

    `leaf_sums` holds each member's out-of-sample output. The prior is centered on the members' current weights.
    """
    predictors = np.stack([*map(compute_member_log_odds, members, leaf_sums, strict=True), np.ones(len(is_fraud))])
    # The last coefficient is the bias, which is not penalized.
    prior_mean = np.array([*(member.weight for member in members), 0])
    prior_precision = np.array([PRIOR_SCALE**-2] * len(members) + [0])

    def compute_loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        log_odds = coefficients @ predictors
        deviation = coefficients - prior_mean
        penalty_gradient = prior_precision * deviation
        loss = np.logaddexp(0, log_odds).sum() - log_odds[is_fraud].sum() + penalty_gradient @ deviation / 2
        return loss, predictors @ (expit(log_odds) - is_fraud) + penalty_gradient

    bounds = [(MIN_WEIGHT, None)] * len(members) + [(None, None)]
    solution = minimize(compute_loss_and_gradient, prior_mean, jac=True, bounds=bounds, method="L-BFGS-B")
    *weights, bias = solution.x.round(WEIGHT_DECIMALS).tolist()
    fitted_members = tuple(replace(member, weight=weight) for member, weight in zip(members, weights, strict=True))
    return Ensemble(fitted_members, bias), float(solution.fun)
