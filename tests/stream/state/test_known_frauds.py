"""Labels as features: their fields, their order and their corrections."""

import json

import numpy as np
import pytest

from fraudline.detector.history.fraud_index import FIRST_COUNT
from fraudline.detector.history.keys import MISSING_KEY, KeyHasher, build_key_hashes
from fraudline.stream.state.changelog import ImportedFrauds
from fraudline.stream.state.known_frauds import KnownFrauds
from fraudline.stream.state.label_keys import parse_label_details

HASHER = KeyHasher("secret")
KEY_NAMES = ["card_id", "merchant"]
KEYS = HASHER.hash_values(["4000123412341234", "shop"]).tolist()
NO_KEYS = [MISSING_KEY, MISSING_KEY]


def count_frauds(frauds, times):
    frauds.update_index(cutoff_time=0)
    statistics = frauds.index.compute_statistics(1, np.full(len(times), KEYS[1]), np.array(times), [1000])
    return statistics[:, FIRST_COUNT].tolist()


def test_correction_takes_effect_from_its_own_time_and_can_be_reversed():
    frauds = KnownFrauds(2)
    frauds.add_fraud(1, 1, 10, KEYS)
    frauds.add_fraud(1, 2, 15, KEYS)
    assert count_frauds(frauds, [9, 10, 25]) == [0, 1, 1]
    frauds.add_legitimate(1, 3, 20)
    assert count_frauds(frauds, [19, 20]) == [1, 0]
    frauds.add_fraud(1, 4, 30, NO_KEYS)
    assert count_frauds(frauds, [19, 29, 30]) == [1, 0, 1]


def test_correction_that_is_read_before_its_fraud_still_applies():
    frauds = KnownFrauds(2)
    frauds.add_legitimate(1, 2, 20)
    frauds.add_fraud(1, 1, 10, KEYS)
    assert count_frauds(frauds, [19, 20]) == [1, 0]


def test_loading_an_export_again_neither_repeats_a_fraud_nor_undoes_its_correction():
    frauds = KnownFrauds(2)
    imported = ImportedFrauds(np.array([KEYS, KEYS]), np.array([1, 2]), np.array([10, 10]))
    frauds.add_imported(imported)
    frauds.add_legitimate(1, 1, 20)
    frauds.add_imported(imported)
    assert count_frauds(frauds, [19, 20]) == [2, 1]


def test_expired_fraud_that_is_published_again_is_not_new():
    frauds = KnownFrauds(2)
    for sequence, reported_at in enumerate([10, 2 * 10**9]):
        frauds.add_fraud(1, sequence, reported_at, KEYS)
        frauds.update_index(cutoff_time=10**9)
    assert count_frauds(frauds, [2 * 10**9]) == [0]


def test_fraud_is_unusable_until_a_label_gives_its_keys():
    frauds = KnownFrauds(2)
    frauds.add_fraud(1, 1, 10, NO_KEYS)
    assert (count_frauds(frauds, [20]), frauds.unusable_count) == ([0], 1)
    frauds.add_fraud(1, 2, 10, KEYS)
    assert (count_frauds(frauds, [20]), frauds.unusable_count) == ([1], 0)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"Card_Id": 4000123412341234, "merchant": "shop", "reported_at": 5}, (5, KEYS)),
        ({"card": "4000 1234 1234 1234", "entities": {"merchant": "shop"}, "reported_at": 5.5}, (5.5, KEYS)),
        ({"reported_at": "1970-01-01T01:01:00+01:00"}, (60, NO_KEYS)),
        ({"reported_at": "1970-01-01 00:01:00"}, (60, NO_KEYS)),
        ({"reported_at": "1970-01-02"}, (86_400, NO_KEYS)),
        ({"reported_at": 1_700_000_000_000}, (1_700_000_000, NO_KEYS)),
        (
            {"hashes": {"hash_key": HASHER.fingerprint, "values": build_key_hashes("", KEY_NAMES, KEYS).values}},
            (None, KEYS),
        ),
        ({"hashes": {"hash_key": "another", "values": build_key_hashes("", KEY_NAMES, KEYS).values}}, (None, NO_KEYS)),
    ],
)
def test_label_fields_are_read(fields, expected):
    assert parse_label_details(json.dumps({"id": "t", "fraud": True} | fields), KEY_NAMES, HASHER) == expected


@pytest.mark.parametrize(
    "fields",
    [{"reported_at": "soon"}, {"entities": []}, {"hashes": {"hash_key": HASHER.fingerprint, "values": {"a": "1"}}}],
)
def test_invalid_label_fields_are_rejected(fields):
    with pytest.raises(ValueError, match=r"soon|entities|hex"):
        parse_label_details(json.dumps(fields), KEY_NAMES, HASHER)
