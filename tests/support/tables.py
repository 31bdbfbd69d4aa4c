"""A small synthetic export with every kind of column, and helpers to modify, save and compare tables.

A table is a list of rows of text, whose first row is the header.
"""

import csv
import io
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from fraudline.detector.errors import InputError
from fraudline.detector.schema import normalize_name

START_TIME = datetime(2024, 3, 1, tzinfo=UTC)


def make_export(row_count=120):
    """Build a table of `row_count` transactions, with six or seven per day from `START_TIME`."""
    rng = np.random.default_rng(0)
    table = [["transaction_id", "timestamp", "amount", "city", "online", "postcode", "items", "risk", "is_fraud"]]
    for index in range(row_count):
        is_fraud = index % 6 == 3
        table.append(
            [
                f"{7 * index + 1:06d}",
                f"{START_TIME + timedelta(minutes=217 * index):%Y-%m-%dT%H:%M:%S}",
                f"{np.exp(rng.normal(6, 2)) * (-1 if index % 17 == 5 else 1):.2f}",
                str(rng.choice(["Zürich", "Paris, TX", "Oslo"])),
                str(rng.random() < 0.4).lower(),
                str(rng.choice(["01234", "90210", "00501"])),
                str(rng.integers(1, 3000)),
                f"{rng.normal(is_fraud, 1):.4f}" if index % 9 != 2 else "",
                str(int(is_fraud)),
            ]
        )
    return table


def format_csv(table, **writer_options):
    """Format `table` as CSV text, passing `writer_options` to `csv.writer`."""
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n"} | writer_options).writerows(table)
    return buffer.getvalue()


def save_table(directory, table, filename="export.csv"):
    """Write `table`, which may also be text or bytes, to `filename` in `directory`, and return the path."""
    content = format_csv(table) if isinstance(table, list) else table
    path = directory / filename
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def transform_columns(table, **transforms):
    """Return a copy of `table` with each of `transforms` applied to the non-empty cells of the column of its name."""
    header, *rows = table

    def transform_cell(column_name, cell):
        return transforms[column_name](cell) if cell and column_name in transforms else cell

    return [header, *(list(map(transform_cell, header, row, strict=True)) for row in rows)]


def replace_cell(table, row_number, column_name, cell):
    """Return a copy of `table` that has `cell` in `column_name` of the 1-based data row `row_number`."""
    table = [list(row) for row in table]
    table[row_number][table[0].index(column_name)] = cell
    return table


def add_column(table, column_name, make_cell):
    """Return a copy of `table` with a new column `column_name`, filled by `make_cell(row_index, is_fraud)`."""
    header, *rows = table
    label_index = header.index("is_fraud")
    extended_rows = ([*row, str(make_cell(index, row[label_index] == "1"))] for index, row in enumerate(rows))
    return [[*header, column_name], *extended_rows]


def make_noise(row_index):
    """Map `row_index` to a pseudo-random integer from 0 to 100."""
    return row_index * 7919 % 101


def get_field(dataset, field_name):
    """Return the field `field_name` of the schema of `dataset`."""
    return dataset.schema.fields[dataset.schema.names.index(field_name)]


def get_values(dataset, field_name):
    """Return the values of the field `field_name` in `dataset`."""
    return dataset.values[:, dataset.schema.names.index(field_name)]


def get_content(dataset):
    """Return the fields, values, ids and labels of `dataset`, independent of column order and name formatting."""
    fields = {
        normalize_name(field.name): (field.kind, field.optional, field.categories, [repr(value) for value in column])
        for field, column in zip(dataset.schema.fields, dataset.values.T.tolist(), strict=True)
    }
    return fields | {"ids": dataset.ids.to_list(), "labels": dataset.labels.tolist()}


def get_error_message(function, *args, **kwargs):
    """Assert that `function(*args, **kwargs)` raises `InputError`, and return the message."""
    with pytest.raises(InputError) as exception_info:
        function(*args, **kwargs)
    return str(exception_info.value)
