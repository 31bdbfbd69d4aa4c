"""Atomic output and formula escaping."""

import csv

import polars as pl
import pytest

from fraudline.offline.io.writers import check_output_path, open_atomic_output, write_csv
from tests.support.tables import get_error_message


def test_only_formulas_are_escaped(tmp_path):
    formulas = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1"]
    safe_cells = ["tx-1", "007", "-12.5", "a=b", "o'clock", "é,"]
    write_csv(pl.DataFrame({"=id": formulas + safe_cells, "amount": -1.5}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as stream:
        header, *rows = csv.reader(stream)
    assert header == ["'=id", "amount"]
    assert rows == [[f"'{cell}", "-1.5"] for cell in formulas] + [[cell, "-1.5"] for cell in safe_cells]


def test_failed_write_keeps_the_original_and_removes_the_temporary_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("original")
    with pytest.raises(KeyboardInterrupt), open_atomic_output(path) as stream:
        stream.write(b"partial")
        raise KeyboardInterrupt
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("out.csv", "original")]


def test_symlink_to_an_input_is_rejected_as_output(tmp_path):
    (input_path := tmp_path / "in.csv").write_text("original")
    (link_path := tmp_path / "link.csv").symlink_to(input_path)
    assert "also an input" in get_error_message(check_output_path, link_path, [input_path])
    assert input_path.read_text() == "original"


def test_replaced_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "out.csv").touch(0o600)
    write_csv(pl.DataFrame({"a": [1]}), path)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("a\n1\n", 0o600)
