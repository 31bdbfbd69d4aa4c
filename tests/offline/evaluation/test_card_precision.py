"""Card precision@k and the bootstrap of cards, against direct computations."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from fraudline.offline.evaluation.bootstrap import CardSamples, Predictions, resample_metrics
from fraudline.offline.evaluation.card_precision import assign_card_indices, resample_card_precision


def generate_rows(card_count, row_count):
    """Return synthetic cards, days, labels and scores. Frauds are concentrated in a tenth of the cards."""
    rng = np.random.default_rng(0)
    cards = assign_card_indices(rng.integers(1, card_count + 1, size=row_count))
    is_fraud = (cards % 10 == 0) & (rng.random(row_count) < 0.6)
    return cards, rng.integers(5, size=row_count), is_fraud, rng.normal(1.5 * is_fraud)


def compute_daily_precisions(cards, days, is_fraud, scores, top_k, copy_counts):
    """Return card precision by day, where each card occurs as often as `copy_counts` specifies."""
    caught_cards, precisions = set(), []
    for day in range(5):
        rows = np.flatnonzero(days == day)
        ranked_cards = dict.fromkeys(cards[rows[np.argsort(-scores[rows])]].tolist())
        copies = [card for card in ranked_cards if card not in caught_cards for _ in range(int(copy_counts[card]))]
        fraud_cards = set(cards[rows[is_fraud[rows]]].tolist())
        caught_copies = [card for card in copies[:top_k] if card in fraud_cards]
        caught_cards.update(caught_copies)
        precisions.append(len(caught_copies) / top_k)
    return precisions


@pytest.mark.parametrize("top_k", [1, 15, 1000])
def test_card_precision_equals_a_direct_count_in_each_sample(top_k):
    cards, days, is_fraud, scores = generate_rows(400, 4000)
    samples = CardSamples.draw_samples(cards)
    rows_by_day = [np.flatnonzero(days == day) for day in range(5)]
    precisions = resample_card_precision(scores, is_fraud, cards, rows_by_day, top_k, samples)
    for sample_index in (0, 1, 1000):
        copy_counts = dict(zip(cards, samples.weights[sample_index, samples.pool_indices], strict=True))
        expected = compute_daily_precisions(cards, days, is_fraud, scores, top_k, copy_counts)
        assert precisions[:, sample_index] == pytest.approx(expected)


@pytest.mark.parametrize("card_count", [100, 5000])
def test_samples_draw_whole_cards(card_count):
    cards, _, is_fraud, scores = generate_rows(card_count, 6000)
    samples = CardSamples.draw_samples(cards)
    assert len(set(zip(cards, samples.pool_indices, strict=True))) == len(set(cards))
    (metrics,) = resample_metrics([Predictions(scores, scores > 1)], is_fraud, None, 0, 10, card_samples=samples)
    for sample_index in (0, 1, 1000):
        weights = samples.weights[sample_index, samples.pool_indices]
        assert metrics["tp"][sample_index] == weights[is_fraud & (scores > 1)].sum()
        expected = average_precision_score(is_fraud, scores, sample_weight=weights)
        assert metrics["average_precision"][sample_index] == pytest.approx(expected)


def test_each_row_without_a_card_is_its_own_card():
    assert assign_card_indices(np.array([7, 0, -3, 7, 0])).tolist() == [1, 2, 0, 1, 3]
