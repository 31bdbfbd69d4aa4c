"""The argument type that all training recipes take."""

from dataclasses import dataclass
from typing import Self

from ....detector.arrays import Floats, Floats32, Integers
from ...datasets.dataset import UNKNOWN, Dataset, Labels
from ..target_encoding import CategoryCodes, extract_category_codes


@dataclass(frozen=True)
class LabelledRows:
    """The rows that a recipe fits. Each array has one element per row."""

    inputs: Floats32  # without target encodings, so they depend on no label
    labels: Labels  # FRAUD or LEGITIMATE
    groups: Integers  # equal for duplicate rows
    times: Floats | None
    categories: dict[int, CategoryCodes]  # the fields that need a target encoding, by column index

    @classmethod
    def from_dataset(cls, dataset: Dataset, inputs: Floats32, groups: Integers) -> Self:
        """Select the labelled rows of `dataset`, and their `inputs` and `groups`."""
        # Indexing with a slice avoids the copy that a mask makes.
        rows = dataset.labels != UNKNOWN if UNKNOWN in dataset.labels else slice(None)
        times = None if dataset.times is None else dataset.times[rows]
        categories = extract_category_codes(dataset.schema, dataset.values, rows)
        return cls(inputs[rows], dataset.labels[rows], groups[rows], times, categories)
