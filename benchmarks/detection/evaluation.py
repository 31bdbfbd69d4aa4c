"""Fits a candidate to a split's training rows, and caches its predictions for the test rows."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

from fraudline.cli.output import print_stderr
from fraudline.detector.arrays import Floats, Integers, Mask
from fraudline.offline.datasets.dataset import FRAUD, Dataset
from fraudline.offline.evaluation.metrics import compute_all_metrics

type NamedArrays = dict[str, Floats]
type Candidate = Callable[[Dataset, Floats, int], NamedArrays]  # takes the training set, the test values and a seed


@dataclass(frozen=True)
class Split:
    """A partition of `dataset` into training and test rows."""

    name: str
    dataset: Dataset
    training_indices: Integers
    test_indices: Integers
    seed: int = 0


@dataclass(frozen=True)
class Predictions:
    """`arrays` holds a candidate's scalar `threshold`, its `probability` for each test row, and any other scores."""

    arrays: NamedArrays
    is_fraud: Mask

    def compute_metric(self, metric: str, score_name: str = "probability") -> float:
        """Return `metric` for the array `score_name`, or 0 if it is undefined."""
        metrics = compute_all_metrics(self.arrays[score_name], self.is_fraud, float(self.arrays["threshold"]))
        return metrics[metric] or 0.0

    def select_rows(self, rows: Integers | Mask) -> Predictions:
        """Return the predictions for `rows` of the test set."""
        arrays = {name: array[rows] if array.ndim else array for name, array in self.arrays.items()}
        return Predictions(arrays, self.is_fraud[rows])


def create_random_splits(name: str, dataset: Dataset, split_count: int) -> list[Split]:
    """Return `split_count` stratified 80/20 splits of `dataset`, with seeds from 0 and names prefixed by `name`."""
    split_rows = partial(train_test_split, np.arange(len(dataset)), test_size=0.2, stratify=dataset.labels)
    splits = []
    for seed in range(split_count):
        training_indices, test_indices = map(np.sort, split_rows(random_state=seed))
        splits.append(Split(f"{name}-{seed}", dataset, training_indices, test_indices, seed))
    return splits


def evaluate_candidate(name: str, candidate: Candidate, split: Split, cache_directory: Path) -> Predictions:
    """Return the predictions of `candidate` on `split`, cached in `cache_directory` under `name`."""
    path, dataset = cache_directory / f"{name}-{split.name}.npz", split.dataset
    if not path.exists():
        cpu_before = time.process_time()
        arrays = candidate(dataset.select_rows(split.training_indices), dataset.values[split.test_indices], split.seed)
        temporary_path = path.with_suffix(".draft.npz")
        np.savez(temporary_path, allow_pickle=False, **arrays)
        temporary_path.rename(path)
        print_stderr(f"{name} on {split.name}: {time.process_time() - cpu_before:.0f} s of CPU time")
    return Predictions(dict(np.load(path)), dataset.labels[split.test_indices] == FRAUD)
