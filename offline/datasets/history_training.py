"""The history options of `train`, and the choice of features and rows whose windows are full."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from ...detector.arrays import Mask
from ...detector.errors import InputError, format_option
from ...detector.history.features import CARD_PREFIX, HistoryFeatures, list_feature_definitions
from ...detector.history_spec import HistorySpec, Window
from ...detector.schema import DAY, Field, Schema, normalize_name
from ..formatting import format_count, format_list, quote_value
from ..inference.column_roles import ColumnRoles, resolve_column_names
from ..inference.column_types import split_column_name
from ..inference.fields import ColumnUsage
from ..io.options import DEFAULT_WINDOWS, parse_duration
from ..io.table import Table
from .dataset import FRAUD, Dataset
from .history import HistoryColumns, TableHistory

MAX_WINDOWS = 8
MAX_ENTITIES = 8
MAX_WINDOW_SECONDS = 400 * DAY
MIN_KEPT_FRAUD_FRACTION = 0.25  # a window that leaves fewer of the frauds to train on is not used

_CARD_WORDS = ("pan", "card", "cc", "cardholder", "account", "customer", "cust", "client", "user")
_IDENTIFIER_WORDS = {"id", "number", "num", "no", "nr", "token", "hash", "key", "ref", "fingerprint", "credit"}


def build_history_spec(table: Table, roles: ColumnRoles) -> HistorySpec | None:
    """Return what the options of `table` ask for, or None if they name no card. Raise `InputError` if inconsistent."""
    options = table.options
    if options.card is None:
        for name in ("entity", "windows", "label_delay", "label_time"):
            if getattr(options, name) not in (None, ()):
                raise InputError(
                    f"{format_option(name)} requires {format_option('card')}, which names the card column."
                )
        return None
    if roles.time is None or roles.time in roles.ignored:
        raise InputError(f"{format_option('card')} requires a time column. Specify it with {format_option('time')}.")
    label_options = f"{format_option('label_delay', '7d')} or {format_option('label_time')}"
    if options.label_delay is not None and options.label_time is not None:
        raise InputError(f"Specify {label_options}, not both.")
    label_time = options.label_time
    if label_time is not None and options.labels is None:
        label_time = table.require_column(label_time, format_option("label_time"))
    card = table.require_column(options.card, format_option("card"))
    entities = tuple(dict.fromkeys(resolve_column_names(table, options.entity, "entity")))
    spec = HistorySpec(
        card, entities, _parse_windows(options.windows or DEFAULT_WINDOWS), options.label_delay, label_time
    )
    if entities and not spec.uses_labels:
        raise InputError(
            f"An entity's confirmed frauds are features, so training must know when each was reported. "
            f"Specify {label_options}."
        )
    _check_key_columns(spec, roles)
    return spec


def add_history_fields(dataset: Dataset, columns: HistoryColumns, row_mask: Mask) -> tuple[Dataset, list[str]]:
    """Return `dataset` with the features that `columns` can fill, without the rows before they are full.

    `dataset` has the rows of `row_mask`. Also return notes for the user.
    Raise `InputError` if a feature has a column's name, or if none can be filled.
    """
    assert dataset.times is not None
    spec, history = columns.spec, columns.select_history(row_mask)
    if spec.label_time is not None:
        if not len(history.list_fraud_rows()):
            raise InputError(
                f"{format_option('label_time')} names {quote_value(spec.label_time)}, but no fraud has a time there."
            )
        spec = structs.replace(spec, label_delay=history.compute_median_delay())
        history = replace(columns, spec=spec).select_history(row_mask)
    definitions = list_feature_definitions(spec, has_amount=dataset.schema.amount_column is not None)
    if clashes := set(map(normalize_name, dataset.schema.names)) & {normalize_name(item.name) for item in definitions}:
        names = [name for name in dataset.schema.names if normalize_name(name) in clashes]
        raise InputError(
            f"History features have the names {format_list(names)}. "
            f"Rename those columns, or exclude them with {format_option('ignore')}."
        )
    ages = dataset.times - history.find_start_seconds(spec.longest_seconds)
    fraud_ages = ages[dataset.labels == FRAUD]
    min_fraud_count = MIN_KEPT_FRAUD_FRACTION * len(fraud_ages)
    usable = [item for item in definitions if np.count_nonzero(fraud_ages >= item.fill_seconds) >= min_fraud_count]
    if not usable:
        raise InputError(
            f"The rows span {ages.max() / DAY:.2g} days, which cannot fill a window of {spec.windows[0].name}. "
            f"Export a longer period, or specify shorter {format_option('windows')}."
        )
    fill_seconds = max(item.fill_seconds for item in usable)
    is_warm = ages >= fill_seconds
    dataset, history = dataset.select_rows(is_warm), history.select_dataset_rows(is_warm)
    names = [item.name for item in usable]
    features = history.compute_features(HistoryFeatures(spec, names))
    fields = [
        Field(name, "history", optional=bool(np.isnan(column).any()))
        for name, column in zip(names, features.T, strict=True)
    ]
    schema = structs.replace(dataset.schema, fields=(*dataset.schema.fields, *fields), history=spec)
    notes = []
    if cold_count := int(np.count_nonzero(~is_warm)):
        notes.append(
            f"The first {fill_seconds / DAY:.3g} days only fill the windows, so {format_count(cold_count, 'row')} "
            "will not be trained on."
        )
    if unused_names := [item.name for item in definitions if item not in usable]:
        notes.append(
            f"The export is too short to fill these features, so the model omits them: {format_list(unused_names)}."
        )
    if not spec.uses_labels:
        notes.append(
            f"The card's confirmed frauds are not features. To add them, specify {format_option('label_delay')}."
        )
    return replace(dataset, schema=schema, values=np.hstack([dataset.values, features])), notes


def find_filled_time(schema: Schema, history: TableHistory) -> float:
    """Return the time from which `history` fills every history field of `schema`, so that rows can be trained on."""
    assert schema.history
    definitions = list_feature_definitions(schema.history, has_amount=True)
    fill_seconds = max(item.fill_seconds for item in definitions if item.name in schema.names)
    return history.find_start_seconds(schema.history.longest_seconds) + fill_seconds


def describe_history_columns(usages: Sequence[ColumnUsage], spec: HistorySpec) -> list[ColumnUsage]:
    """Return `usages` with the roles that `spec` gives its columns."""
    windows = ", ".join(window.name for window in spec.windows)
    roles = {
        spec.card: ("card", f"history over {windows}"),
        spec.label_time: ("reported", "when each fraud became known"),
    }
    roles |= dict.fromkeys(spec.entities, ("entity", "distinct values per card, and confirmed frauds"))
    return [ColumnUsage(usage.name, *roles[usage.name]) if usage.name in roles else usage for usage in usages]


def suggest_card_option(table: Table, roles: ColumnRoles) -> list[str]:
    """Return a note that recommends the `card` option, if `table` has times and a column that looks like a card."""
    for card_word in _CARD_WORDS if roles.time else ():
        for name in table.column_names:
            if name != roles.id and set(split_column_name(name)) - _IDENTIFIER_WORDS == {card_word}:
                texts = table.get_text(name).drop_nulls()
                if 20 < texts.n_unique() < len(texts) / 1.5:
                    options = f"{format_option('card')} {quote_value(name)} {format_option('label_delay', '7d')}"
                    return [
                        f"{quote_value(name)} looks like a card. Its history usually detects far more fraud: add "
                        f"{options}, and {format_option('entity')} for each merchant or device column."
                    ]
    return []


def _parse_windows(text: str) -> tuple[Window, ...]:
    names_by_seconds = {parse_duration(name): name.replace(" ", "") for name in text.split(",")}
    if len(names_by_seconds) > MAX_WINDOWS or not all(
        0 < seconds <= MAX_WINDOW_SECONDS for seconds in names_by_seconds
    ):
        raise InputError(
            f"{format_option('windows')} takes up to {MAX_WINDOWS} durations above 0 and up to "
            f"{MAX_WINDOW_SECONDS // DAY}d, such as {DEFAULT_WINDOWS}, not {quote_value(text)}."
        )
    return tuple(Window(name, seconds) for seconds, name in sorted(names_by_seconds.items()))


def _check_key_columns(spec: HistorySpec, roles: ColumnRoles) -> None:
    if len(spec.entities) > MAX_ENTITIES:
        raise InputError(f"{format_option('entity')} takes up to {MAX_ENTITIES} columns, not {len(spec.entities)}.")
    other_roles = {roles.label: "label", roles.time: "time", roles.amount: "amount", roles.id: "id"}
    for option, name in [("card", spec.card), *(("entity", entity) for entity in spec.entities)]:
        if name in other_roles:
            raise InputError(
                f"{format_option(option)} names {quote_value(name)}, which is the {other_roles[name]} column."
            )
        if option == "entity" and normalize_name(name) == CARD_PREFIX:
            raise InputError(
                f"The features of the entity {quote_value(name)} would have the card's names. Rename that column."
            )
        other_roles[name] = option
