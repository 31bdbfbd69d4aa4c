"""The first steps of every table load: reading the files, resolving the column roles and selecting the days."""

from dataclasses import replace

from ...detector.schema import Schema
from ..inference.clock_columns import join_clock_column
from ..inference.column_roles import ColumnRoles, infer_column_roles, list_text_columns, match_model_columns
from ..inference.column_types import infer_column_date_format, reject_serial_dates
from ..io.options import TableOptions
from ..io.table import Table, TableSource
from .days import resolve_timezone
from .selection import RowSelector


def prepare_table(
    source: TableSource, options: TableOptions, schema: Schema | None
) -> tuple[RowSelector, ColumnRoles, list[str]]:
    """Read `source` with `options`, for the model with `schema`, or without a model if `schema` is None.

    Return the row selector, the column roles, and the table's column name for each field of `schema`.
    """
    default_timezone = schema.timezone if schema else "UTC"
    timezone = resolve_timezone(options.timezone) if options.timezone else default_timezone
    field_names = schema.names if schema else ()
    table = Table.from_source(source, options, timezone, list_text_columns(options, schema), field_names=field_names)
    if schema is None:
        table, roles = _join_clock(table, infer_column_roles(table), has_timezone=bool(options.timezone))
        if roles.time and not infer_column_date_format(table, roles.time):
            reject_serial_dates(table, roles.time, expects_dates=False)
        return RowSelector(table, roles.time), roles, []
    roles, field_columns = match_model_columns(table, schema)
    table, roles = _join_clock(table, roles, has_timezone=True)
    time_field = None if schema.time_column is None else schema.fields[schema.time_column]
    return RowSelector(table, roles.time, time_field), roles, field_columns


def _join_clock(table: Table, roles: ColumnRoles, *, has_timezone: bool) -> tuple[Table, ColumnRoles]:
    """Join the clock column of `roles`, if any, into the time column of `table`."""
    if not ((date_column := roles.time) and (clock := roles.clock)):
        return table, roles
    # With `has_timezone`, events carry the joined time in UTC. At midnight UTC, a model that expects midnight dates
    # would join it with the local clock again, so its events omit the clock.
    if has_timezone and clock.has_midnight_dates:
        roles = replace(roles, ignored=(*roles.ignored, table.find_column(clock.name) or clock.name))
    return join_clock_column(table, date_column, clock), roles
