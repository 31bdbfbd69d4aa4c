"""Directories of table files, and the columns that Hive partitioning stores in paths such as `country=BR/part-0`."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from ...detector.errors import InputError
from ..formatting import escape_unprintable

TABLE_EXTENSIONS = "csv|tsv|tab|psv|parquet|pq|jsonl|ndjson|json"

_PARTITION_PATTERN = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NULL_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"
# Spark, Hive and Athena may write files without an extension, such as `part-00000` and `000000_0`.
_DATA_FILENAME_PATTERN = re.compile(rf"(?i).*\.({TABLE_EXTENSIONS}|zip)(\.\w+)?|part-.*|\d[^.]*(\.gz)?")
# These formats keep deleted and superseded rows in their data files.
_TABLE_FORMAT_MARKERS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def list_data_files(directory: Path, *, is_partition: bool = False) -> Iterator[Path]:
    """Yield the non-empty data files under `directory`, in natural order, except for hidden files and job markers.

    If `is_partition` is true, every file is data, whatever its name. Raise `InputError` if `directory` is a table
    whose rows depend on a transaction log.
    """
    for marker, format_name in _TABLE_FORMAT_MARKERS.items():
        if any(directory.glob(marker)):
            raise InputError(
                f"{escape_unprintable(str(directory))} is a {format_name} table, whose files may hold deleted rows. "
                "Export it as plain Parquet."
            )
    for path in sorted(directory.iterdir(), key=_get_natural_sort_key):
        is_partition_directory = path.is_dir() and bool(_PARTITION_PATTERN.fullmatch(path.name))
        if path.name.startswith(".") or (path.name.startswith("_") and not is_partition_directory):
            continue
        if path.is_dir():
            yield from list_data_files(path, is_partition=is_partition or is_partition_directory)
        elif (is_partition or _DATA_FILENAME_PATTERN.fullmatch(path.name)) and path.stat().st_size:
            yield path


def get_dataset_path(path: Path, root: Path) -> Path:
    """Return the file `path` relative to its dataset: `root`, or the directory above the partitions that contain it.

    `root` is `path` itself, or the directory in which `path` was found.
    """
    relative_path = Path(path.name) if path == root else path.relative_to(root)
    parent_names = path.absolute().parts[: -len(relative_path.parts)]
    partition_names = list(takewhile(_PARTITION_PATTERN.fullmatch, reversed(parent_names)))
    return Path(*reversed(partition_names), relative_path)


def parse_partition_values(dataset_path: Path) -> dict[str, str | None]:
    """Return the value of each partition column in `dataset_path`, with None for a missing value."""
    matches = filter(None, map(_PARTITION_PATTERN.fullmatch, dataset_path.parent.parts))
    return {unquote(match[1]): None if match[2] == _NULL_PARTITION_VALUE else unquote(match[2]) for match in matches}


def _get_natural_sort_key(path: Path) -> tuple[list[str | int], str]:
    """Order `day=2` before `day=10`."""
    parts = re.split(r"(\d+)", path.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
