"""Loading and saving a model directory. No file in it is ever executed as code."""

import hashlib
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import msgspec

from ..errors import InputError
from ..termination import ensure_cleanup
from .manifest import MODEL_FORMAT, Manifest, list_scoring_files
from .model import Model, compute_model_id

MANIFEST_FILE = "manifest.json"


class _ManifestHeader(msgspec.Struct):
    """The manifest keys that are common to all model formats."""

    format: int
    id: str
    files: dict[str, str]  # the SHA-256 of each file, by file name


def load_model(directory: str | os.PathLike[str], *, scoring_only: bool = False) -> Model:
    """Load the model in `directory`, and verify the checksum of every file. Raise `InputError` if it is invalid.

    With `scoring_only`, the training fingerprints and the exported trees are not loaded, so the model can score but
    cannot be saved or backtested.
    """
    directory = Path(directory)
    header, manifest = _read_manifest(directory)
    names_to_load = list_scoring_files(manifest) if scoring_only else header.files
    files = {}
    for name, expected_checksum in header.files.items():
        path = directory / Path(name).name
        if not path.is_file():
            raise _build_damaged_file_error(directory, name, "the file is missing")
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != expected_checksum:
                raise _build_damaged_file_error(directory, name, "its checksum does not match the manifest")
            if name in names_to_load:
                file.seek(0)
                files[name] = file.read()
    model = Model(manifest, files)
    # The id covers every file, so it cannot be recomputed from those that `scoring_only` loads.
    model.id = header.id
    return model


def _read_manifest(directory: Path) -> tuple[_ManifestHeader, Manifest]:
    """Read the manifest in `directory`, and verify its format and its id."""
    path = directory / MANIFEST_FILE
    if not path.is_file():
        raise InputError(
            f"{directory} is not a model directory: it has no {MANIFEST_FILE}. Create a model with `fraudline train`."
        )
    try:
        stored_manifest = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        if isinstance(stored_format := stored_manifest.get("format"), int) and stored_format > MODEL_FORMAT:
            raise InputError(
                f"The model in {directory} has format {stored_format}, but this version of Fraudline supports formats "
                f"up to {MODEL_FORMAT}. Upgrade Fraudline, or retrain the model with this version."
            )
        header = msgspec.convert(stored_manifest, _ManifestHeader)
        del stored_manifest["id"]
        if compute_model_id(stored_manifest) != header.id:
            raise ValueError("its contents have changed since training")
        return header, msgspec.convert(stored_manifest, Manifest)
    except ValueError as error:
        raise _build_damaged_file_error(directory, MANIFEST_FILE, str(error)) from error


def _build_damaged_file_error(directory: Path, filename: str, cause: str) -> InputError:
    return InputError(
        f"The model in {directory} is damaged at {filename}: {cause}. Copy the directory again, or retrain the model."
    )


def check_destination(directory: Path) -> None:
    """Raise `InputError` if `directory` cannot be replaced, or if it contains anything other than a model."""
    if not directory.exists():
        return
    if not directory.is_dir():
        raise InputError(f"{directory} is a file. Specify a directory for the model.")
    try:
        header = msgspec.json.decode((directory / MANIFEST_FILE).read_bytes(), type=_ManifestHeader)
        model_filenames = {MANIFEST_FILE, *header.files}
    except FileNotFoundError, msgspec.DecodeError:
        model_filenames = set()
    if unrelated_names := sorted({path.name for path in directory.iterdir()} - model_filenames):
        raise InputError(
            f"{directory} holds {unrelated_names[0]}, which is not part of a model. Specify a new or empty directory."
        )
    if directory.samefile(Path.cwd()) or directory.is_mount():
        raise InputError(
            f"{directory} is the working directory or a mount point, so it cannot be replaced. Specify a subdirectory."
        )


def save_model(model: Model, directory: str | os.PathLike[str]) -> None:
    """Save `model` to `directory`, replacing any model there.

    The files are written to a sibling directory that is then renamed, so a reader never sees a partial model. Raise
    `InputError` if `check_destination` fails, and an `OSError` that names `directory` if a write fails.
    """
    check_destination(Path(directory))
    stored_manifest = model.to_stored_manifest()
    manifest_bytes = _encode_manifest({"id": compute_model_id(stored_manifest)} | stored_manifest)
    try:
        _replace_directory(Path(directory).resolve(), {**model.files, MANIFEST_FILE: manifest_bytes})
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(directory)) from error


def _replace_directory(directory: Path, contents_by_name: dict[str, bytes]) -> None:
    """Replace `directory` with one that has the files `contents_by_name`, or leave it unchanged on failure."""
    staging_directory = directory.with_name(f".{directory.name}.{secrets.token_hex(4)}")
    backup_directory = staging_directory.with_name(f"{staging_directory.name}.replaced")

    def remove_temporary_directories() -> None:
        if backup_directory.exists() and not directory.exists():
            backup_directory.rename(directory)
        shutil.rmtree(staging_directory, ignore_errors=True)
        shutil.rmtree(backup_directory, ignore_errors=True)

    with ensure_cleanup(remove_temporary_directories):
        staging_directory.mkdir(parents=True)
        for name, contents in contents_by_name.items():
            with (staging_directory / name).open("wb") as file:
                file.write(contents)
                file.flush()
                os.fsync(file.fileno())
        if directory.exists():
            directory.rename(backup_directory)
        staging_directory.rename(directory)


def _encode_manifest(stored_manifest: dict[str, Any]) -> bytes:
    """Encode `stored_manifest` as JSON with one top-level key per line."""
    lines = (b'  "%b": %b' % (key.encode(), msgspec.json.encode(value)) for key, value in stored_manifest.items())
    return b"{\n%b\n}\n" % b",\n".join(lines)
