"""A dataset with the scores and decisions of the models that scored it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...detector.arrays import Floats, Integers, Mask
from ...detector.decisions.policy import Decisions
from ...detector.model.explanations import Reason
from ...detector.model.model import Model, Scores
from ...detector.pipeline import ScoringPipeline
from ...offline.datasets.dataset import FRAUD, UNKNOWN, Dataset
from ...offline.evaluation.bootstrap import CardSamples
from ...offline.evaluation.card_precision import assign_card_indices


@dataclass(frozen=True)
class ModelPeriod:
    """A model, its threshold, and the rows that it scores. Only a walk-forward backtest has several periods."""

    model: Model
    threshold: float
    row_indices: Integers


@dataclass(frozen=True)
class ScoredDataset:
    """`scores` and `decisions` are in the row order of `dataset`."""

    dataset: Dataset
    periods: list[ModelPeriod]
    scores: Scores
    decisions: Decisions

    @classmethod
    def from_model(cls, model: Model, threshold: float, dataset: Dataset) -> Self:
        """Score every row of `dataset` with `model` at `threshold`."""
        return cls.from_periods([ModelPeriod(model, threshold, np.arange(len(dataset)))], dataset)

    @classmethod
    def from_periods(cls, periods: list[ModelPeriod], dataset: Dataset) -> Self:
        """Score each row of `dataset` with its period's model. `periods` must partition the rows."""
        results = []
        for period in periods:
            values = dataset.values if len(periods) == 1 else dataset.values[period.row_indices]
            results.append(ScoringPipeline(period.model).score_rows(values, period.threshold))
        order = np.argsort(np.concatenate([period.row_indices for period in periods]), kind="stable")
        scores = _concat_in_order([result.scores for result in results], order)
        decisions = _concat_in_order([result.decisions for result in results], order)
        return cls(dataset, periods, scores, decisions)

    def select_rows(self, mask: Mask) -> Self:
        """Return a copy with only the rows in `mask`, and without the periods that have none of them."""
        indices, new_indices = np.flatnonzero(mask), mask.cumsum() - 1
        periods = [
            replace(period, row_indices=new_indices[kept_indices])
            for period in self.periods
            if len(kept_indices := period.row_indices[mask[period.row_indices]])
        ]
        scores, decisions = _concat_in_order([self.scores], indices), _concat_in_order([self.decisions], indices)
        return type(self)(self.dataset.select_rows(indices), periods, scores, decisions)

    @cached_property
    def is_labelled(self) -> Mask:
        """Whether each row has a label."""
        return np.not_equal(self.dataset.labels, UNKNOWN)

    @cached_property
    def is_fraud(self) -> Mask:
        """Whether each row is labelled as fraud."""
        return np.equal(self.dataset.labels, FRAUD)

    @cached_property
    def amounts(self) -> Floats | None:
        """Each row's amount, with missing values as 0, or None if the dataset has no amount column."""
        return None if self.dataset.amounts is None else np.nan_to_num(self.dataset.amounts)

    @cached_property
    def card_indices(self) -> Integers | None:
        """Each row's card, numbered from 0, or None if the dataset has no card column."""
        return None if self.dataset.cards is None else assign_card_indices(self.dataset.cards)

    @cached_property
    def card_samples(self) -> CardSamples | None:
        """The bootstrap samples that every metric shares, or None if the dataset has no card column."""
        return None if self.card_indices is None else CardSamples.draw_samples(self.card_indices)

    @cached_property
    def period_indices(self) -> Integers:
        """Each row's index into `periods`."""
        period_indices = np.zeros(len(self.dataset), np.int64)
        for period_index, period in enumerate(self.periods):
            period_indices[period.row_indices] = period_index
        return period_indices

    def explain_rows(self, row_indices: Integers) -> list[list[Reason]]:
        """Return the reasons for each of `row_indices`, from the model that scored that row."""
        reasons_by_row: dict[int, list[Reason]] = {}
        for period_index, period in enumerate(self.periods):
            period_row_indices = row_indices[self.period_indices[row_indices] == period_index]
            reasons = ScoringPipeline(period.model).explain_rows(self.dataset.values[period_row_indices])
            reasons_by_row.update(zip(period_row_indices.tolist(), reasons, strict=True))
        return [reasons_by_row[row_index] for row_index in row_indices.tolist()]


def _concat_in_order[T: (Scores, Decisions)](parts: list[T], order: Integers) -> T:
    """Concatenate each array attribute of `parts`, and index it by `order`."""
    columns = (np.concatenate([getattr(part, field.name) for part in parts])[order] for field in fields(parts[0]))
    return type(parts[0])(*columns)
