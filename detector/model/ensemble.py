"""The classifier, which computes the fraud probability with an autoencoder and an ensemble of forests."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from ..arrays import Floats, Floats32
from ..jit import compile_kernel
from .forest import Forest
from .onnx_session import OnnxSession

# Probabilities are rounded so that the published value is exactly the one that was compared with the threshold.
PROBABILITY_DECIMALS = 9


class EnsembleMember(Struct, frozen=True):
    """The contribution of one forest to the probability."""

    name: str
    sums_to: Literal["share", "log-odds"]  # the meaning of the forest's leaf sum; "share" is a fraction of the votes
    weight: float = 1.0
    floor: float = 1e-4  # added to a vote fraction and to its complement before the conversion to log-odds


class Ensemble(Struct, frozen=True):
    """A combination of forests.

    The probability is the logistic function of `bias` plus the weighted log-odds of `members`. If `bias` is None,
    there is a single member, and the probability is its vote fraction.
    """

    members: tuple[EnsembleMember, ...]
    bias: float | None = None

    def compute_probability(self, leaf_sums: Sequence[Floats]) -> Floats:
        """Return the probability of each row. `leaf_sums` holds one array per member, in the order of `members`."""
        if self.bias is None:
            (vote_fractions,) = leaf_sums
            return vote_fractions.clip(0, 1).round(PROBABILITY_DECIMALS)
        member_log_odds = tuple(map(compute_member_log_odds, self.members, leaf_sums, strict=True))
        weights = np.array([member.weight for member in self.members], np.float64)
        return _apply_logistic(member_log_odds, weights, float(self.bias))


def compute_member_log_odds(member: EnsembleMember, leaf_sums: Floats) -> Floats:
    """Convert the `leaf_sums` of the forest of `member` to unweighted log-odds."""
    if member.sums_to == "log-odds":
        return np.ascontiguousarray(leaf_sums, np.float64)
    return _to_log_odds(leaf_sums, member.floor)


@compile_kernel
def _to_log_odds(vote_fractions: Floats, floor: float) -> Floats:
    log_odds = np.empty(len(vote_fractions))
    for row in range(len(vote_fractions)):
        log_odds[row] = np.log((vote_fractions[row] + floor) / (1 - vote_fractions[row] + floor))
    return log_odds


@compile_kernel
def _apply_logistic(member_log_odds: tuple[Floats, ...], weights: Floats, bias: float) -> Floats:
    probability = np.empty(len(member_log_odds[0]))
    for row in range(len(probability)):
        log_odds = bias
        for member in range(len(weights)):
            log_odds += weights[member] * member_log_odds[member][row]
        probability[row] = round(1 / (1 + np.exp(-log_odds)), PROBABILITY_DECIMALS)
    return probability


class Classifier:
    """Runs `encoder` and then `forests`, and combines the forests' leaf sums with `ensemble`.

    The encoder's first output holds the forests' features, and its second the reconstruction error of each row.
    """

    def __init__(self, encoder: OnnxSession, forests: Sequence[Forest], ensemble: Ensemble) -> None:
        self.encoder = encoder
        self.forests = forests
        self.ensemble = ensemble

    def classify(self, inputs: Floats32) -> tuple[Floats, Floats32]:
        """Return the fraud probability and the reconstruction error of each row of `inputs`."""
        features, reconstruction_error = self.encoder.run(inputs)
        leaf_sums = [forest.sum_leaves(features) for forest in self.forests]
        return self.ensemble.compute_probability(leaf_sums), reconstruction_error[:, 0]
