"""Identification of training rows by their fingerprints."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from fraudline.detector.schema import DAY, Field, Schema
from fraudline.offline.datasets.dataset import Dataset
from fraudline.offline.training.fingerprints import build_training_fingerprints, find_training_rows

ROW_COUNT = 4000
IS_FIRST_HALF = np.arange(ROW_COUNT) < ROW_COUNT // 2
REVERSED_INDICES = np.arange(ROW_COUNT)[::-1]
START_TIME = 1_709_251_200
DATE_ONLY_TIMES = np.arange(ROW_COUNT) // 700 * DAY


def make_dataset(values, times=None, ids=None):
    fields = [Field(f"f{column_index}", "number") for column_index in range(values.shape[1])]
    if times is not None:
        fields, values = [Field("when", "time"), *fields], np.column_stack([times, values])
    row_ids = pl.Series(range(len(values)) if ids is None else ids).cast(pl.String)
    schema = Schema(tuple(fields), id=None if ids is None else "id")
    return Dataset(schema, row_ids, values.astype(np.float64), np.zeros(len(values), np.int8))


def make_continuous_dataset(has_times=True, ids=None):
    """Return a dataset of high-precision values, in which no two rows are equal."""
    rng = np.random.default_rng(1)
    values = np.column_stack([rng.normal(size=(ROW_COUNT, 12)), rng.lognormal(3, 1.5, ROW_COUNT).round(2)])
    values[::7, 3] = np.nan
    times = START_TIME + np.sort(rng.integers(0, 2 * DAY, ROW_COUNT)) if has_times else None
    return make_dataset(values, times, ids)


def make_discrete_dataset(cardinality, times=None, ids=None):
    """Return a dataset of three fields with `cardinality` values each, in which rows are often equal."""
    return make_dataset(np.random.default_rng(2).integers(0, cardinality, (ROW_COUNT, 3)), times, ids)


def build_first_half_fingerprints(dataset):
    return build_training_fingerprints(dataset.select_rows(IS_FIRST_HALF))


def transform_numbers(dataset, transform):
    """Return a copy of `dataset` with `transform` applied to every column but the time."""
    values = dataset.values.copy()
    first_column = 0 if dataset.times is None else 1
    values[:, first_column:] = transform(values[:, first_column:])
    return replace(dataset, values=values)


round_to_six_digits = np.vectorize(lambda value: float(f"{value:g}"), otypes=[float])

PRECISION_CONVERSIONS = {
    "unchanged": lambda dataset: dataset,
    "float32": lambda dataset: replace(dataset, values=dataset.values.astype(np.float32).astype(np.float64)),
    "four decimals": lambda dataset: transform_numbers(dataset, lambda values: values.round(4)),
    "two decimals": lambda dataset: transform_numbers(dataset, lambda values: values.round(2)),
    "six significant digits": lambda dataset: transform_numbers(dataset, round_to_six_digits),
}


@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("precision", PRECISION_CONVERSIONS)
def test_only_training_rows_match_after_shuffling_and_rounding(precision, has_times):
    dataset = make_continuous_dataset(has_times)
    order = np.random.default_rng(3).permutation(ROW_COUNT)
    exported_dataset = PRECISION_CONVERSIONS[precision](dataset).select_rows(order)
    assert (find_training_rows(build_first_half_fingerprints(dataset), exported_dataset) == IS_FIRST_HALF[order]).all()


def test_fingerprints_of_rounded_rows_match_original_rows():
    dataset = make_continuous_dataset()
    files = build_first_half_fingerprints(PRECISION_CONVERSIONS["four decimals"](dataset))
    assert (find_training_rows(files, dataset) == IS_FIRST_HALF).all()


def test_rows_match_after_times_are_truncated_to_minutes():
    dataset = make_continuous_dataset()
    files = build_first_half_fingerprints(dataset)
    dataset.values[:, 0] -= dataset.values[:, 0] % 60
    assert (find_training_rows(files, dataset) == IS_FIRST_HALF).all()


@pytest.mark.parametrize("has_times", [True, False])
def test_single_training_row_is_found_among_new_rows(has_times):
    dataset = make_continuous_dataset(has_times)
    overlapping_dataset = dataset.select_rows(np.arange(ROW_COUNT // 2 - 1, ROW_COUNT))
    is_training_row = find_training_rows(build_first_half_fingerprints(dataset), overlapping_dataset)
    assert np.flatnonzero(is_training_row).tolist() == [0]


def test_held_out_rows_in_training_period_do_not_match():
    dataset = make_continuous_dataset()
    is_even = np.arange(ROW_COUNT) % 2 == 0
    files = build_training_fingerprints(dataset.select_rows(is_even))
    assert (find_training_rows(files, dataset) == is_even).all()


@pytest.mark.parametrize("cardinality", [2, 6, 40])
@pytest.mark.parametrize("times", [None, np.zeros(ROW_COUNT), DATE_ONLY_TIMES], ids=["no times", "constant", "dates"])
def test_new_discrete_rows_do_not_match_equal_training_rows(times, cardinality):
    dataset = make_discrete_dataset(cardinality, times)
    files = build_first_half_fingerprints(dataset)
    assert not find_training_rows(files, dataset.select_rows(~IS_FIRST_HALF)).any()
    assert find_training_rows(files, dataset.select_rows(IS_FIRST_HALF)).all()


@pytest.mark.parametrize("cardinality", [2, 6, 40])
@pytest.mark.parametrize("times", [None, DATE_ONLY_TIMES], ids=["no times", "dates"])
def test_discrete_rows_appended_after_training_do_not_match(times, cardinality):
    dataset = make_discrete_dataset(cardinality, times)
    assert (find_training_rows(build_first_half_fingerprints(dataset), dataset) == IS_FIRST_HALF).all()


def test_chance_duplicates_do_not_match_when_training_rows_are_distinct():
    dataset = make_dataset(np.random.default_rng(4).integers(0, 50, (20_000, 3)))
    is_training_row = np.arange(20_000) < 150
    training_dataset, new_dataset = dataset.select_rows(is_training_row), dataset.select_rows(~is_training_row)

    def count_distinct_rows(subset):
        return len(np.unique(subset.values, axis=0))

    assert count_distinct_rows(training_dataset) == 150
    assert count_distinct_rows(dataset) < 150 + count_distinct_rows(new_dataset)
    assert not find_training_rows(build_training_fingerprints(training_dataset), new_dataset).any()


def test_ids_distinguish_equal_rows():
    dataset = make_discrete_dataset(2, ids=[f"t{row_index}" for row_index in range(ROW_COUNT)])
    is_training_row = find_training_rows(build_first_half_fingerprints(dataset), dataset.select_rows(REVERSED_INDICES))
    assert (is_training_row == IS_FIRST_HALF[REVERSED_INDICES]).all()


def test_equal_rows_with_different_ids_match_only_in_renumbered_file():
    files = build_first_half_fingerprints(make_continuous_dataset(ids=range(ROW_COUNT)))
    renumbered_dataset = make_continuous_dataset(ids=range(ROW_COUNT, 2 * ROW_COUNT))
    assert not find_training_rows(files, renumbered_dataset.select_rows(np.arange(3))).any()
    assert (find_training_rows(files, renumbered_dataset) == IS_FIRST_HALF).all()


def test_fingerprint_file_is_small_and_independent_of_row_order():
    dataset = make_continuous_dataset()
    files = build_training_fingerprints(dataset)
    (content,) = files.values()
    assert len(content) < 24 * ROW_COUNT
    assert build_training_fingerprints(dataset.select_rows(REVERSED_INDICES)) == files
