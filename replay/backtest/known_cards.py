"""Removes the transactions of cards that an issuer would already have blocked, since finding them proves nothing."""

from dataclasses import replace

import numpy as np

from ...detector.errors import InputError, format_option
from ...detector.schema import DAY
from ...offline.datasets.card_frauds import CardFrauds
from ...offline.formatting import format_count
from ..formatting import format_label_delay
from .row_selection import BacktestRows
from .scored_dataset import ScoredDataset


def exclude_known_cards(
    rows: BacktestRows, scored: ScoredDataset, frauds: CardFrauds, delay_days: float
) -> tuple[BacktestRows, ScoredDataset]:
    """Return `rows` and `scored` without the rows whose card has one of `frauds` reported before their day.

    Only frauds from the first training row of the row's model on count, as in the Fraud Detection Handbook's
    protocol. `delay_days` applies to a fraud without a label time. Raises `InputError` if no row would remain.
    """
    cards, calendar = rows.dataset.cards, rows.calendar
    assert cards is not None
    assert calendar is not None
    is_kept = np.ones(len(cards), np.bool_)
    for period in scored.periods:
        first_time = period.model.manifest.training.first_time or -np.inf
        day_numbers = rows.day_numbers[period.row_indices]
        for day_number in np.unique(day_numbers).tolist():
            known_cards = frauds.list_known_cards(first_time, calendar.get_start_time(day_number), delay_days * DAY)
            day_indices = period.row_indices[day_numbers == day_number]
            is_kept[day_indices] = ~np.isin(cards[day_indices], known_cards)
    if not is_kept.any():
        raise InputError(
            f"No rows remain to test: every card has a known fraud. Check {format_option('card')}, "
            f"or remove {format_option('exclude_known_cards')}."
        )
    row_count = int(np.count_nonzero(~is_kept))
    report_time = format_label_delay(delay_days) if np.isnan(frauds.label_times).all() else "at their label times"
    note = f"Left out {format_count(row_count, 'row')} of cards with a known fraud, with labels known {report_time}."
    return replace(rows.select_rows(is_kept), known_card_row_count=row_count).with_note(note), scored.select_rows(
        is_kept
    )
