"""Access to the bytes of table files: uncompressed, gzip-compressed or in a zip archive."""

import gzip
import io
import mmap
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from ...detector.errors import InputError
from ...detector.privacy.redaction import redact_text
from ..formatting import escape_unprintable
from .directories import TABLE_EXTENSIONS, get_dataset_path, list_data_files, parse_partition_values
from .limits import MAX_COMPRESSION_RATIO, MAX_FILE_BYTES, RATIO_EXEMPT_BYTES

SUPPORTED_FORMATS = "CSV, TSV, Parquet or JSON Lines"

_TABLE_FILENAME_PATTERN = re.compile(rf"\.({TABLE_EXTENSIONS})(\.gz)?$", re.IGNORECASE)
_EXTENSIONS_PATTERN = re.compile(rf"(?<=.)(\.({TABLE_EXTENSIONS}|txt|dat|gz|gzip|zip))+$", re.IGNORECASE)
_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK\x03\x04"
_ZIP_ENCRYPTED_FLAG = 0x1
# Office Open XML and OpenDocument workbooks are zip archives that have one of these members.
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
_CHUNK_BYTES = 2**22


class MappedFile(mmap.mmap):
    """A memory-mapped file. Polars maps the same pages through `path`, so the content is never copied."""

    path: Path


type FileContent = bytes | MappedFile


@dataclass(frozen=True)
class TableOrigin:
    """The names of the file, archive member or data frame that a table was read from."""

    display_name: str  # for messages
    filename: str  # relative to the input directory, with any partition directories
    partition_values: Mapping[str, str | None] = field(default_factory=dict, compare=False)  # by column name

    @property
    def stem(self) -> str:
        """The filename without its table and compression extensions."""
        return _EXTENSIONS_PATTERN.sub("", self.filename)


def iter_file_contents(path: Path) -> Iterator[tuple[TableOrigin, FileContent]]:
    """Yield the origin and the decompressed content of each table in `path`: a file, a zip archive or a directory.

    Compression is detected from the content, not from the extension. Raise `InputError` if a file is unreadable,
    corrupt or too large, or if a directory has no table.
    """
    try:
        file_paths = list(list_data_files(path)) if path.is_dir() else [path]
    except OSError as error:
        unreadable_path = escape_unprintable(str(error.filename or path))
        raise InputError(f"Cannot read {unreadable_path}: {error.strerror}. Check the path.") from None
    if not file_paths:
        raise InputError(
            f"{escape_unprintable(str(path))} is a directory with no {SUPPORTED_FORMATS} file. Check the path."
        )
    for file_path in file_paths:
        yield from _iter_tables(_build_origin(str(file_path), get_dataset_path(file_path, path)), file_path)


def _build_origin(display_name: str, dataset_path: Path) -> TableOrigin:
    """Build the origin of the file at `dataset_path`. Its names are stored and shown, unlike its partition values."""
    partition_values = parse_partition_values(dataset_path)
    names = [display_name, dataset_path.as_posix()]
    if partition_values:
        names = [redact_text(unquote(name)) for name in names]
    return TableOrigin(escape_unprintable(names[0]), escape_unprintable(names[1]), partition_values)


def _iter_tables(origin: TableOrigin, path: Path) -> Iterator[tuple[TableOrigin, FileContent]]:
    display_name = origin.display_name
    try:
        data = _read_file(origin, path)
    except OSError as error:
        raise InputError(f"Cannot read {display_name}: {error.strerror}. Check the path.") from None
    max_bytes = min(MAX_FILE_BYTES, max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * len(data)))
    try:
        if data[:4] == _ZIP_MAGIC:
            yield from _iter_zip_members(origin, bytes(data), max_bytes)
        else:
            yield origin, _decompress_if_gzip(origin, data, max_bytes)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError) as error:
        cause = escape_unprintable(str(error))
        raise InputError(f"{display_name} cannot be decompressed: {cause}. Copy or compress it again.") from None


def _read_file(origin: TableOrigin, path: Path) -> FileContent:
    size_bytes = path.stat().st_size
    if size_bytes > MAX_FILE_BYTES:
        raise _make_size_limit_error(origin)
    with path.open("rb") as stream:
        # Neither an empty file nor a pipe can be memory-mapped.
        if not size_bytes or not path.is_file():
            return _read_stream(origin, stream, MAX_FILE_BYTES)
        mapped_file = MappedFile(stream.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False)
    mapped_file.path = path.absolute()
    return mapped_file


def _decompress_if_gzip(origin: TableOrigin, data: FileContent, max_bytes: int) -> FileContent:
    if data[:2] != _GZIP_MAGIC:
        return data
    with gzip.open(io.BytesIO(data)) as stream:
        return _read_stream(origin, stream, max_bytes)


def _read_stream(origin: TableOrigin, stream: io.BufferedIOBase, max_bytes: int) -> bytes:
    buffer = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        buffer.write(chunk)
        if buffer.tell() > max_bytes:
            raise _make_size_limit_error(origin)
    return buffer.getvalue()


def _iter_zip_members(origin: TableOrigin, data: bytes, max_bytes: int) -> Iterator[tuple[TableOrigin, FileContent]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = _select_table_members(origin, archive)
        if sum(member.file_size for member in members) > max_bytes:
            raise _make_size_limit_error(origin)
        remaining_bytes = max_bytes
        for member in members:
            member_path = Path("/", member.filename)
            dataset_path = get_dataset_path(member_path, member_path)
            member_origin = _build_origin(f"{origin.display_name}/{member.filename}", dataset_path)
            partition_values = {**origin.partition_values, **member_origin.partition_values}
            member_origin = replace(member_origin if len(members) > 1 else origin, partition_values=partition_values)
            content = _decompress_if_gzip(member_origin, archive.read(member), remaining_bytes)
            remaining_bytes -= len(content)
            yield member_origin, content


def _select_table_members(origin: TableOrigin, archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Return the only non-hidden file of `archive`, or else those with a table extension, sorted by name."""
    if not _WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
        raise InputError(f"{origin.display_name} is a spreadsheet workbook. Save it as CSV UTF-8.")
    members = [
        member
        for member in sorted(archive.infolist(), key=lambda member: member.filename)
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    ]
    if len(members) > 1:
        members = [member for member in members if _TABLE_FILENAME_PATTERN.search(member.filename)]
    hint = "Extract it and specify the table file."
    if not members:
        raise InputError(f"{origin.display_name} contains no {SUPPORTED_FORMATS} file. {hint}")
    if any(member.flag_bits & _ZIP_ENCRYPTED_FLAG for member in members):
        raise InputError(f"{origin.display_name} is password-protected. {hint}")
    return members


def _make_size_limit_error(origin: TableOrigin) -> InputError:
    return InputError(
        f"{origin.display_name} is too large: the limit for one decompressed file is {MAX_FILE_BYTES // 2**30} GiB and "
        f"{MAX_COMPRESSION_RATIO} times its compressed size. Split it, or save it as Parquet."
    )
