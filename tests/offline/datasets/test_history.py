"""History features through files and frames, on synthetic card traffic."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fraudline.detector.errors import InputError
from fraudline.detector.history_spec import HistorySpec, Window
from fraudline.detector.schema import DAY, HOUR, Field, Schema
from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.datasets.synthetic_cards import generate_card_transactions
from fraudline.offline.io.options import TableOptions
from fraudline.offline.scoring import list_feature_columns
from tests.support.history_reference import Fraud, Transaction, compute_reference_features

START_TIME = 1_709_251_200  # 2024-03-01 00:00 UTC
WINDOWS = {"1h": HOUR, "2d": 2 * DAY}
SPEC = HistorySpec("card", ("merchant",), tuple(map(Window, WINDOWS, WINDOWS.values(), strict=True)), label_delay=DAY)
INPUT_FIELDS = (Field("time", "time", time_units=("s",)), Field("amount", "amount", optional=True))
SCHEMA = Schema((*INPUT_FIELDS, Field("card_count_1h", "history")), "id", "is_fraud", history=SPEC)
OPTIONS = TableOptions(card="card", entity=("merchant",), windows="1h,1d,7d", label_delay=2 * DAY)


@pytest.fixture(scope="module")
def shuffled_rows():
    """Six days in random order, with tied times, times on window bounds, and missing values."""
    rng, row_count = np.random.default_rng(0), 500
    times = START_TIME + rng.integers(6 * 48, size=row_count) * 1800
    return pl.DataFrame(
        {
            "id": [f"t{index}" for index in range(row_count)],
            "time": times,
            "card": rng.choice([*"abcdefg", None], row_count).tolist(),
            "merchant": rng.choice([*"uvwxyz", None], row_count).tolist(),
            "amount": pl.Series(rng.choice([np.nan, 0, 0.1, 7.25, 19.99, 300], row_count), nan_to_null=True),
            "is_fraud": (rng.random(row_count) < 0.08).astype(int),
            "reported": pl.Series(times + rng.integers(1, 100, row_count) * 1800).scatter(range(0, row_count, 3), None),
        }
    )


@pytest.fixture(scope="module")
def traffic():
    return generate_card_transactions(3000)


def compute_expected_features(rows, *, uses_label_time=False):
    """Return the reference features of `rows`, in their order."""
    transactions = [Transaction(*row) for row in rows.select(Transaction._fields).iter_rows()]
    frauds = [
        Fraud(row["card"], row["merchant"], (uses_label_time and row["reported"]) or row["time"] + DAY)
        for row in rows.filter(is_fraud=1).iter_rows(named=True)
    ]
    features = [
        compute_reference_features(
            row,
            [other for other_index, other in enumerate(transactions) if (other.time, other_index) < (row.time, index)],
            frauds,
            WINDOWS,
        )
        for index, row in enumerate(transactions)
    ]
    return pl.DataFrame(features, dict.fromkeys(features[0], pl.Float64))


def assert_features_equal(source, schema, options, expected):
    actual = pl.DataFrame(list_feature_columns(load_for_model(source, schema, options, labelled=False)))
    assert_frame_equal(actual, expected, check_column_order=False, rel_tol=1e-9)


def test_features_of_a_shuffled_file_equal_the_reference_on_any_day(shuffled_rows, tmp_path):
    shuffled_rows.write_csv(path := tmp_path / "rows.csv")
    expected = compute_expected_features(shuffled_rows)
    assert_features_equal(path, SCHEMA, TableOptions(), expected)
    is_day_4 = (shuffled_rows["time"] - START_TIME) // DAY == 3
    assert_features_equal(path, SCHEMA, TableOptions(day="4"), expected.filter(is_day_4))


def test_label_time_comes_from_the_table_or_the_label_file_and_else_from_the_delay(shuffled_rows, tmp_path):
    spec = HistorySpec(SPEC.card, SPEC.entities, SPEC.windows, DAY, label_time="reported")
    schema = Schema(SCHEMA.fields, "id", "is_fraud", history=spec)
    expected = compute_expected_features(shuffled_rows, uses_label_time=True)
    assert not expected.equals(compute_expected_features(shuffled_rows))
    assert_features_equal(shuffled_rows, schema, TableOptions(), expected)

    shuffled_rows.select("id", "reported", fraud="is_fraud").write_csv(label_path := tmp_path / "labels.csv")
    assert_features_equal(shuffled_rows.drop("is_fraud", "reported"), schema, TableOptions(labels=label_path), expected)


@pytest.mark.parametrize("is_in_label_file", [False, True])
def test_training_with_label_times_records_their_median_delay(traffic, tmp_path, is_in_label_file):
    report_times = pl.col("time").str.to_datetime(time_zone="UTC") + timedelta(days=3)
    rows = traffic.with_columns(reported=pl.when(is_fraud=1).then(report_times.dt.to_string("%Y-%m-%d %H:%M:%S")))
    options = replace(OPTIONS, label_delay=None, label_time="reported")
    if is_in_label_file:
        rows.select("reported", id="transaction_id", fraud="is_fraud").write_csv(path := tmp_path / "labels.csv")
        rows, options = rows.drop("reported", "is_fraud"), replace(options, labels=path)
    dataset = load_for_training(rows, options).dataset
    assert dataset.schema.history.label_delay == 3 * DAY
    expected_dataset = load_for_training(traffic, replace(OPTIONS, label_delay=3 * DAY)).dataset
    np.testing.assert_array_equal(dataset.values, expected_dataset.values)


def test_training_skips_unfilled_rows_and_has_the_features_of_scoring(traffic):
    result = load_for_training(traffic, OPTIONS)
    dataset = result.dataset
    assert {"card", "merchant"}.isdisjoint(dataset.schema.names)
    assert any("The first 9 days only fill the windows" in note for note in result.notes)
    scored = load_for_model(traffic, dataset.schema).dataset
    np.testing.assert_array_equal(dataset.values, scored.values[scored.times >= scored.times[0] + 9 * DAY])


def test_short_export_omits_the_features_that_it_cannot_fill(traffic):
    rows = traffic.filter(pl.col("time") < "2024-03-22")
    result = load_for_training(rows, replace(OPTIONS, windows=None))
    schema = result.dataset.schema
    assert "card_count_7d" in schema.names
    assert not any(name.endswith("_30d") for name in schema.names)
    assert any("too short" in note and "card_count_30d" in note for note in result.notes)
    features = pl.DataFrame(list_feature_columns(load_for_model(rows, schema)))
    assert features["card_count_30d"].to_list() == rows.select(pl.int_range(pl.len()).over("card"))[:, 0].to_list()

    with pytest.raises(InputError, match="cannot fill a window of 30d"):
        load_for_training(rows, replace(OPTIONS, windows="30d"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"card": None}, "`entity` requires `card`"),
        ({"card": "pan"}, "pan"),
        ({"card": "amount", "amount": "amount"}, "which is the amount column"),
        ({"entity": ("card",)}, "which is the card column"),
        ({"label_delay": None}, "must know when each was reported"),
        ({"label_time": "channel"}, "not both"),
        ({"ignore": ("time",)}, "requires a time column"),
        ({"windows": "1h,0"}, "durations above 0"),
        ({"windows": "1h,soon"}, "not a duration"),
    ],
)
def test_inconsistent_options_are_rejected(traffic, changes, message):
    with pytest.raises(InputError, match=message):
        load_for_training(traffic, replace(OPTIONS, **changes))


@pytest.mark.parametrize(("name", "is_suggested"), [("CUSTOMER_ID", True), ("cc_num", True), ("card_type", False)])
def test_card_option_is_suggested_for_a_card_like_column(traffic, name, is_suggested):
    result = load_for_training(traffic.rename({"card": name}))
    assert not result.dataset.schema.history
    assert any("looks like a card" in note and name in note for note in result.notes) == is_suggested


def test_card_features_equal_those_of_the_handbook_apart_from_ties(handbook, handbook_card_features):
    """The Handbook's transactions are simulated. Its features include the current row."""
    expected = pl.read_parquet(handbook_card_features)
    days = (1, 7, 30)
    spec = HistorySpec("CUSTOMER_ID", (), tuple(Window(f"{count}d", count * DAY) for count in days))
    fields = (Field("TX_DATETIME", "time"), Field("TX_AMOUNT", "amount"))
    rows = pl.read_parquet(handbook).filter(pl.col("TX_TIME_DAYS").is_between(98, 135))
    result = load_for_model(
        rows,
        Schema((*fields, Field("card_count_1d", "history")), "TRANSACTION_ID", history=spec),
        TableOptions(day="2018-08-08..2018-08-14"),
    )
    actual = pl.DataFrame([result.dataset.ids.cast(pl.Int64).alias("TRANSACTION_ID"), *list_feature_columns(result)])
    untied_rows = rows.filter(pl.len().over("CUSTOMER_ID", "TX_DATETIME") == 1).select("TRANSACTION_ID", "TX_AMOUNT")
    joined = actual.join(untied_rows, "TRANSACTION_ID").join(expected, "TRANSACTION_ID")
    assert len(joined) > 0.999 * len(expected)
    for day_count in days:
        counts = joined[f"card_count_{day_count}d"] + 1
        means = (joined[f"card_amount_sum_{day_count}d"] + joined["TX_AMOUNT"]) / counts
        np.testing.assert_array_equal(counts, joined[f"CUSTOMER_ID_NB_TX_{day_count}DAY_WINDOW"])
        np.testing.assert_allclose(means, joined[f"CUSTOMER_ID_AVG_AMOUNT_{day_count}DAY_WINDOW"], atol=1e-6)
