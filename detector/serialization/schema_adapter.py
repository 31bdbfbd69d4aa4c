"""Reads a batch for a second model, without deserializing its records again."""

import numpy as np

from ..arrays import Floats, Mask
from ..schema import Schema
from .base import EventBatch
from .clock_joiner import ClockJoiner
from .column_parser import ColumnParser


class SchemaAdapter:
    """Converts batches that were deserialized for `source` to the values of `target`.

    A field that both schemas define identically is copied. The others are parsed from the batch's context, so the
    deserializer must capture `context_names`.
    """

    def __init__(self, source: Schema, target: Schema) -> None:
        self._fields = target.fields
        self._source_columns: dict[int, int] = {}
        self._parsers: dict[int, ColumnParser] = {}
        time_columns = target.get_columns("time", "timestamp")
        for column, field in enumerate(target.fields):
            if field in source.fields and (source.timezone == target.timezone or column not in time_columns):
                self._source_columns[column] = source.fields.index(field)
            else:
                self._parsers[column] = ColumnParser(field, target.timezone)
        self.context_names = [target.fields[column].name for column in self._parsers]
        self._clock_joiner = ClockJoiner.from_schema(target)
        if self._clock_joiner:
            self.context_names.append(self._clock_joiner.clock_name)

    def convert_batch(self, events: EventBatch) -> tuple[Floats, Mask]:
        """Return the values of the rows of `events` that are valid for the target schema, and their mask."""
        values = np.empty((len(events.values), len(self._fields)))
        values[:, list(self._source_columns)] = events.values[:, list(self._source_columns.values())]
        for column, parser in self._parsers.items():
            raw_values = events.context[self._fields[column].name].get_values(range(len(values)))
            if (joiner := self._clock_joiner) and self._fields[column].clock:
                clocks = events.context[joiner.clock_name].get_values(range(len(values)))
                raw_values = joiner.join_raw_values(raw_values, clocks)
            values[:, column] = np.fromiter(parser.parse_json(raw_values), np.float64)
        is_valid = ~np.isinf(values).any(axis=1)
        return values[is_valid], is_valid
