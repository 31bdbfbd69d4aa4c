"""Every supported encoding of a table loads as the reference CSV does, and an invalid file's error names the cause."""

import csv
import gzip
import io
import json
import re
import unicodedata
import zipfile
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest

from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.io import files, limits
from fraudline.offline.io.options import TableOptions
from fraudline.offline.io.table import Table
from tests.support.tables import (
    format_csv,
    get_content,
    get_error_message,
    make_export,
    replace_cell,
    save_table,
    transform_columns,
)

TABLE = make_export()
HEADER, *ROWS = TABLE
TEXT = format_csv(TABLE)
LINES = TEXT.splitlines(keepends=True)
DATA_TEXT = "".join(LINES[1:])


def make_transformed_csv(**transforms):
    return format_csv(transform_columns(TABLE, **transforms))


def make_csv_with_dates(date_format, tzinfo=UTC):
    def format_timestamp(cell):
        return datetime.fromisoformat(f"{cell}Z").astimezone(tzinfo).strftime(date_format)

    return make_transformed_csv(timestamp=format_timestamp)


def make_csv_with_unix_times(units_per_second):
    def convert_timestamp(cell):
        return int(datetime.fromisoformat(f"{cell}Z").timestamp()) * units_per_second

    return make_transformed_csv(timestamp=convert_timestamp)


def group_digits(cell, thousands_separator=",", decimal_mark="."):
    precision = len(cell.partition(".")[2])
    return f"{float(cell):,.{precision}f}".translate({ord(","): thousands_separator, ord("."): decimal_mark})


def make_csv_with_decimal_commas(thousands_separator, delimiter=";"):
    transforms = dict.fromkeys(("amount", "items", "risk"), lambda cell: group_digits(cell, thousands_separator, ","))
    return format_csv(transform_columns(TABLE, **transforms), delimiter=delimiter)


def make_csv_with_missing_token(token):
    return format_csv([[cell or token for cell in row] for row in TABLE])


def make_csv_with_index(header, start=0):
    return format_csv([header, *([index, *row] for index, row in enumerate(ROWS, start))])


def make_sparse_json_lines():
    objects = ({name: cell for name, cell in zip(HEADER, row, strict=True) if cell} for row in ROWS)
    return "\r\n".join(map(json.dumps, objects))


def make_zip(contents_by_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_typed_frame():
    frame = pl.read_csv(TEXT.encode(), schema_overrides={"transaction_id": pl.String, "postcode": pl.String})
    return frame.with_columns(pl.col("timestamp").str.to_datetime(time_unit="ns"))


def make_parquet(*column_expressions):
    buffer = io.BytesIO()
    make_typed_frame().with_columns(*column_expressions).write_parquet(buffer)
    return buffer.getvalue()


def slice_csv(text, start, stop):
    lines = text.splitlines(keepends=True)
    return "".join([lines[0], *lines[start:stop]])


MISSING_TOKENS = ("NA", "n/a", "NULL", "NaN", "\\N", "#N/A", "-")
DATE_FORMATS = (
    "%Y-%m-%d %H:%M",
    "%Y-%m-%dT%H:%M:%S.000Z",
    "%Y-%m-%d %H:%M:%S,000",
    "%Y-%m-%d %H:%M:%S UTC",
    "%Y/%m/%d %H:%M:%S",
    "%d/%m/%Y %H:%M",
    "%d/%m/%y %H:%M",
    "%d.%m.%Y %H:%M:%S",
    "%m/%d/%Y %I:%M %p",
    "%d %b %Y %H:%M",
    "%d-%b-%y %H:%M",
    "%B %d, %Y %I:%M:%S %p",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%Y%m%d%H%M%S",
    "%Y%m%dT%H%M%SZ",
)

EQUIVALENT_FILES = {
    "semicolons": format_csv(TABLE, delimiter=";"),
    "tabs": format_csv(TABLE, delimiter="\t"),
    "pipes": format_csv(TABLE, delimiter="|"),
    "Excel separator directive": "sep=;\n" + format_csv(TABLE, delimiter=";"),
    "all quoted": format_csv(TABLE, quoting=csv.QUOTE_ALL),
    "all in single quotes": format_csv(TABLE, quotechar="'", quoting=csv.QUOTE_ALL),
    "single quotes around separators only": format_csv(TABLE, quotechar="'"),
    "single quotes between semicolons": format_csv(TABLE, delimiter=";", quotechar="'", quoting=csv.QUOTE_ALL),
    "text formulas": make_transformed_csv(**dict.fromkeys(("transaction_id", "postcode", "city"), '="{}"'.format)),
    "unquoted text formulas": re.sub(r",(0\d{4}),", r',="\1",', TEXT),
    "apostrophes before codes": make_transformed_csv(transaction_id="'{}".format, postcode="'{}".format),
    "space after each separator": format_csv(TABLE, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "padded cells": format_csv([[f" {cell} " for cell in row] for row in TABLE]),
    "separator after each line": TEXT.replace("\n", ",\n"),
    "separator after each row": LINES[0] + DATA_TEXT.replace("\n", ",\n"),
    "separator after the header": TEXT.replace("\n", ",\n", 1),
    "byte-order mark": "\ufeff" + TEXT,
    "CRLF line endings": TEXT.replace("\n", "\r\n"),
    "CR line endings": TEXT.replace("\n", "\r"),
    "mixed line endings": TEXT.replace("\n", "\r\n", 30),
    "no trailing newline": TEXT.rstrip(),
    "uppercase header with spaces": format_csv([[f" {name.upper().replace('_', ' ')} " for name in HEADER], *ROWS]),
    "columns reversed": format_csv([row[::-1] for row in TABLE]),
    "pandas index": make_csv_with_index(["", *HEADER]),
    "pandas index, saved twice": make_csv_with_index(["Unnamed: 0", *HEADER]),
    "R row names": make_csv_with_index(HEADER, start=1),
    "blank lines": "\n" + TEXT.replace("\n", "\n\n", 9) + "\n\n",
    "lines of spaces and separators": "".join([*LINES[:5], "   \n", ",,,,,,,,\n", *LINES[5:], ",,,,,,,,\n"]),
    "title": 'Card "payments, March\n\n' + TEXT,
    "title padded by a spreadsheet": "Payments,,,,,,,,\nExported:,2024-04-01,,,,,,,\n,,,,,,,,\n" + TEXT,
    "title with commas above semicolons": "Payments, all shops, March\n" + make_csv_with_decimal_commas(""),
    "column groups above the header": "What,,,Where,,,,,Verdict\n" + TEXT,
    "header repeated by concatenation": "".join([*LINES[:50], LINES[0], *LINES[50:]]),
    "totals row": TEXT + "Total,,123456.70,,,,999,,20\n",
    "code fence": f"```csv\n{TEXT}```\n",
    "decimal commas": make_csv_with_decimal_commas(""),
    "decimal commas in quotes": make_csv_with_decimal_commas("", ","),
    "thousands points": make_csv_with_decimal_commas("."),
    "thousands spaces": make_csv_with_decimal_commas("\N{NO-BREAK SPACE}"),
    "thousands commas": make_transformed_csv(amount=group_digits, items=group_digits),
    "thousands apostrophes": make_transformed_csv(amount=lambda cell: group_digits(cell, "'")),
    "exponents": make_transformed_csv(amount=lambda cell: f"{float(cell):.12E}"),
    "currency symbol": make_transformed_csv(amount=lambda cell: f"${group_digits(cell)}"),
    "currency code": make_transformed_csv(amount=lambda cell: f"{cell} EUR"),
    "negatives in parentheses": make_transformed_csv(amount=lambda cell: f"({cell[1:]})" if "-" in cell else cell),
    "trailing minus": make_transformed_csv(amount=lambda cell: f"{cell[1:]}-" if "-" in cell else cell),
    "Unicode minus": make_transformed_csv(amount=lambda cell: cell.replace("-", "−")),
    "integers as floats": make_transformed_csv(items="{}.0".format, is_fraud="{}.0".format),
    **{f"missing values as {token}": make_csv_with_missing_token(token) for token in MISSING_TOKENS},
    "NFD normalization": unicodedata.normalize("NFD", TEXT),
    "no-break spaces in text": TEXT.replace("Paris, TX", "Paris,\N{NO-BREAK SPACE}TX", 5),
    "uppercase booleans": make_transformed_csv(online=str.upper),
    "booleans as yes and no": make_transformed_csv(online={"true": "Yes", "false": "No"}.get),
    "labels as true and false": make_transformed_csv(is_fraud={"1": "True", "0": "False"}.get),
    "labels as yes and no": make_transformed_csv(is_fraud={"1": "YES", "0": "no"}.get),
    **{f"dates as {date_format}": make_csv_with_dates(date_format) for date_format in DATE_FORMATS},
    "dates with a UTC offset": make_csv_with_dates("%Y-%m-%dT%H:%M:%S%:z", timezone(timedelta(hours=-5.5))),
    "dates in two formats": "".join(LINES[:60] + make_csv_with_dates("%d %b %Y %H:%M").splitlines(keepends=True)[60:]),
    "Unix seconds": make_csv_with_unix_times(1),
    "Unix milliseconds": make_csv_with_unix_times(1000),
    "gzip": gzip.compress(TEXT.encode()),
    "zip": make_zip({"data/export.csv": TEXT, "__MACOSX/._export.csv": "?", "README.txt": "Our payments."}),
    "zip with two tables": make_zip({"a.csv": slice_csv(TEXT, 1, 40), "b.csv": slice_csv(TEXT, 40, None)}),
    "Parquet": make_parquet(),
    "Parquet with NaN, time zones and dictionaries": make_parquet(
        pl.col("risk").fill_null(float("nan")),
        pl.col("timestamp").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        pl.col("city").cast(pl.Categorical),
        pl.col("amount").cast(pl.Decimal(12, 2)),
    ),
    "JSON Lines": make_typed_frame().write_ndjson(),
    "JSON Lines of strings, with missing values omitted": "\ufeff" + make_sparse_json_lines(),
    "gzipped JSON Lines": gzip.compress(make_typed_frame().write_ndjson().encode()),
}

TEXT_WITH_SHORT_ROW = TEXT.replace(f"{ROWS[4][2]},", "", 1)

# Each value is the content of a file and a fragment of the expected error message.
INVALID_FILES = {
    "empty": ("", "is empty"),
    "header only": (LINES[0], "no rows"),
    "no header": (DATA_TEXT, "has no header"),
    "UTF-16": (TEXT.encode("utf-16"), "not UTF-8"),
    "UTF-16 without a byte-order mark": (TEXT.encode("utf-16-le"), "not UTF-8"),
    "Windows-1252": (TEXT.encode("cp1252"), "not UTF-8"),
    "Windows-1252 after the sample rows": ((TEXT + DATA_TEXT * 9 + LINES[1]).encode() + b"\xe9\n", "not UTF-8"),
    "workbook": (make_zip({"[Content_Types].xml": "", "xl/workbook.xml": ""}), "Save it as CSV"),
    "zip without a table": (make_zip({"a.pdf": "", "b.pdf": ""}), "contains no CSV"),
    "truncated gzip": (gzip.compress(TEXT.encode())[:900], "cannot be decompressed"),
    "truncated zip": (make_zip({"a.csv": TEXT})[:900], "cannot be decompressed"),
    "truncated Parquet": (make_parquet()[:900], "corrupt Parquet"),
    "truncated JSON Lines": (make_typed_frame().write_ndjson()[:-20], "line 120: this is not a single valid JSON"),
    "JSON array": (make_typed_frame().write_json(), "is a JSON array"),
    "truncated last row": (TEXT[:-10], "row 120: line 121 has"),
    "short row": (TEXT_WITH_SHORT_ROW, "row 5: line 6 has 8 cells where the header has 9"),
    "short row and a short empty row": (TEXT_WITH_SHORT_ROW + ",\n", "row 5: line 6 has 8"),
    "extra cell": (TEXT.replace(f"{ROWS[4][2]},", "1,2,", 1), "row 5: line 6 has 10 cells"),
    "unclosed quote": (TEXT.replace(ROWS[4][0], f'"{ROWS[4][0]}', 1), "line 6: a quote is not closed"),
    "units row": (LINES[0] + "-,UTC,EUR,,,,-,-,-\n" + DATA_TEXT, "second line of the header"),
    "duplicate column name": (TEXT.replace("postcode", "CITY"), "duplicate column names, 'city' and 'CITY'"),
    "text among floats": (replace_cell(TABLE, 90, "risk", "#DIV/0!"), "row 90: 'risk' is '#DIV/0!', which is not a"),
    "text among counts": (replace_cell(TABLE, 90, "items", "about 5"), "row 90: 'items' is 'about 5', which is not a"),
    "mixed decimal marks": (replace_cell(TABLE, 9, "amount", "12,5"), "row 9: 'amount' is '12,5'"),
    "infinity": (replace_cell(TABLE, 9, "amount", "inf"), "row 9: 'amount' is 'inf', which is too large"),
    "float32 overflow": (replace_cell(TABLE, 9, "risk", "1e39"), "row 9: 'risk' is '1e+39', which is too large"),
    "invalid date": (replace_cell(TABLE, 9, "timestamp", "2024-02-30"), "row 9: 'timestamp' is '2024-02-30'"),
    "missing time": (replace_cell(TABLE, 9, "timestamp", ""), "row 9: 'timestamp' has no value"),
    "serial dates": (transform_columns(TABLE, timestamp=lambda _: "45352.25"), "spreadsheet's count of days"),
    "third label value": (replace_cell(TABLE, 9, "is_fraud", "2"), "row 9: 'is_fraud' is '2'"),
}


@pytest.fixture(scope="module")
def reference_dataset(tmp_path_factory):
    return load_for_training(save_table(tmp_path_factory.mktemp("reference"), TEXT)).dataset


def load_amounts(path, **options):
    return load_for_training(path, TableOptions(**options)).dataset.amounts.tolist()


def test_reference_file_loads_with_its_values_and_field_kinds(reference_dataset):
    assert reference_dataset.ids[:2].to_list() == ["000001", "000008"]
    assert reference_dataset.times[1] == datetime(2024, 3, 1, 3, 37, tzinfo=UTC).timestamp()
    assert reference_dataset.amounts.tolist() == [float(row[2]) for row in ROWS]
    assert reference_dataset.labels.tolist() == [int(row[-1]) for row in ROWS]
    kinds = [field.kind for field in reference_dataset.schema.fields]
    assert kinds == ["time", "amount", "category", "boolean", "category", "number", "number"]


@pytest.mark.parametrize("case_name", EQUIVALENT_FILES)
def test_equivalent_file_loads_as_the_reference(case_name, reference_dataset, tmp_path):
    path = save_table(tmp_path, EQUIVALENT_FILES[case_name], "export")
    expected_content = get_content(reference_dataset)
    assert get_content(load_for_training(path).dataset) == expected_content
    assert get_content(load_for_model(path, reference_dataset.schema).dataset) == expected_content


@pytest.mark.parametrize("case_name", INVALID_FILES)
def test_error_names_the_invalid_file_and_the_cause(case_name, reference_dataset, tmp_path):
    content, expected_fragment = INVALID_FILES[case_name]
    path = save_table(tmp_path, content)
    training_message = get_error_message(load_for_training, path)
    scoring_message = get_error_message(load_for_model, path, reference_dataset.schema)
    for message in (training_message, scoring_message):
        assert expected_fragment in message
        assert str(path) in message


def test_files_in_different_formats_are_concatenated(reference_dataset, tmp_path):
    paths = [
        save_table(tmp_path, slice_csv(make_csv_with_decimal_commas("."), 1, 40), "a [1].csv"),
        save_table(tmp_path, LINES[0], "header only.csv"),
        save_table(tmp_path, slice_csv(EQUIVALENT_FILES["columns reversed"], 40, 80), "b.csv"),
        save_table(tmp_path, make_typed_frame()[79:].write_ndjson(), "c.jsonl"),
    ]
    assert get_content(load_for_training(paths).dataset) == get_content(reference_dataset)


def test_polars_frame_loads_as_the_reference(reference_dataset):
    dataset = load_for_model(make_typed_frame(), reference_dataset.schema).dataset
    assert get_content(dataset) == get_content(reference_dataset)


def test_quotes_and_newlines_inside_cells_do_not_merge_rows(reference_dataset, tmp_path):
    text = format_csv(replace_cell(TABLE, 1, "city", "two\nlines")).replace("Oslo", 'Oslo 5"', 2)
    dataset = load_for_training(save_table(tmp_path, text)).dataset
    assert dataset.ids.equals(reference_dataset.ids)
    assert 'oslo 5"' in map(str.lower, dataset.schema.fields[2].categories)


@pytest.mark.parametrize(
    ("cell", "expected_text"),
    [("'O''Neil'", "O'Neil"), (r"'O\'Neil'", "O'Neil"), ("'s Gravenhage", "'s Gravenhage"), ("Macys'", "Macys'")],
)
def test_apostrophe_inside_a_value_is_kept(cell, expected_text, tmp_path):
    path = save_table(tmp_path, f"shop,amount,fraud\n{cell},1.5,0\n'BP',2.5,1\n")
    assert Table.from_source(path, TableOptions(), "UTC", []).get_text("shop").to_list() == [expected_text, "BP"]


def test_header_is_detected_when_every_row_has_a_multiline_cell(tmp_path):
    rows = [[f"{index} High Street\nFlat A, Soho, London, UK\nEngland", index, index % 2] for index in range(30)]
    assert load_amounts(save_table(tmp_path, [["address", "amount", "fraud"], *rows])) == list(range(30))


def test_skipped_preamble_and_totals_row_are_reported(tmp_path):
    notes = load_for_training(save_table(tmp_path, "Payments\n" + EQUIVALENT_FILES["totals row"])).notes
    assert "contains totals" in notes[1]
    assert "1 line above the header" in notes[2]


def test_last_row_from_a_merchant_named_total_is_not_dropped(tmp_path):
    text = "shop,amount,fraud\nShell,1.5,0\nTotal,2.5,1\nTotal,3.5,0\n"
    assert load_amounts(save_table(tmp_path, text)) == [1.5, 2.5, 3.5]
    ambiguous_path = save_table(tmp_path, text.replace("Total", "BP", 1))
    assert "could be totals, or a transaction" in get_error_message(load_for_training, ambiguous_path)


def test_spaces_after_a_quoted_cell_are_ignored(tmp_path):
    text = 'shop,amount,fraud\n"Shell" ,1.5,0\n"BP, Ltd"  ,2.5,"1" \n'
    assert load_amounts(save_table(tmp_path, text)) == [1.5, 2.5]


@pytest.mark.parametrize(
    ("separator", "cell", "point_value", "comma_value"), [(";", "1.234", 1.234, 1234), (",", '"1,234"', 1234, 1.234)]
)
def test_ambiguous_decimal_mark_requires_the_decimal_option(separator, cell, point_value, comma_value, tmp_path):
    path = save_table(tmp_path, f"amount{separator}fraud\n7{separator}0\n{cell}{separator}1\n")
    message = get_error_message(load_for_training, path)
    assert "row 2: 'amount'" in message
    assert "`decimal=" in message
    assert load_amounts(path, decimal="point") == [7, point_value]
    assert load_amounts(path, decimal="comma") == [7, comma_value]


def test_table_over_the_column_limit_is_rejected(tmp_path):
    header = [f"c{index}" for index in range(limits.MAX_COLUMNS + 1)]
    assert "limit is 2,000" in get_error_message(load_for_training, save_table(tmp_path, [header, [1] * len(header)]))


@pytest.mark.parametrize("compress", [gzip.compress, lambda data: make_zip({"a.csv": data})], ids=["gzip", "zip"])
def test_file_over_the_compression_ratio_limit_is_rejected(compress, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "RATIO_EXEMPT_BYTES", 2**20)
    path = save_table(tmp_path, compress(b"a,b\n" + b"1,2\n" * 2**21))
    assert "is too large" in get_error_message(load_for_training, path)


def test_file_over_the_size_limit_is_rejected_before_reading(tmp_path):
    with (path := tmp_path / "huge.csv").open("wb") as sparse_file:
        sparse_file.truncate(limits.MAX_FILE_BYTES + 1)
    assert "4 GiB" in get_error_message(load_for_training, path)


def test_nonexistent_path_and_empty_directory_are_rejected(tmp_path):
    assert "absent.csv: No such file" in get_error_message(load_for_training, tmp_path / "absent.csv")
    assert "is a directory" in get_error_message(load_for_training, tmp_path)
