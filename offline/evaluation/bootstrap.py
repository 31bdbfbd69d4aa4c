"""Bootstrap samples of classification metrics, at a cost that is almost independent of the row count.

Rows that no metric can distinguish form a group: for example, all legitimate rows without an alert that rank between
the same two frauds. Sampling rows with replacement is then one multinomial draw over a few hundred groups.

The rows of one card are not independent, so `CardSamples` draws whole cards instead.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...detector.arrays import Floats, Integers, Mask
from .metrics import compute_confusion_metrics, compute_ranking_metrics

SAMPLE_COUNT = 1000
SAMPLE_BATCH_SIZE = 100
# With more distinct fraud scores than this, adjacent scores share a rank. The limit is lower for two models, because
# each pair of ranks forms a group.
MAX_RANKS_BY_MODEL_COUNT = {1: 1000, 2: 200}
AMOUNT_BIN_COUNT = 1024
# More cards than this are pooled at random. The pools are independent, as the cards are, so they estimate the same
# variance.
MAX_CARD_POOLS = 2000

type ConfidenceInterval = tuple[float, float]
type MetricSamples = dict[str, Floats]


@dataclass(frozen=True)
class Predictions:
    """One model's fraud probability and alert decision for each row."""

    probability: Floats
    is_alert: Mask


@dataclass(frozen=True)
class CardSamples:
    """Bootstrap samples of whole cards. Sample 0 has each card once."""

    pool_indices: Integers  # by row
    weights: Floats  # by sample and pool, the number of times that it was drawn

    @classmethod
    def draw_samples(cls, card_indices: Integers, seed: int = 0) -> Self:
        """Draw samples with `seed` for rows whose cards are `card_indices`, which are numbered from 0 without holes."""
        rng, card_count = np.random.default_rng(seed), int(card_indices.max()) + 1
        pool_count = min(card_count, MAX_CARD_POOLS)
        pool_indices = (rng.permutation(card_count) % pool_count)[card_indices]
        draws = rng.multinomial(pool_count, np.full(pool_count, 1 / pool_count), SAMPLE_COUNT)
        return cls(pool_indices, np.vstack([np.ones(pool_count), draws]))

    def select_rows(self, rows: Integers) -> Self:
        """Return the same samples for only `rows`."""
        return replace(self, pool_indices=self.pool_indices[rows])

    def list_weight_batches(self) -> list[Floats]:
        """Split `weights` into batches of samples."""
        return np.split(self.weights, range(1, len(self.weights), SAMPLE_BATCH_SIZE))

    def generate_group_counts(self, group_indices: Integers) -> Iterator[Integers]:
        """Yield the row counts by sample and group, a batch at a time, for rows in the groups `group_indices`."""
        from scipy.sparse import csr_array  # a slow import, which other backtests do not need

        shape = (int(group_indices.max()) + 1, self.weights.shape[1])
        row_counts = csr_array((np.ones(len(group_indices)), (group_indices, self.pool_indices)), shape)
        for weights in self.list_weight_batches():
            yield (row_counts @ weights.T).T.astype(np.int64, "C")


def resample_metrics(
    model_predictions: Sequence[Predictions],
    is_fraud: Mask,
    amounts: Floats | None,
    review_cost: float,
    top_k: int,
    seed: int = 0,
    card_samples: CardSamples | None = None,
) -> list[MetricSamples]:
    """Compute the metrics of each of `model_predictions` on the same bootstrap samples, drawn with `seed`.

    Sample 0 is the original rows, whose labels are `is_fraud`. Monetary metrics need `amounts`, and charge
    `review_cost` per alert. The metric `top_k_frauds` counts the frauds among the `top_k` highest probabilities.
    With `card_samples`, those are the samples.
    """
    max_ranks = MAX_RANKS_BY_MODEL_COUNT[len(model_predictions)]
    model_ranks = [_compute_ranks(model.probability, is_fraud, max_ranks, top_k) for model in model_predictions]
    group_keys = _compute_group_keys(model_predictions, model_ranks, is_fraud, amounts)
    _, first_rows, group_indices, group_sizes = np.unique(
        group_keys, return_index=True, return_inverse=True, return_counts=True
    )
    mean_amounts = None if amounts is None else np.bincount(group_indices, amounts) / group_sizes
    is_fraud_group = is_fraud[first_rows]

    count_batches = (
        card_samples.generate_group_counts(group_indices) if card_samples else _generate_row_samples(group_sizes, seed)
    )
    model_batches: list[list[MetricSamples]] = [[] for _ in model_predictions]
    for counts in count_batches:
        for batches, model, ranks in zip(model_batches, model_predictions, model_ranks, strict=True):
            batches.append(
                _compute_decision_samples(counts, is_fraud_group, model.is_alert[first_rows], mean_amounts, review_cost)
                | _compute_ranking_samples(counts, is_fraud_group, ranks[first_rows], top_k)
            )
    return [
        {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]} for batches in model_batches
    ]


def compute_confidence_interval(samples: Floats, point_estimate: float | None) -> ConfidenceInterval | None:
    """Return the central 95% of the defined `samples`, or None if there are none or `point_estimate` is None."""
    defined_samples = samples[1:][~np.isnan(samples[1:])]
    if point_estimate is None or not len(defined_samples):
        return None
    # Sample 0 differs from `point_estimate` only if adjacent ranks were merged; the shift removes that bias.
    lower, upper = np.percentile(defined_samples, [2.5, 97.5]) + (point_estimate - samples[0])
    return float(lower), float(upper)


def compute_centered_interval(samples: Floats, point_estimate: float, lower_limit: float = 0.0) -> ConfidenceInterval:
    """Return the central 95% of `samples`, moved so that its median is `point_estimate`, from `lower_limit` to 1.

    A sample of cards repeats whole incidents, which overfills the top k of some days and empties that of others. A
    precision at k is therefore lower in the samples than in the original rows.
    """
    lower, median, upper = np.percentile(samples[1:], [2.5, 50, 97.5])
    return max(lower_limit, point_estimate - float(median - lower)), min(1.0, point_estimate + float(upper - median))


def count_top_k_frauds(fraud_counts: Integers, legitimate_counts: Integers, top_k: int) -> Floats:
    """Count the frauds among the `top_k` highest scores. Rows that tie at the cutoff count proportionally.

    The last axis of `fraud_counts` and `legitimate_counts` holds the row count at each score, in descending order.
    """
    row_counts = fraud_counts + legitimate_counts
    included_counts = (top_k - (row_counts.cumsum(-1) - row_counts)).clip(0, row_counts)
    top_k_frauds: Floats = (fraud_counts * (included_counts / np.maximum(row_counts, 1))).sum(-1)
    return top_k_frauds


def _generate_row_samples(group_sizes: Integers, seed: int) -> Iterator[Integers]:
    """Yield the row counts by sample and group, a batch at a time. The first batch is `group_sizes`."""
    rng, row_count = np.random.default_rng(seed), int(group_sizes.sum())
    yield group_sizes[np.newaxis]
    for _ in range(SAMPLE_COUNT // SAMPLE_BATCH_SIZE):
        yield rng.multinomial(row_count, group_sizes / row_count, SAMPLE_BATCH_SIZE)


def _compute_ranks(probability: Floats, is_fraud: Mask, max_ranks: int, top_k: int) -> Integers:
    """Rank each row: 0 above the highest fraud score, 1 equal to it, 2 between it and the next, and so on."""
    edges = np.unique(-probability[is_fraud])
    if len(edges) > max_ranks:
        # The highest scores are never merged, because precision changes fastest there.
        exact_count = min(2 * top_k, max_ranks // 4)
        sampled_indices = np.linspace(exact_count, len(edges) - 1, max_ranks - exact_count).astype(int)
        edges = np.concatenate([edges[:exact_count], edges[sampled_indices]])
    return np.searchsorted(edges, -probability) + np.searchsorted(edges, -probability, "right")


def _compute_group_keys(
    model_predictions: Sequence[Predictions], model_ranks: list[Integers], is_fraud: Mask, amounts: Floats | None
) -> Integers:
    """Pack each row's label, ranks, decisions and amount bin into one integer."""
    keys = is_fraud.astype(np.int64)
    for model, ranks in zip(model_predictions, model_ranks, strict=True):
        keys = (keys * (ranks.max() + 1) + ranks) * 2 + model.is_alert
    if amounts is not None:
        is_amount_used = np.logical_or.reduce([is_fraud, *(model.is_alert for model in model_predictions)])
        keys = keys * AMOUNT_BIN_COUNT + _bin_amounts(np.where(is_amount_used, amounts, 0))
    return keys


def _bin_amounts(amounts: Floats) -> Integers:
    """Map `amounts` to logarithmic bins, each about 25% wide. A group's amounts are represented by their mean."""
    signed_bins: Integers = np.copysign(3 * np.log2(1 + np.abs(amounts)), amounts).astype(np.int64)
    return signed_bins + AMOUNT_BIN_COUNT // 2


def _compute_decision_samples(
    counts: Integers, is_fraud: Mask, is_alert: Mask, amounts: Floats | None, review_cost: float
) -> MetricSamples:
    outcome_masks = (is_alert & is_fraud, is_alert & ~is_fraud, ~is_alert & is_fraud, ~is_alert & ~is_fraud)
    tp, fp, fn, tn = (counts[:, mask].sum(1, np.float64) for mask in outcome_masks)
    metrics = {"tp": tp, "fp": fp, "fn": fn, "tn": tn} | compute_confusion_metrics(tp, fp, fn, tn)
    if amounts is None:
        return metrics
    tp_amount, fp_amount, fn_amount = ((counts[:, mask] * amounts[mask]).sum(1) for mask in outcome_masks[:3])
    review_spend = review_cost * (tp + fp)
    return metrics | {
        "fraud_amount_caught": tp_amount,
        "fraud_amount_missed": fn_amount,
        "legitimate_amount_held": fp_amount,
        "review_spend": review_spend,
        "net_saving": tp_amount - review_spend,
    }


def _compute_ranking_samples(counts: Integers, is_fraud: Mask, ranks: Integers, top_k: int) -> MetricSamples:
    order = np.argsort(ranks, kind="stable")
    rank_starts = np.unique(ranks[order], return_index=True)[1]
    sorted_counts = counts[:, order]
    fraud_counts = np.add.reduceat(sorted_counts * is_fraud[order], rank_starts, axis=1)
    legitimate_counts = np.add.reduceat(sorted_counts * ~is_fraud[order], rank_starts, axis=1)
    top_k_frauds = count_top_k_frauds(fraud_counts, legitimate_counts, top_k)
    return compute_ranking_metrics(fraud_counts, legitimate_counts) | {"top_k_frauds": top_k_frauds}
