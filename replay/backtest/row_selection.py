"""Selects the rows of a backtest: the requested rows, except those that a model was trained on."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from ...detector.arrays import Floats, Integers, Mask
from ...detector.errors import InputError, format_option
from ...detector.model.model import Model
from ...offline.datasets.dataset import Dataset
from ...offline.datasets.days import DayIndex
from ...offline.datasets.loader import LoadResult
from ...offline.formatting import format_count
from ...offline.training.fingerprints import FINGERPRINTS_FILE, find_training_rows
from ..formatting import UNDATED_PERIOD_NAME


@dataclass(frozen=True)
class BacktestRows:
    """The rows to evaluate, with their days and the notes on how they were selected."""

    dataset: Dataset
    baseline_dataset: Dataset | None  # the same rows, parsed with the baseline model's schema
    calendar: DayIndex | None  # None for a table without a time column
    day_numbers: Integers
    source_indices: Integers  # each row's index among all loaded rows
    notes: list[str] = field(default_factory=list)
    excluded_training_row_count: int = 0
    included_training_row_count: int = 0
    known_card_row_count: int = 0  # the rows that `exclude_known_cards` removed

    @classmethod
    def from_load_results(cls, load_result: LoadResult, baseline_load_result: LoadResult | None) -> Self:
        """Select the rows of `load_result` that are also in `baseline_load_result`, if that is given.

        Raises `InputError` if the two have no row in common.
        """
        dataset, calendar = load_result.dataset, load_result.days
        day_numbers = np.ones(len(dataset), np.int64) if calendar is None else calendar.day_numbers
        rows = cls(dataset, None, calendar, day_numbers, np.arange(len(dataset)))
        if baseline_load_result is None:
            return rows

        baseline_dataset = baseline_load_result.dataset
        has_skipped_rows = bool(load_result.skipped_rows or baseline_load_result.skipped_rows)
        # If no row was skipped, the ids can differ only because the models read them from different columns.
        if dataset.ids.equals(baseline_dataset.ids) or (not has_skipped_rows and len(baseline_dataset) == len(dataset)):
            return rows._with_baseline(baseline_dataset)
        row_indices, baseline_indices = _match_rows_by_id(dataset.ids, baseline_dataset.ids)
        if not len(row_indices):
            raise InputError("No row can be scored by both models. Give a file that has the fields of both.")
        rows = rows.select_rows(row_indices)._with_baseline(baseline_dataset.select_rows(baseline_indices))
        return rows.with_note(f"Only the {len(row_indices):,} rows that both models can score are counted.")

    def _with_baseline(self, baseline_dataset: Dataset) -> Self:
        """Add `baseline_dataset`, which also supplies the cards if only the baseline model has a card column."""
        dataset = replace(self.dataset, cards=baseline_dataset.cards) if self.dataset.cards is None else self.dataset
        return replace(self, dataset=dataset, baseline_dataset=baseline_dataset)

    def select_rows(self, selector: Integers | Mask) -> Self:
        """Return a copy with only the rows that `selector` indexes."""
        return replace(
            self,
            dataset=self.dataset.select_rows(selector),
            baseline_dataset=None if self.baseline_dataset is None else self.baseline_dataset.select_rows(selector),
            day_numbers=self.day_numbers[selector],
            source_indices=self.source_indices[selector],
        )

    def with_note(self, note: str) -> Self:
        """Return a copy with `note` appended to `notes`."""
        return replace(self, notes=[*self.notes, note])

    def format_day(self, day_number: int) -> str:
        """Return the display name of `day_number`."""
        return UNDATED_PERIOD_NAME if self.calendar is None else self.calendar.format_day(day_number)

    def group_by_day(self) -> dict[int, Integers]:
        """Return the row indices by day number, in ascending order of day."""
        order = np.argsort(self.day_numbers, kind="stable")
        distinct_days, day_starts = np.unique(self.day_numbers[order], return_index=True)
        return dict(zip(distinct_days.tolist(), np.split(order, day_starts[1:]), strict=True))


def filter_training_rows(
    rows: BacktestRows, model: Model | None, baseline: Model | None, include_trained: bool
) -> BacktestRows:
    """Remove the `rows` that `model` or `baseline` was trained or tuned on, and add a note with their count.

    With `include_trained`, only add the note. Raises `InputError` if no row would remain.
    """
    is_training_row = np.zeros(len(rows.dataset), np.bool_)
    for checked_model, dataset in ((model, rows.dataset), (baseline, rows.baseline_dataset)):
        if checked_model is not None and dataset is not None:
            is_training_row |= _find_training_row_mask(checked_model, dataset, rows.calendar)
            if FINGERPRINTS_FILE not in checked_model.files:
                rows = rows.with_note(
                    f"Model {checked_model.id} keeps no record of its training rows, so none could be left out."
                )
    training_row_count = int(is_training_row.sum())
    if not training_row_count:
        return rows
    subject = "the model" if baseline is None else "one of the models"
    description = f"{format_count(training_row_count, 'row')} that {subject} was trained or tuned on"
    if include_trained:
        rows = replace(rows, included_training_row_count=training_row_count)
        return rows.with_note(f"Included {description}, so these figures are better than new transactions would give.")
    if is_training_row.all():
        raise InputError(
            f"No rows remain to test: you asked only for {description}, and metrics on training rows have an "
            f"optimistic bias. Give later days or another file, or add {format_option('include_trained')} to evaluate "
            "them anyway."
        )
    rows = replace(rows.select_rows(~is_training_row), excluded_training_row_count=training_row_count)
    return rows.with_note(f"Left out {description}.")


def to_local_datetimes(times: Floats, timezone: str) -> pl.Series:
    """Convert `times`, in Unix seconds, to datetimes in `timezone`. NaN becomes null."""
    milliseconds = (pl.Series(times, nan_to_null=True) * 1000).cast(pl.Int64)
    return milliseconds.cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(timezone)


def _match_rows_by_id(left_ids: pl.Series, right_ids: pl.Series) -> tuple[Integers, Integers]:
    """Return the left and right indices of the ids that occur exactly once in each series."""
    left, right = (ids.to_frame("id").with_row_index().unique("id", keep="none") for ids in (left_ids, right_ids))
    pairs = left.join(right, on="id").sort("index")
    return pairs["index"].to_numpy().astype(np.int64), pairs["index_right"].to_numpy().astype(np.int64)


def _find_training_row_mask(model: Model, dataset: Dataset, calendar: DayIndex | None) -> Mask:
    """Match `dataset` against the training fingerprints of `model`.

    Reading in a timezone other than the model's shifts every naive datetime. In that case the rows are also matched
    with the shift reversed, and the mask with more matches is returned.
    """
    mask = find_training_rows(model.files, dataset)
    if calendar is None or calendar.timezone is None or calendar.timezone == model.schema.timezone:
        return mask
    values = dataset.values.copy()
    for column in model.schema.get_columns("time", "timestamp"):
        local_times = to_local_datetimes(values[:, column], calendar.timezone)
        model_times = local_times.dt.replace_time_zone(model.schema.timezone, ambiguous="earliest", non_existent="null")
        values[:, column] += (model_times.dt.epoch("s") - local_times.dt.epoch("s")).fill_null(0).to_numpy()
    shifted_mask = find_training_rows(model.files, replace(dataset, values=values))
    return max(mask, shifted_mask, key=np.count_nonzero)
