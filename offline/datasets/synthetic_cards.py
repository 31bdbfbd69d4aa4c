"""Generation of synthetic card traffic, in which most frauds show only in the history of a card or a merchant."""

import numpy as np
import polars as pl

from ...detector.arrays import Floats, Integers
from ...detector.schema import DAY, HOUR
from ..io.limits import check_shape

DAY_COUNT = 60

_START_TIME = 1_709_251_200  # 2024-03-01T00:00:00Z
_ROWS_PER_CARD = 80
_ROWS_PER_MERCHANT = 100
_REGULAR_MERCHANT_COUNT = 6
_ROWS_PER_INCIDENT = 1200  # for each kind of fraud
_MIN_INCIDENT_COUNT = 12


def generate_card_transactions(row_count: int, seed: int = 0) -> pl.DataFrame:
    """Generate `row_count` transactions over `DAY_COUNT` days, deterministically for each `seed`.

    There are three kinds of fraud: stolen cards, card testing and compromised merchants.
    """
    check_shape("The requested table", 7, row_count)
    traffic = _Traffic(np.random.default_rng(seed), row_count)
    attacks = pl.concat([traffic.generate_stolen_card_rows(), traffic.generate_card_testing_rows()]).head(
        row_count // 4
    )
    purchases = traffic.mark_compromised_merchants(traffic.generate_purchases(row_count - len(attacks)))
    rows = pl.concat([purchases, attacks]).sort("seconds", maintain_order=True)
    return rows.select(
        transaction_id=pl.format("synthetic-{}", pl.int_range(1, pl.len() + 1)),
        time=pl.from_epoch(pl.col("seconds") + _START_TIME).dt.to_string("%Y-%m-%dT%H:%M:%SZ"),
        card=pl.format("card-{}", "card"),
        merchant=pl.format("merchant-{}", "merchant"),
        channel=pl.when("is_online").then(pl.lit("online")).otherwise(pl.lit("store")),
        amount=pl.col("amount").round(2),
        is_fraud=pl.col("is_fraud").cast(pl.Int8),
    )


class _Traffic:
    """A population of cards, each with its own rate, typical amount and regular merchants."""

    def __init__(self, rng: np.random.Generator, row_count: int) -> None:
        self._rng = rng
        self._card_count = max(1, row_count // _ROWS_PER_CARD)
        self._merchant_count = max(_MIN_INCIDENT_COUNT * 4, row_count // _ROWS_PER_MERCHANT)
        self._incident_count = max(_MIN_INCIDENT_COUNT, row_count // _ROWS_PER_INCIDENT)
        self._typical_amounts = rng.lognormal(3.2, 0.9, self._card_count)

    def generate_purchases(self, row_count: int) -> pl.DataFrame:
        rng = self._rng
        rates = rng.gamma(3, size=self._card_count)
        cards = rng.choice(self._card_count, row_count, p=rates / rates.sum())
        regular_merchants = rng.integers(self._merchant_count, size=(self._card_count, _REGULAR_MERCHANT_COUNT))
        merchants = regular_merchants[cards, rng.integers(_REGULAR_MERCHANT_COUNT, size=row_count)]
        merchants = np.where(rng.random(row_count) < 0.8, merchants, rng.integers(self._merchant_count, size=row_count))
        seconds = rng.integers(DAY_COUNT, size=row_count) * DAY + rng.normal(15 * HOUR, 4.5 * HOUR, row_count) % DAY
        # Some purchases follow the previous row's within minutes, on the same card.
        followers = np.flatnonzero(rng.random(row_count - 1) < 0.06) + 1
        cards[followers], seconds[followers] = (
            cards[followers - 1],
            seconds[followers - 1] + rng.exponential(600, len(followers)),
        )
        amounts = self._typical_amounts[cards] * rng.lognormal(0, 0.55, row_count)
        return self._build_frame(seconds, cards, merchants, amounts, online_rate=0.3, is_fraud=False)

    def generate_stolen_card_rows(self) -> pl.DataFrame:
        """Several times the card's typical amount, at unfamiliar merchants, over a few hours."""
        cards, seconds, merchants = self._generate_bursts(max_length=8, mean_interval_seconds=1.5 * HOUR)
        amounts = self._typical_amounts[cards] * self._rng.lognormal(1.3, 0.5, len(cards))
        return self._build_frame(seconds, cards, merchants, amounts, online_rate=0.5, is_fraud=True)

    def generate_card_testing_rows(self) -> pl.DataFrame:
        """Small amounts, seconds apart."""
        cards, seconds, merchants = self._generate_bursts(max_length=12, mean_interval_seconds=40)
        amounts = self._rng.lognormal(1.8, 0.8, len(cards))
        return self._build_frame(seconds, cards, merchants, amounts, online_rate=0.9, is_fraud=True)

    def mark_compromised_merchants(self, purchases: pl.DataFrame) -> pl.DataFrame:
        """Make most of a few merchants' purchases fraudulent for two weeks. Nothing in those rows differs."""
        rng = self._rng
        start_seconds = np.full(self._merchant_count, np.inf)
        merchants = rng.choice(self._merchant_count, self._incident_count // 3, replace=False)
        start_seconds[merchants] = _stratify_times(rng, len(merchants)) - 7 * DAY
        ages = purchases["seconds"].to_numpy() - start_seconds[purchases["merchant"].to_numpy()]
        return purchases.with_columns(is_fraud=(ages >= 0) & (ages < 14 * DAY) & (rng.random(len(ages)) < 0.9))

    def _generate_bursts(self, max_length: int, mean_interval_seconds: float) -> tuple[Integers, Floats, Integers]:
        rng, shape = self._rng, (self._incident_count, max_length)
        is_used = np.arange(max_length) < rng.integers(3, max_length + 1, size=(shape[0], 1))
        cards = np.broadcast_to(rng.integers(self._card_count, size=(shape[0], 1)), shape)
        seconds = _stratify_times(rng, shape[0])[:, None] + rng.exponential(mean_interval_seconds, shape).cumsum(axis=1)
        return cards[is_used], seconds[is_used], rng.integers(self._merchant_count, size=shape)[is_used]

    def _build_frame(
        self,
        seconds: Floats,
        cards: Integers,
        merchants: Integers,
        amounts: Floats,
        *,
        online_rate: float,
        is_fraud: bool,
    ) -> pl.DataFrame:
        columns = {"seconds": seconds.astype(np.int64) % (DAY_COUNT * DAY), "card": cards, "merchant": merchants}
        is_online = self._rng.random(len(cards)) < online_rate
        return pl.DataFrame(columns).with_columns(amount=amounts, is_online=is_online, is_fraud=is_fraud)


def _stratify_times(rng: np.random.Generator, count: int) -> Floats:
    """Return one random time in each of `count` equal parts of the period, so that every week has incidents."""
    return (np.arange(count) + rng.random(count)) * (DAY_COUNT * DAY / count)
