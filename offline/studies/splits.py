"""The dataset of a study, and its splits into training, validation and test rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from sklearn.model_selection import train_test_split

from ...detector.arrays import Floats, Floats32, Integers, Mask
from ...detector.errors import InputError, format_option
from ...detector.features.scaling import FeatureScaler
from ..datasets.dataset import FRAUD, LEGITIMATE, UNKNOWN, Dataset, Labels
from ..formatting import escape_unprintable
from ..training.sampling import sample_row_indices

# `fixed` uses the same unstratified split in every run, as the AE-PRF paper did. `fresh` draws a new stratified split.
type SplitProtocol = Literal["fixed", "fresh"]

MIN_ROWS_PER_CLASS = 20
# The row limits of a quick study apply to up to QUICK_INPUT_COUNT inputs, and shrink in proportion for wider tables.
QUICK_INPUT_COUNT = 30
QUICK_MAX_ROWS = 300_000
QUICK_MAX_TRAINING_ROWS_PER_CLASS = 12_000


@dataclass(frozen=True)
class Subset:
    """The scaled inputs and the labels of one part of a split."""

    inputs: Floats32
    labels: Labels

    @property
    def is_fraud(self) -> Mask:
        """Whether each row is labelled as fraud."""
        is_fraud: Mask = self.labels == FRAUD
        return is_fraud


@dataclass(frozen=True)
class Split:
    """Training, validation and test rows. `scaler` is fitted to the training rows only."""

    scaler: FeatureScaler
    training: Subset
    validation: Subset
    test: Subset
    seed: int
    sampling_odds_ratio: float  # the factor by which downsampling raised the odds of fraud in the training rows

    def remove_sampling_bias(self, probability: Floats) -> Floats:
        """Correct a `probability` learned on downsampled rows to the dataset's fraud rate, using Bayes' rule."""
        if self.sampling_odds_ratio == 1:
            return probability
        return probability / (probability + (1 - probability) * self.sampling_odds_ratio)


@dataclass(frozen=True)
class StudyDataset:
    """The labelled rows of a study. `max_training_rows_per_class` is set only in a quick study."""

    dataset: Dataset
    max_training_rows_per_class: int | None = None

    @property
    def display_name(self) -> str:
        """The names of the source files, with unprintable characters escaped."""
        return escape_unprintable(", ".join(self.dataset.sources))

    @property
    def fraud_count(self) -> int:
        """The number of rows that are labelled as fraud."""
        return int(self.dataset.labels.sum())

    def build_notes(self) -> list[str]:
        """Return the report's notes on the size of the dataset and on downsampling."""
        notes = [f"{len(self.dataset):,} labelled rows, of which {self.fraud_count:,} are fraud."]
        if self.max_training_rows_per_class:
            notes.append(
                f"This is a quick study. It trains on at most {self.max_training_rows_per_class:,} rows of each class, "
                "so its metrics are less precise than a full study's, and mostly lower."
            )
        return notes

    def create_split(
        self, protocol: SplitProtocol, seed: int, test_fraction: float, validation_fraction: float
    ) -> Split:
        """Split the rows according to `protocol` and `seed`.

        `test_fraction` is a fraction of all rows. `validation_fraction` is a fraction of the remaining rows, and may be
        0. Raise `InputError` if the training or test rows have fewer than two rows of a class.
        """
        values, labels = self.dataset.values, self.dataset.labels

        def split_rows(rows: Integers, held_out_fraction: float) -> list[Integers]:
            if not held_out_fraction:
                return [rows, rows[:0]]
            options = {"random_state": 0} if protocol == "fixed" else {"random_state": seed, "stratify": labels[rows]}
            return list(train_test_split(rows, test_size=held_out_fraction, **options))

        non_test_rows, test_rows = split_rows(np.arange(len(labels)), test_fraction)
        training_rows, validation_rows = split_rows(non_test_rows, validation_fraction)
        if min(np.bincount(labels[rows], minlength=2).min() for rows in (training_rows, test_rows)) < 2:
            raise InputError(
                f"The fixed split leaves too few frauds to train or test on. Use {format_option('protocol', 'fresh')}."
            )
        sampled_rows = training_rows[self._sample_training_rows(labels[training_rows], seed)]
        scaler = FeatureScaler.fit(self.dataset.schema, values[sampled_rows])
        training, validation, test = (
            Subset(scaler.build_inputs(values[rows]), labels[rows])
            for rows in (sampled_rows, validation_rows, test_rows)
        )
        sampling_odds_ratio = _compute_fraud_odds(labels[sampled_rows]) / _compute_fraud_odds(labels[training_rows])
        return Split(scaler, training, validation, test, seed, sampling_odds_ratio)

    def _sample_training_rows(self, labels: Labels, seed: int) -> Integers:
        rng = np.random.default_rng(seed)
        max_rows = self.max_training_rows_per_class or len(labels)
        return np.sort(
            np.concatenate([sample_row_indices(labels == label, max_rows, rng) for label in (LEGITIMATE, FRAUD)])
        )


def _compute_fraud_odds(labels: Labels) -> float:
    return float((labels == FRAUD).sum() / (labels == LEGITIMATE).sum())


def make_study_dataset(dataset: Dataset, quick: bool) -> StudyDataset:
    """Select the labelled rows of `dataset`. Raise `InputError` if a class has fewer than `MIN_ROWS_PER_CLASS` rows.

    With `quick`, a large dataset is sampled, and each split downsamples its training rows. The test rows keep the
    dataset's fraud rate, because precision depends on it.
    """
    labelled_dataset = dataset.select_rows(dataset.labels != UNKNOWN)
    legitimate_count, fraud_count = np.bincount(labelled_dataset.labels, minlength=2)
    if min(legitimate_count, fraud_count) < MIN_ROWS_PER_CLASS:
        raise InputError(
            f"{StudyDataset(dataset).display_name} has {fraud_count:,} frauds and {legitimate_count:,} legitimate "
            f"rows, but a study needs {MIN_ROWS_PER_CLASS} of each. Provide more labelled rows."
        )
    if not quick:
        return StudyDataset(labelled_dataset)
    input_count = FeatureScaler.fit(labelled_dataset.schema, labelled_dataset.values[:1]).input_count
    row_limit_factor = min(1, QUICK_INPUT_COUNT / input_count)
    sample_fraction = QUICK_MAX_ROWS * row_limit_factor / len(labelled_dataset)
    rng = np.random.default_rng(0)
    rows_by_class = [
        sample_row_indices(
            labelled_dataset.labels == label, max(round(row_count * sample_fraction), MIN_ROWS_PER_CLASS), rng
        )
        for label, row_count in ((LEGITIMATE, legitimate_count), (FRAUD, fraud_count))
    ]
    sampled_dataset = labelled_dataset.select_rows(np.sort(np.concatenate(rows_by_class)))
    return StudyDataset(sampled_dataset, round(QUICK_MAX_TRAINING_ROWS_PER_CLASS * row_limit_factor))
