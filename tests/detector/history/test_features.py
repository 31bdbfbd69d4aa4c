"""History features against a brute-force reference, on seeded traffic with ties, late events and missing values."""

import itertools
import math
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudline.detector.history.card_store import SHARD_COUNT, CardStore
from fraudline.detector.history.events import NEVER, CardEvents, FraudReports, to_ticks, to_units
from fraudline.detector.history.features import HistoryFeatures, list_feature_definitions
from fraudline.detector.history.fraud_index import FraudIndex
from fraudline.detector.history.keys import MISSING_KEY, KeyHasher, compute_fingerprints
from fraudline.detector.history_spec import HistorySpec, Window
from tests.support.history_reference import Fraud, Transaction, compute_reference_features

WINDOWS = {"3s": 3, "20s": 20, "1m": 60}
SPEC = HistorySpec("card", ("merchant",), tuple(itertools.starmap(Window, WINDOWS.items())), label_delay=0)
NAMES = [definition.name for definition in list_feature_definitions(SPEC, has_amount=True)]
FEATURES = HistoryFeatures(SPEC, NAMES)


def generate_transactions(rng, count, id_prefix="t"):
    cards, merchants = [*"abcdef"[: rng.randint(1, 6)], None], [*"uvwxyz", None]
    return [
        Transaction(
            f"{id_prefix}{index}",
            index // 2 - rng.choice([0, 0, 0, 1, 5, 70]),
            rng.choice(cards),
            rng.choice(merchants),
            rng.choice([None, 0, -2.5, rng.randrange(10**6) / 4, rng.randrange(40) / 4]),
        )
        for index in range(count)
    ]


def generate_frauds(rng, transactions):
    reports = [(row, row.time + rng.randrange(30)) for row in rng.sample(transactions, 25)]
    return [
        Fraud(row.card, row.merchant, time, rng.choice([math.inf, time + rng.randrange(40)])) for row, time in reports
    ]


def hash_keys(rows):
    return np.column_stack([KeyHasher().hash_values(getattr(row, name) for row in rows) for name in SPEC.key_names])


def build_events(rows):
    times, amounts = (np.array([getattr(row, name) for row in rows], float) for name in ("time", "amount"))
    return CardEvents(hash_keys(rows), to_ticks(times), to_units(amounts), compute_fingerprints(row.id for row in rows))


def build_index(frauds):
    reported_at = to_ticks(np.array([fraud.reported_at for fraud in frauds], float))
    withdrawn_at = [NEVER if fraud.withdrawn_at == math.inf else fraud.withdrawn_at * 10**6 for fraud in frauds]
    return FraudIndex(FraudReports(hash_keys(frauds), reported_at, np.array(withdrawn_at, np.int64)))


def add_rows(store, rows, frauds=()):
    return FEATURES.add_events(store, build_index(frauds), build_events(rows), SPEC.key_names)


def assert_equals_reference(values, rows, earlier_rows, frauds):
    for index, row in enumerate(rows):
        expected = compute_reference_features(row, [*earlier_rows, *rows[:index]], frauds, WINDOWS)
        actual = {name: None if math.isnan(value) else value for name, value in zip(NAMES, values[index], strict=True)}
        assert actual == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(8))
def test_features_equal_the_reference_through_batches_rollbacks_and_compactions(seed):
    rng = random.Random(seed)
    rows = generate_transactions(rng, 300)
    frauds, store, start = generate_frauds(rng, rows), CardStore(1), 0
    while start < len(rows):
        aborted_rows = rng.sample(generate_transactions(rng, start + 40, "aborted"), 30)
        _, statistics = add_rows(store, aborted_rows)
        store.compact_shard(rng.randrange(SHARD_COUNT))
        store.remove_events(build_events(aborted_rows).select_rows(statistics.is_stored))

        batch = rows[start : start + rng.randint(1, 60)]
        assert_equals_reference(add_rows(store, batch, frauds)[0], batch, rows[:start], frauds)
        start += len(batch)
    assert store.event_count == sum(row.card is not None for row in rows)


def test_redelivered_event_counts_once_and_keeps_its_features():
    rows = sorted(generate_transactions(random.Random(0), 200), key=lambda row: row.time)
    store = CardStore(1)
    first_values, _ = add_rows(store, rows)
    event_count = store.event_count
    second_values, statistics = add_rows(store, rows)
    np.testing.assert_array_equal(second_values, first_values)
    assert (store.event_count, statistics.is_stored.any()) == (event_count, False)


def test_events_without_ids_all_count_and_a_numbered_copy_of_them_adds_none():
    events, store = build_events([Transaction(None, 0, "a", "x", 5)] * 3), CardStore(1)
    assert store.add_events(events.select_rows(slice(2))).is_stored.tolist() == [True, True]
    numbered = replace(events, fingerprints=CardStore(1).add_events(events).fingerprints)
    assert store.add_events(numbered).is_stored.tolist() == [False, False, True]


def test_same_id_with_another_amount_is_another_event():
    row = Transaction("t", 0, "a", "x", 5)
    assert add_rows(CardStore(1), [row, row._replace(amount=6)])[1].is_stored.tolist() == [True, True]


def test_duplicate_supplies_an_entity_that_the_original_lacked():
    rows = sorted(generate_transactions(random.Random(1), 120), key=lambda row: row.time)
    store = CardStore(1)
    add_rows(store, [row._replace(merchant=None) for row in rows[:100]])
    add_rows(store, random.Random(2).sample(rows[:100], 100))
    assert_equals_reference(add_rows(store, rows[100:])[0], rows[100:], rows[:100], [])


def test_event_is_late_only_if_a_stored_event_should_have_seen_it():
    rows = [Transaction(str(index), time, "a", "x", 1) for index, time in enumerate([10, 10, 9, 5e10, 11])]
    assert add_rows(CardStore(1), rows)[1].is_late.tolist() == [False, False, True, False, False]


def test_expiry_changes_no_later_feature():
    rows = sorted(generate_transactions(random.Random(3), 400), key=lambda row: row.time)
    store = CardStore(1)
    add_rows(store, rows[:300])
    cutoff_seconds = rows[300].time - SPEC.longest_seconds
    store.cutoff_time = int(cutoff_seconds * 10**6)
    for shard_index in range(SHARD_COUNT):
        store.compact_shard(shard_index)
    assert store.event_count == sum(row.card is not None and row.time > cutoff_seconds for row in rows[:300])
    assert_equals_reference(add_rows(store, rows[300:])[0], rows[300:], rows[:300], [])


def test_counts_are_exact_for_many_cards_and_for_one_very_active_card():
    rng = np.random.default_rng(0)
    cards = np.where(rng.random(60_000) < 0.2, 0, rng.integers(1, 20_000, 60_000))
    rows = [Transaction(str(index), index / 2000, str(card), "x", 1) for index, card in enumerate(cards)]
    store = CardStore(1)
    values = np.concatenate([add_rows(store, batch)[0] for batch in itertools.batched(rows, 500, strict=True)])
    expected_counts, counts_by_card = [], dict.fromkeys(cards, 0)
    for card in cards:
        expected_counts.append(counts_by_card[card])
        counts_by_card[card] += 1
    assert values[:, NAMES.index("card_amount_sum_1m")].tolist() == expected_counts


@pytest.mark.parametrize(
    "equal_values",
    [
        ("42", "042", "42.0", " 42 "),
        ("4000123412341234", "4000 1234 1234 1234", "4000-1234-1234-1234"),
        ("True", "true"),
    ],
)
def test_formats_of_one_value_have_one_key(equal_values):
    keys = KeyHasher("secret").hash_values([*equal_values, "other"])
    assert len(set(keys[:-1])) == 1
    assert keys[0] not in (MISSING_KEY, keys[-1], *KeyHasher("another secret").hash_values(equal_values))


@given(st.text("019-._ eEnNaAtruTRUlL+", max_size=22))
def test_surrounding_spaces_never_change_a_key(text):
    assert len(set(KeyHasher().hash_values([text, f" {text} "]))) == 1


def test_missing_words_have_no_key():
    assert set(KeyHasher().hash_values([None, "", " ", "NULL", "n/a", "NaN"])) == {MISSING_KEY}
