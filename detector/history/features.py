"""The history features. Training, `score`, backtests and the worker all compute them here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Floats
from ..history_spec import HistorySpec, Window
from ..schema import Schema
from . import card_kernel, fraud_index
from .card_store import CardStatistics, CardStore
from .events import MISSING_AMOUNT, UNITS_PER_AMOUNT, CardEvents
from .fraud_index import FraudIndex
from .keys import find_key_column

CARD_PREFIX = "card"


@dataclass
class FeatureInputs:
    """`events`, whose key columns are `key_names`, with their `statistics` and the `frauds` of the same columns."""

    events: CardEvents
    key_names: Sequence[str]
    statistics: CardStatistics
    frauds: FraudIndex
    _fraud_statistics: dict[str, Floats] = field(default_factory=dict)

    @cached_property
    def amounts(self) -> Floats:
        return np.where(self.events.amounts == MISSING_AMOUNT, np.nan, self.events.amounts / UNITS_PER_AMOUNT)

    def get_key_column(self, key_name: str) -> int:
        column = find_key_column(self.key_names, key_name)
        assert column is not None
        return column

    def get_card_column(self, statistic: int, window: Window | None = None) -> Floats:
        if window is None:
            return self.statistics.values[:, statistic]
        return self.statistics.get_window_column(window.seconds, statistic)

    def get_fraud_column(self, key_name: str, statistic: int) -> Floats:
        if key_name not in self._fraud_statistics:
            column = self.get_key_column(key_name)
            self._fraud_statistics[key_name] = self.frauds.compute_statistics(
                column, self.events.keys[:, column], self.events.times, self.statistics.window_seconds
            )
        return self._fraud_statistics[key_name][:, statistic]


class FeatureDefinition(NamedTuple):
    name: str
    fill_seconds: float  # how much earlier history a row needs for the feature to be representative
    compute: Callable[[FeatureInputs], Floats]


def list_feature_definitions(spec: HistorySpec, *, has_amount: bool) -> list[FeatureDefinition]:
    """Return every feature of `spec`. Stored models select theirs by name, so a name's meaning must never change."""
    definitions = list(_define_card_features(spec))
    if has_amount:
        definitions += _define_amount_features(spec)
    if spec.uses_labels:
        for key_name in spec.key_names:
            definitions += _define_fraud_features(spec, key_name)
    return definitions


class HistoryFeatures:
    """Computes the features of `spec` that are called `names`."""

    def __init__(self, spec: HistorySpec, names: Sequence[str]) -> None:
        definitions = {item.name: item.compute for item in list_feature_definitions(spec, has_amount=True)}
        self._functions = [definitions[name] for name in names]
        self._window_seconds = [window.seconds for window in spec.windows]
        self.feature_count = len(names)

    @classmethod
    def from_schema(cls, schema: Schema) -> Self | None:
        """Return the history fields of `schema`, or None if it has no history."""
        names = [field.name for field in schema.fields if field.kind == "history"]
        return cls(schema.history, names) if schema.history else None

    def add_events(
        self, store: CardStore, frauds: FraudIndex, events: CardEvents, key_names: Sequence[str]
    ) -> tuple[Floats, CardStatistics]:
        """Add `events`, whose key columns are `key_names`, to `store`. Return their features and their statistics."""
        inputs = FeatureInputs(events, key_names, store.add_events(events, self._window_seconds), frauds)
        columns = np.empty((self.feature_count, len(events)))
        for column, compute in zip(columns, self._functions, strict=True):
            column[:] = compute(inputs)
        return columns.T, inputs.statistics


def _define_card_features(spec: HistorySpec) -> Iterator[FeatureDefinition]:
    for window in spec.windows:
        yield FeatureDefinition(
            f"card_count_{window.name}", window.seconds, _select_card_column(card_kernel.COUNT, window)
        )
    get_seconds = _select_card_column(card_kernel.SECONDS_SINCE_LAST)
    yield FeatureDefinition("card_seconds_since_last", spec.windows[0].seconds, get_seconds)
    for entity in spec.entities:
        get_is_new = partial(_get_entity_column, entity, card_kernel.FIRST_IS_NEW, None)
        yield FeatureDefinition(f"card_is_new_{entity}", spec.longest_seconds, get_is_new)
        for window in spec.windows:
            get_count = partial(_get_entity_column, entity, card_kernel.FIRST_DISTINCT, window)
            yield FeatureDefinition(f"card_distinct_{entity}_{window.name}", window.seconds, get_count)


def _define_amount_features(spec: HistorySpec) -> Iterator[FeatureDefinition]:
    get_amount, get_median = attrgetter("amounts"), _select_card_column(card_kernel.MEDIAN_AMOUNT)
    yield FeatureDefinition("card_amount_median", spec.windows[0].seconds, get_median)
    yield FeatureDefinition("card_amount_to_median", spec.windows[0].seconds, partial(_divide, get_amount, get_median))
    get_max = _select_card_column(card_kernel.MAX_AMOUNT)
    for name, compute in (
        ("amount_to_max", partial(_divide, get_amount, get_max)),
        ("max_to_median", partial(_divide, get_max, get_median)),
        ("outlier_count", _select_card_column(card_kernel.OUTLIER_COUNT)),
        ("seconds_since_outlier", _select_card_column(card_kernel.SECONDS_SINCE_OUTLIER)),
    ):
        yield FeatureDefinition(f"card_{name}", spec.longest_seconds, compute)
    for window in spec.windows:
        get_mean = _select_card_column(card_kernel.AMOUNT_MEAN, window)
        for name, compute in (
            ("amount_sum", _select_card_column(card_kernel.AMOUNT_SUM, window)),
            ("amount_mean", get_mean),
            ("amount_to_mean", partial(_divide, get_amount, get_mean)),
            ("mean_to_median", partial(_divide, get_mean, get_median)),
        ):
            yield FeatureDefinition(f"card_{name}_{window.name}", window.seconds, compute)


def _define_fraud_features(spec: HistorySpec, key_name: str) -> Iterator[FeatureDefinition]:
    prefix = CARD_PREFIX if key_name == spec.card else key_name

    def define_feature(name: str, statistic: int, window: Window = spec.windows[-1]) -> FeatureDefinition:
        compute = partial(FeatureInputs.get_fraud_column, key_name=key_name, statistic=statistic)
        return FeatureDefinition(f"{prefix}_{name}", window.seconds + (spec.label_delay or 0), compute)

    for index, window in enumerate(spec.windows):
        yield define_feature(f"fraud_count_{window.name}", fraud_index.FIRST_COUNT + index, window)
    yield define_feature("seconds_since_last_fraud", fraud_index.SECONDS_SINCE_LAST)
    yield define_feature("seconds_since_first_fraud", fraud_index.SECONDS_SINCE_FIRST)
    if key_name != spec.card:
        yield define_feature("exclusive_fraud_count", fraud_index.EXCLUSIVE_COUNT)
        yield define_feature("seconds_since_last_exclusive_fraud", fraud_index.SECONDS_SINCE_LAST_EXCLUSIVE)
        yield define_feature("seconds_since_first_exclusive_fraud", fraud_index.SECONDS_SINCE_FIRST_EXCLUSIVE)


def _select_card_column(statistic: int, window: Window | None = None) -> Callable[[FeatureInputs], Floats]:
    return partial(FeatureInputs.get_card_column, statistic=statistic, window=window)


def _get_entity_column(entity: str, first_statistic: int, window: Window | None, inputs: FeatureInputs) -> Floats:
    return inputs.get_card_column(first_statistic + inputs.get_key_column(entity) - 1, window)


def _divide(
    get_numerators: Callable[[FeatureInputs], Floats],
    get_denominators: Callable[[FeatureInputs], Floats],
    inputs: FeatureInputs,
) -> Floats:
    """Return the ratios, which are missing where a denominator is 0."""
    denominators = get_denominators(inputs)
    return get_numerators(inputs) / np.where(denominators == 0, np.nan, denominators)
