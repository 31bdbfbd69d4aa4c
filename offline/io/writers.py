"""Atomic file output, and CSV output that is safe from formula injection."""

import io
import os
import secrets
import shutil
import sys
from collections.abc import Buffer, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from ...detector.errors import InputError
from ...detector.termination import ensure_cleanup
from ..formatting import escape_unprintable

type InputPaths = Iterable[str | os.PathLike[str] | None]

# A spreadsheet evaluates a cell with this prefix. Leading apostrophes also match, which makes the escaping reversible.
_FORMULA_PATTERN = r"'*(?:[\t\r]|\s*[=+\-@])"
_NUMBER_PATTERN = r"^[+-]?\d+(\.\d+)?([eE][+-]?\d+)?$"


class _OutputStream(io.BufferedWriter):
    """A file that re-raises a failed write on exit, because polars replaces that error with one that has no errno."""

    _write_error: OSError | None = None

    def write(self, buffer: Buffer, /) -> int:
        try:
            return super().write(buffer)
        except OSError as error:
            self._write_error = error
            raise

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._write_error:
            raise self._write_error


def check_output_path(path: Path, input_paths: InputPaths = ()) -> None:
    """Raise `InputError` if `path` is a directory or would overwrite or extend any of `input_paths`.

    Call it early to fail before slow work.
    """
    display_name = escape_unprintable(str(path))
    if path.is_dir():
        raise InputError(f"{display_name} is a directory. Specify an output file.")
    existing_inputs = [Path(input_path) for input_path in input_paths if input_path and Path(input_path).exists()]
    if path.exists() and any(map(path.samefile, existing_inputs)):
        raise InputError(f"{display_name} is also an input, and would be overwritten. Specify another output file.")
    for input_path in existing_inputs:
        if input_path.resolve() in path.resolve().parents:
            raise InputError(
                f"{display_name} is inside the input directory {escape_unprintable(str(input_path))}. "
                "Specify an output file outside it."
            )


@contextmanager
def open_atomic_output(path: str | os.PathLike[str], input_paths: InputPaths = ()) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path`, keeping its permissions, if the block exits without an exception.

    Raise `InputError` if `path` cannot be written, or if `check_output_path` rejects it for `input_paths`.
    """
    path = Path(path)
    check_output_path(path, input_paths)
    with _report_write_errors(escape_unprintable(str(path))):
        # A pipe or a device must be written directly, not replaced.
        is_special_file = path.exists() and not path.is_file()
        with _OutputStream(io.FileIO(path, "w")) if is_special_file else _open_replacement(path.resolve()) as stream:
            yield stream


@contextmanager
def _open_replacement(target_path: Path) -> Iterator[BinaryIO]:
    temporary_path = target_path.with_name(f".{secrets.token_hex(8)}.part")
    target_path.parent.mkdir(parents=True, exist_ok=True)
    with ensure_cleanup(lambda: temporary_path.unlink(missing_ok=True)):
        with _OutputStream(io.FileIO(temporary_path, "x")) as stream:
            if target_path.exists():
                shutil.copymode(target_path, temporary_path)
            yield stream
        temporary_path.replace(target_path)


@contextmanager
def _report_write_errors(display_name: str) -> Iterator[None]:
    """Convert an I/O error in the block, other than a closed pipe, to an `InputError` that names `display_name`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {display_name}: {error.strerror}. Specify another output path.") from error


def write_csv(frame: pl.DataFrame, path: str | os.PathLike[str] | None) -> None:
    """Write `frame` to `path`, or to standard output if `path` is None.

    Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe.
    """
    escaped_frame = frame.with_columns(_escape_formulas(pl.col(pl.String, pl.Categorical).cast(pl.String)))
    escaped_frame.columns = pl.select(_escape_formulas(pl.lit(pl.Series(frame.columns)))).to_series().to_list()
    if path is None:
        _write_csv_to_stdout(escaped_frame)
    else:
        with open_atomic_output(path) as stream:
            escaped_frame.write_csv(stream)


def write_table(frame: pl.DataFrame, path: Path | None) -> None:
    """Write `frame` as Parquet if `path` ends in `.parquet`, and otherwise as `write_csv` does."""
    if path is None or path.suffix.lower() != ".parquet":
        write_csv(frame, path)
        return
    with open_atomic_output(path) as stream:
        frame.write_parquet(stream)


def remove_formula_escapes(text: pl.Series) -> pl.Series:
    """Remove the apostrophes that `write_csv` added to the cells of `text`."""
    return text.str.replace(f"^'({_FORMULA_PATTERN})", "${1}")


def _escape_formulas(text: pl.Expr) -> pl.Expr:
    escaped_text = text.str.replace(f"^({_FORMULA_PATTERN})", "'${1}")
    return pl.when(text.str.contains(_NUMBER_PATTERN)).then(text).otherwise(escaped_text)


def _write_csv_to_stdout(frame: pl.DataFrame) -> None:
    if sys.stdout.isatty():
        frame = frame.with_columns(pl.col(pl.String).str.replace_all(r"\p{Cc}", "\N{REPLACEMENT CHARACTER}"))
    # Write from Python rather than from polars, so that a closed pipe raises the standard BrokenPipeError.
    buffer = io.BytesIO()
    frame.write_csv(buffer)
    with _report_write_errors("standard output"):
        sys.stdout.flush()
        sys.stdout.buffer.write(buffer.getbuffer())
        sys.stdout.buffer.flush()
