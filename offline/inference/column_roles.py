"""Resolution of the label, time, amount and id columns of a table."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from ...detector.errors import InputError, format_option
from ...detector.schema import ClockColumn, Schema, normalize_name
from ..formatting import format_list, quote_value
from ..io.options import TableOptions
from ..io.table import Table
from .clock_columns import find_clock_column, find_date_column
from .column_types import infer_column_date_format, split_column_name
from .sensitive_columns import erase_card_number_ids, has_card_number_ids
from .time_dependence import LABEL_EVENT_WORDS

_TRANSACTION_WORDS = ("transaction", "trans", "txn", "tx", "trx", "payment", "event", "purchase")


def _build_prefixed_names(*nouns: str) -> list[str]:
    prefixes = (*_TRANSACTION_WORDS, "")
    return [f"{prefix}_{noun}".lstrip("_") for noun in nouns for prefix in prefixes]


# The conventional column names for each role, in order of precedence.
LABEL_NAMES = ["is_fraud", "fraud", "is_fraudulent", "fraudulent", "fraud_flag", "fraud_label", "fraud_bool"]
LABEL_NAMES += ["tx_fraud", "label", "class", "target"]
ID_NAMES = [*_build_prefixed_names("id", "uuid"), "trans_num", "transaction_number", "transaction_reference"]
AMOUNT_NAMES = _build_prefixed_names("amount", "amt")
TIME_NAMES = [*_build_prefixed_names("timestamp", "datetime", "time", "ts", "dt"), "trans_date_trans_time", "unix_time"]
TIME_NAMES += ["created_at", "occurred_at", "created", *_build_prefixed_names("date")]

# A date column whose name has one of these words is not the time of the transaction.
_NON_EVENT_TIME_WORDS = {"birth", "dob", "born", "open", "opened", "signup", "since", "expiry", "expires", "expiration"}
_NON_EVENT_TIME_WORDS |= {"account", "card", "customer", "registered", "registration", "joined", "issued"}
_NON_EVENT_TIME_WORDS |= {"last", "first", "previous", "prev", *LABEL_EVENT_WORDS}
# Among several date columns, these words mark the time of the transaction, and those a later step in its processing.
_EVENT_TIME_WORDS = {
    *_TRANSACTION_WORDS,
    "created",
    "creation",
    "occurred",
    "order",
    "auth",
    "authorized",
    "authorised",
}
_EVENT_TIME_WORDS |= {"authorization", "authorisation", "initiated", "timestamp"}
_LATER_TIME_WORDS = {"available", "settled", "settlement", "posted", "posting", "cleared", "clearing", "payout"}
_LATER_TIME_WORDS |= {"updated", "modified", "captured", "refunded", "shipped", "delivery", "exported", "loaded"}
_CLOCK_PATTERN = re.compile(r"\d:\d\d")
_MIDNIGHT_PATTERN = re.compile(r"(?<![\d:+-])00:00:00")


class SchemaMismatchError(InputError):
    """A file lacks columns that the model requires."""


@dataclass(frozen=True)
class ColumnRoles:
    """The column for each role, named as in the table's header, or None if the table has no such column."""

    label: str | None
    time: str | None
    amount: str | None
    id: str | None
    ignored: tuple[str, ...] = ()
    clock: ClockColumn | None = None  # has the times of day, if the time column has only dates


def list_text_columns(options: TableOptions, schema: Schema | None) -> list[str | None]:
    """List the id and category columns of `options` and `schema`, which must stay text even if they look numeric."""
    if schema is None:
        listed_names = [name for value in (*options.category, *options.entity) for name in (value, *value.split(","))]
        return [options.id, options.card, *ID_NAMES, *listed_names]
    category_names = [field.name for field in schema.fields if field.kind == "category"]
    key_names = schema.history.key_names if schema.history else []
    return [options.id, options.card, schema.id, "id", *category_names, *key_names]


def resolve_column_names(table: Table, option_values: Iterable[str], option_name: str) -> tuple[str, ...]:
    """Resolve `option_values`, each a column name or a comma-separated list of names, to columns of `table`.

    Raise an `InputError` that names `option_name` if a column does not exist.
    """
    return tuple(
        table.require_column(name, format_option(option_name))
        for value in option_values
        for name in ([value] if table.find_column(value) else value.split(","))
    )


def infer_column_roles(table: Table) -> ColumnRoles:
    """Assign each role to the column that the options of `table` specify, or else to a conventionally named one."""
    explicit_roles = _resolve_explicit_roles(table)
    ignored_names = resolve_column_names(table, table.options.ignore, "ignore")
    category_names = resolve_column_names(table, table.options.category, "category")
    for role, column_name in explicit_roles.items():
        if column_name in category_names:
            raise _make_role_conflict_error(role, "category", column_name)
    assigned_names = {*explicit_roles.values(), *ignored_names, *category_names}
    assigned_names |= {*filter(None, map(table.find_column, (table.options.card, table.options.label_time)))}
    candidates = [name for name in table.column_names if name not in assigned_names]
    # An ignored label column keeps its role, so that it is never included in an event.
    label_column = explicit_roles.get("label") or find_conventional_column(LABEL_NAMES, [*candidates, *ignored_names])
    id_column = explicit_roles.get("id") or find_conventional_column(ID_NAMES, candidates)
    amount_column = explicit_roles.get("amount") or _find_amount_column(table, candidates)
    time_candidates = [name for name in candidates if name not in (label_column, id_column, amount_column)]
    time_column = (
        explicit_roles.get("time")
        or _find_time_column(table, time_candidates)
        or _find_time_column_if_required(table, list(ignored_names))
    )
    time_column, clock = _pair_date_and_clock(table, time_column, time_candidates) if time_column else (None, None)
    return ColumnRoles(label_column, time_column, amount_column, id_column, ignored_names, clock)


def match_model_columns(table: Table, schema: Schema) -> tuple[ColumnRoles, list[str]]:
    """Return the column roles of `table` under `schema`, and the table's column name for each field of `schema`.

    The table's options identify columns that were renamed after training. Raise `SchemaMismatchError` if a required
    column is absent.
    """
    explicit_roles = _resolve_explicit_roles(table)
    if schema.id and "id" not in explicit_roles:
        _check_id_column_is_readable(table, schema.id)
    field_columns = [
        explicit_roles.get(field.kind) or table.find_column(field.name) or field.name for field in schema.fields
    ]
    is_optional_by_name = {name: field.optional for name, field in zip(field_columns, schema.fields, strict=True)}
    key_names = schema.history.key_names if schema.history else []
    is_optional_by_name |= {name: index > 0 for index, name in enumerate(key_names)}
    _check_required_columns(table, is_optional_by_name)
    assigned_names = {*is_optional_by_name, *explicit_roles.values()}
    candidates = [name for name in table.column_names if name not in assigned_names]
    label_column = explicit_roles.get("label") or table.find_column(schema.label)
    time_column = explicit_roles.get("time") if schema.time_column is None else field_columns[schema.time_column]
    roles = ColumnRoles(
        label=label_column or find_conventional_column(LABEL_NAMES, candidates),
        time=time_column or _find_time_column_if_required(table, candidates),
        amount=None if schema.amount_column is None else field_columns[schema.amount_column],
        id=explicit_roles.get("id") or table.find_column(schema.id) or table.find_column("id"),
        ignored=resolve_column_names(table, table.options.ignore, "ignore"),
        clock=None if schema.time_column is None else schema.fields[schema.time_column].clock,
    )
    return roles, field_columns


def detect_card_number_ids(table: Table, id_column: str | None, schema: Schema | None = None) -> bool:
    """Return whether `id_column` of `table` has card numbers, or had them in the training of the model of `schema`."""
    if id_column is None:
        return False
    if schema and schema.has_card_number_ids:
        return True
    has_id_name = find_conventional_column(ID_NAMES, [id_column]) is not None
    return has_card_number_ids(id_column, table.get_text(id_column), has_id_name=has_id_name)


def read_ids(table: Table, id_column: str | None, *, erases_card_numbers: bool = False) -> pl.Series:
    """Read `id_column` of `table` as text. A row without an id gets `<file stem>-<row number>`.

    With `erases_card_numbers`, so does a row whose id contains a card number. Raise `InputError` if two files would
    generate the same ids.
    """
    explicit_ids = table.get_text(id_column) if id_column else None
    if explicit_ids is not None and erases_card_numbers:
        explicit_ids = erase_card_number_ids(explicit_ids)
    if explicit_ids is not None and not explicit_ids.has_nulls():
        return explicit_ids.alias("id")
    display_names_by_stem: dict[str, str] = {}
    ids_per_file = []
    for raw_table in table.raw_tables:
        stem, display_name = raw_table.origin.stem, raw_table.origin.display_name
        if id_column is None or erases_card_numbers or raw_table.get_column(id_column).has_nulls():
            if stem in display_names_by_stem:
                raise InputError(
                    f"{display_names_by_stem[stem]} and {display_name} would both generate ids such as {stem}-1, "
                    f"which would collide. Rename one file, or specify an id column with {format_option('id')}."
                )
            display_names_by_stem[stem] = display_name
        row_numbers = pl.int_range(1, len(raw_table.frame) + 1).cast(pl.String)
        ids_per_file.append(pl.select(id=pl.lit(f"{stem}-") + row_numbers).to_series())
    generated_ids = pl.concat(ids_per_file)
    return generated_ids if explicit_ids is None else explicit_ids.fill_null(generated_ids).alias("id")


def find_conventional_columns(conventional_names: list[str], column_names: list[str]) -> list[str]:
    """Return the `column_names` that match one of `conventional_names`, in the order of `conventional_names`."""
    names_by_key = {normalize_name(name).replace("-", "").strip("?"): name for name in column_names}
    return [names_by_key[key] for key in map(normalize_name, conventional_names) if key in names_by_key]


def find_conventional_column(conventional_names: list[str], column_names: list[str]) -> str | None:
    """Return the one of `column_names` that matches the earliest of `conventional_names`, or None."""
    return next(iter(find_conventional_columns(conventional_names, column_names)), None)


def _resolve_explicit_roles(table: Table) -> dict[str, str]:
    """Map each role that the options of `table` specify to its column."""
    roles_by_column: dict[str, str] = {}
    for role in ("label", "time", "amount", "id"):
        if (requested_name := getattr(table.options, role)) is not None:
            column_name = table.require_column(requested_name, format_option(role))
            if conflicting_role := roles_by_column.get(column_name):
                raise _make_role_conflict_error(conflicting_role, role, column_name)
            roles_by_column[column_name] = role
    return {role: column_name for column_name, role in roles_by_column.items()}


def _make_role_conflict_error(first_option: str, second_option: str, column_name: str) -> InputError:
    return InputError(
        f"{format_option(first_option)} and {format_option(second_option)} both name {quote_value(column_name)}. "
        "Specify a different column for each."
    )


def _find_amount_column(table: Table, column_names: list[str]) -> str | None:
    """Find a numeric column with a conventional name, or else the only one with a name like `Amount (EUR)`."""
    names_with_unit = [
        name for name in column_names if len(words := split_column_name(name)) == 2 and words[0] == "amount"
    ]
    candidates = find_conventional_columns(AMOUNT_NAMES, column_names)
    if not candidates and len(names_with_unit) == 1:
        candidates = names_with_unit
    return next((name for name in candidates if _is_mostly_numeric(table, name)), None)


def _is_mostly_numeric(table: Table, column_name: str) -> bool:
    numbers, is_unparsed = table.parse_numbers(column_name)
    return bool(np.isfinite(numbers).sum() > is_unparsed.sum())


def _find_time_column(table: Table, column_names: list[str]) -> str | None:
    """Find a time column with a conventional name, or else among the date columns that have no missing values."""
    candidates = find_conventional_columns(TIME_NAMES, column_names)
    # Dates take precedence, because a numeric column beside them is more likely an hour of the day or a duration.
    if date_column := next((name for name in candidates if infer_column_date_format(table, name)), None):
        return date_column
    if numeric_column := next((name for name in candidates if _is_mostly_numeric(table, name)), None):
        return numeric_column
    date_columns = [
        name
        for name in column_names
        if not table.is_numeric_column(name)
        and _NON_EVENT_TIME_WORDS.isdisjoint(split_column_name(name))
        and not all(map(str.isdigit, table.sample_values(name, 20)))
        and infer_column_date_format(table, name)
        and table.get_normalized_text(name).null_count() == len(table.malformed_rows)
    ]
    return _select_event_time_column(table, date_columns)


def _select_event_time_column(table: Table, date_columns: list[str]) -> str | None:
    """Narrow `date_columns` by their names and then by clock times. Return the only column that remains, or None."""

    def has_clock_times(name: str) -> bool:
        cells = table.sample_values(name, 20)
        return any(_CLOCK_PATTERN.search(cell) and not _MIDNIGHT_PATTERN.search(cell) for cell in cells)

    for is_preferred in (
        lambda name: _LATER_TIME_WORDS.isdisjoint(split_column_name(name)),
        lambda name: not _EVENT_TIME_WORDS.isdisjoint(split_column_name(name)),
        has_clock_times,
    ):
        date_columns = list(filter(is_preferred, date_columns)) or date_columns
    return date_columns[0] if len(date_columns) == 1 else None


def _pair_date_and_clock(table: Table, time_column: str, column_names: list[str]) -> tuple[str, ClockColumn | None]:
    """Return the time column and its clock. If `time_column` is half of a pair, the other is among `column_names`."""
    other_names = [name for name in column_names if name != time_column]
    date_names = [name for name in other_names if _NON_EVENT_TIME_WORDS.isdisjoint(split_column_name(name))]
    date_column = find_date_column(table, time_column, date_names)
    if date_column and (clock := find_clock_column(table, date_column, [time_column])):
        return date_column, clock
    return time_column, find_clock_column(table, time_column, other_names)


def _find_time_column_if_required(table: Table, column_names: list[str]) -> str | None:
    """Find a time column that is not a model field, if the options need each row's day, age or order."""
    options = table.options
    needs_time = options.in_time_order or options.day is not None or options.legitimate_after is not None
    return _find_time_column(table, column_names) if needs_time else None


def _check_id_column_is_readable(table: Table, id_column: str) -> None:
    """Raise `InputError` if a reader dropped `id_column`, whose ids would otherwise be replaced by row numbers."""
    for raw_table in table.raw_tables:
        for name, reason in raw_table.dropped_columns.items():
            if normalize_name(name) == normalize_name(id_column):
                raise InputError(
                    f"The id column {quote_value(name)} in {raw_table.origin.display_name} {reason}. Export it as text."
                )


def _check_required_columns(table: Table, is_optional_by_name: dict[str, bool]) -> None:
    """Raise `InputError` if a file lacks a model column. Only a sparse file may omit an optional one."""
    for raw_table in table.raw_tables:
        display_name = raw_table.origin.display_name
        absent_names = [
            name for name in is_optional_by_name if normalize_name(name) not in raw_table.column_names_by_key
        ]
        for name, reason in raw_table.dropped_columns.items():
            if normalize_name(name) in map(normalize_name, absent_names):
                raise InputError(f"{quote_value(name)} in {display_name} {reason}, but the model requires its values.")
        required_names = [name for name in absent_names if not (is_optional_by_name[name] and raw_table.is_sparse)]
        if not required_names:
            continue
        if 2 * len(absent_names) > len(is_optional_by_name):
            raise SchemaMismatchError(
                f"{display_name} is not the table that this model was trained on. "
                f"It lacks {format_list(required_names)}, and has {format_list(raw_table.frame.columns)}. "
                "Use a file with the model's columns, or train a model on this file."
            )
        raise SchemaMismatchError(
            f"{display_name} has no column {format_list(required_names)}, which the model requires. "
            "Export the column under that name, or retrain the model without it."
        )
