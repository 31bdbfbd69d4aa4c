"""Trains walk-forward models, each on only the labels that had arrived before its first day."""

import logging
from dataclasses import replace

import msgspec
import numpy as np

from ...detector.errors import InputError, format_option
from ...detector.model.model import Model
from ...detector.schema import DAY
from ...offline.datasets.dataset import LEGITIMATE, Dataset
from ...offline.datasets.history_training import find_filled_time
from ...offline.datasets.loader import LoadResult
from ...offline.formatting import format_count
from ...offline.training.options import TrainingOptions
from ...offline.training.trainer import train_model
from ..formatting import format_day_list
from .options import BacktestOptions
from .row_selection import BacktestRows
from .scored_dataset import ModelPeriod

log = logging.getLogger(__name__)


def train_walk_forward_models(
    reference_model: Model, history: LoadResult, rows: BacktestRows, options: BacktestOptions
) -> tuple[BacktestRows, list[ModelPeriod]]:
    """Train models for the days of `rows` on `history`, with the training options of `reference_model`.

    `options` sets the label delay, the retraining interval and the training window. Rows whose windows are still
    filling are not trained on. Returns `rows` without the days before the first model, and each model's period.
    Raises `InputError` if the rows have no times or no model can be trained.
    """
    if rows.calendar is None or history.dataset.times is None:
        raise InputError(
            f"{format_option('walk_forward')} needs the transactions' times. "
            f"Train the model with a time column, named by {format_option('time')}."
        )
    training_options = msgspec.convert(reference_model.manifest.training.options, TrainingOptions)
    models_by_first_day: dict[int, Model] = {}
    errors_by_day_name: dict[str, str] = {}
    for day_number in np.unique(rows.day_numbers).tolist():
        if models_by_first_day and day_number < max(models_by_first_day) + options.retrain_every:
            continue
        day_name = rows.format_day(day_number)
        try:
            dataset = _select_training_rows(history, rows.calendar.get_start_time(day_number), options)
            log.info("Training for day %s on %s rows", day_name, f"{len(dataset):,}")
            models_by_first_day[day_number] = train_model(dataset, training_options)
        except InputError as error:
            errors_by_day_name[day_name] = str(error)
    if not models_by_first_day:
        last_day_name, last_error = errors_by_day_name.popitem()
        window_advice = f", a longer {format_option('train_window')}" if options.train_window else ""
        raise InputError(
            f"{format_option('walk_forward')} could not train a model even for day {last_day_name}. {last_error} "
            f"Give files that begin earlier{window_advice}, or a shorter {format_option('label_delay')}."
        )

    if errors_by_day_name:
        has_model = rows.day_numbers >= min(models_by_first_day)
        rows = rows.select_rows(has_model).with_note(
            f"No new model could be trained for {format_day_list(list(errors_by_day_name))} from the labels known by "
            f"then. Left out {format_count(int((~has_model).sum()), 'row')} from before the first model."
        )
    period_indices = np.searchsorted(list(models_by_first_day), rows.day_numbers, "right") - 1
    return rows, [
        ModelPeriod(model, options.resolve_threshold(model.threshold), np.flatnonzero(period_indices == index))
        for index, model in enumerate(models_by_first_day.values())
    ]


def _select_training_rows(history: LoadResult, start_time: float, options: BacktestOptions) -> Dataset:
    """Return the rows of `history` to train on at `start_time`, with their labels as they were known then."""
    dataset, times = history.dataset, history.dataset.times
    assert times is not None
    end_time = start_time - options.label_delay * DAY
    row_mask = times < end_time
    if options.train_window is not None:
        row_mask &= times >= end_time - options.train_window * DAY
    if not row_mask.any():
        raise InputError("No label would have arrived before that day.")
    if history.history is not None:
        row_mask &= times >= find_filled_time(dataset.schema, history.history)
        if not row_mask.any():
            raise InputError("The windows of every row with a label were still filling.")
        labels = dataset.labels.copy()
        labels[history.history.find_unreported_frauds(start_time)] = LEGITIMATE
        dataset = replace(dataset, labels=labels)
    return dataset.select_rows(row_mask)
