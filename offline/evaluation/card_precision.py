"""Card precision@k: the fraction of each day's k most suspicious cards that have a fraud on that day.

A card's score on a day is its highest. A card that is caught is blocked, so it is left out of later days. The divisor
is k even on a day with fewer cards, as in the Fraud Detection Handbook.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...detector.arrays import Floats, Integers, Mask
from ...detector.history.keys import MISSING_KEY
from .bootstrap import CardSamples


class _RankedCards(NamedTuple):
    """One day's cards, in descending order of score."""

    card_indices: Integers
    pool_indices: Integers
    is_fraud: Mask


def assign_card_indices(cards: Integers) -> Integers:
    """Number the keys in `cards` from 0. Each row with `MISSING_KEY` is a card of its own."""
    is_missing = cards == MISSING_KEY
    card_indices = np.empty(len(cards), np.int64)
    distinct_cards, card_indices[~is_missing] = np.unique(cards[~is_missing], return_inverse=True)
    card_indices[is_missing] = len(distinct_cards) + np.arange(np.count_nonzero(is_missing))
    return card_indices


def resample_card_precision(
    probability: Floats,
    is_fraud: Mask,
    card_indices: Integers,
    rows_by_day: Sequence[Integers],
    top_k: int,
    card_samples: CardSamples,
) -> Floats:
    """Return the precision of the `top_k` cards by day and by sample of `card_samples`.

    `probability`, `is_fraud` and `card_indices` describe the same rows, and `rows_by_day` indexes them in day order.
    Cards with equal scores rank by their index, which comes from a hash and so is independent of their labels.
    """
    fraud_cards = np.unique(card_indices[is_fraud])
    days = []
    for rows in rows_by_day:
        ranked_rows = rows[np.lexsort((card_indices[rows], -probability[rows]))]
        best_rows = ranked_rows[np.sort(np.unique(card_indices[ranked_rows], return_index=True)[1])]
        # A card without any fraud is never left out, so this many of them fill the top k of practically every sample.
        best_rows = best_rows[np.cumsum(~np.isin(card_indices[best_rows], fraud_cards)) <= 2 * top_k + 50]
        has_fraud = np.isin(card_indices[best_rows], card_indices[rows[is_fraud[rows]]])
        days.append(_RankedCards(card_indices[best_rows], card_samples.pool_indices[best_rows], has_fraud))
    batches = card_samples.list_weight_batches()
    return np.hstack([_count_caught_cards(days, fraud_cards, weights, top_k) for weights in batches]) / top_k


def _count_caught_cards(days: list[_RankedCards], fraud_cards: Integers, weights: Floats, top_k: int) -> Floats:
    """Count the cards caught by day and by sample of `weights`. `fraud_cards` is sorted."""
    caught_counts = np.zeros((len(days), len(weights)))
    is_caught = np.zeros((len(weights), len(fraud_cards)), np.bool_)
    for day_counts, day in zip(caught_counts, days, strict=True):
        copy_counts = weights[:, day.pool_indices]
        may_be_caught = np.isin(day.card_indices, fraud_cards)
        copy_counts[:, may_be_caught] *= ~is_caught[:, fraud_cards.searchsorted(day.card_indices[may_be_caught])]
        reviewed_counts = (top_k - (copy_counts.cumsum(axis=1) - copy_counts)).clip(0, copy_counts)[:, day.is_fraud]
        day_counts[:] = reviewed_counts.sum(axis=1)
        is_caught[:, fraud_cards.searchsorted(day.card_indices[day.is_fraud])] |= reviewed_counts > 0
    return caught_counts
