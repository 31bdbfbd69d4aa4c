"""The frauds of a table by card, from which a backtest knows which cards were already compromised."""

from dataclasses import dataclass

import numpy as np

from ...detector.arrays import Floats, Integers
from ...detector.history.keys import MISSING_KEY


@dataclass(frozen=True)
class CardFrauds:
    """Every fraud of a table, including those outside the selected days. Times are in seconds."""

    cards: Integers  # as in `Dataset.cards`
    times: Floats
    label_times: Floats  # NaN where there is none

    def list_known_cards(self, first_time: float, current_time: float, delay_seconds: float) -> Integers:
        """Return the cards with a fraud from `first_time` on that was reported before `current_time`.

        A fraud without a label time is reported `delay_seconds` after it happens.
        """
        reported_at = np.where(np.isnan(self.label_times), self.times + delay_seconds, self.label_times)
        is_known = (self.times >= first_time) & (np.maximum(reported_at, self.times) < current_time)
        return self.cards.compress(is_known & (self.cards != MISSING_KEY))
