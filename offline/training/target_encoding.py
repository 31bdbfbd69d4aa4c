"""Smoothed target encoding of category fields, in which no row's encoding depends on its own label."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...detector.arrays import Floats, Floats32, Integers, Mask
from ...detector.features.scaling import MAX_ONE_HOT_CATEGORIES
from ...detector.schema import Schema
from ..datasets.dataset import FRAUD, Labels
from .splits import assign_folds

# Added to a category's observed and expected fraud counts, which shrinks the encoding of a rare category toward 0.
PRIOR_FRAUD_COUNT = 1.0
FOLD_COUNT = 10
ENCODING_DECIMALS = 4

type TargetEncodings = dict[int, Floats]  # by column index, the encoding of each category


@dataclass(frozen=True)
class CategoryCodes:
    """The rows of one category field."""

    codes: Integers  # `category_count` for a missing value or an unseen category
    category_count: int

    @classmethod
    def from_values(cls, values: Floats, category_count: int) -> Self:
        """Convert the `values` of a field with `category_count` categories."""
        return cls(np.where(values >= 0, values, category_count).astype(np.int64), category_count)


@dataclass(frozen=True)
class TargetEncoder:
    """Encodes the `categories` of labelled rows, by column index. The other arrays have one element per row.

    A category's encoding is the log of its observed over its expected number of frauds. A missing value, an unseen
    category and a category without earlier rows are encoded as 0.
    """

    categories: dict[int, CategoryCodes]
    labels: Labels
    groups: Integers
    times: Floats | None

    def fit(self, training_indices: Integers, seed: int) -> tuple[TargetEncodings, Floats32]:
        """Return the encodings that the labels at `training_indices` give, and one input per field for every row.

        Other rows get those encodings, as new rows do. A training row gets an encoding from the strictly earlier
        training rows. If most have no earlier row, it comes from the other folds of `groups`, drawn with `seed`.
        """
        inputs = np.empty((len(self.labels), len(self.categories)), np.float32)
        encodings: TargetEncodings = {}
        if not self.categories:
            return encodings, inputs
        labels = self.labels[training_indices]
        is_fraud = labels == FRAUD
        fraud_odds = float(is_fraud.sum() / (~is_fraud).sum())
        times = None if self.times is None else self.times[training_indices]
        count_rows: Callable[[Integers, Integers, Mask], Integers]
        if times is not None and np.median(times) > times.min():
            count_rows, keys = _count_earlier_rows, np.unique(times, return_inverse=True)[1]
        else:
            count_rows, keys = _count_other_folds, assign_folds(self.groups[training_indices], labels, FOLD_COUNT, seed)
        for input_index, (column, field) in enumerate(self.categories.items()):
            codes, count = field.codes[training_indices], field.category_count
            totals = (np.bincount(codes[mask], minlength=count)[:count] for mask in (is_fraud, ~is_fraud))
            encodings[column] = _compute_encoding(fraud_odds, *totals)
            inputs[:, input_index] = np.append(encodings[column], 0)[field.codes]
            counts = (count_rows(codes, keys, mask) for mask in (is_fraud, ~is_fraud))
            inputs[training_indices, input_index] = np.where(codes < count, _compute_encoding(fraud_odds, *counts), 0)
        return encodings, inputs


def extract_category_codes(schema: Schema, values: Floats, rows: Mask | slice) -> dict[int, CategoryCodes]:
    """Return, by column index, the `rows` of `values` in each field that has too many categories for indicators."""
    return {
        column: CategoryCodes.from_values(values[rows, column], len(field.categories))
        for column, field in enumerate(schema.fields)
        if len(field.categories) > MAX_ONE_HOT_CATEGORIES
    }


def _compute_encoding(fraud_odds: float, fraud_counts: Integers, legitimate_counts: Integers) -> Floats:
    ratios = (fraud_counts + PRIOR_FRAUD_COUNT) / (legitimate_counts * fraud_odds + PRIOR_FRAUD_COUNT)
    encoding: Floats = np.log(ratios).round(ENCODING_DECIMALS)
    return encoding


def _count_earlier_rows(codes: Integers, time_ranks: Integers, row_mask: Mask) -> Integers:
    """For each row, count the rows in `row_mask` that have its code and a lower time rank."""
    first_keys = codes * (time_ranks.max() + 1)
    keys = first_keys + time_ranks
    counted_keys = np.sort(keys[row_mask])
    return np.searchsorted(counted_keys, keys) - np.searchsorted(counted_keys, first_keys)


def _count_other_folds(codes: Integers, fold_indices: Integers, row_mask: Mask) -> Integers:
    """For each row, count the rows in `row_mask` that have its code and another fold index."""
    counts = np.zeros((codes.max() + 1, FOLD_COUNT), np.int64)
    np.add.at(counts, (codes[row_mask], fold_indices[row_mask]), 1)
    other_counts: Integers = counts.sum(axis=1)[codes] - counts[codes, fold_indices]
    return other_counts
