"""Tests of loading and saving a model directory."""

import errno
import json
import os
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

from fraudline.detector.errors import InputError
from fraudline.detector.model.manifest import MODEL_FORMAT
from fraudline.detector.model.storage import load_model, save_model
from fraudline.offline.training.fingerprints import FINGERPRINTS_FILE
from tests.support.models import make_mixed_dataset, train_mixed_model

REQUIRED_FILES = ("encoder.onnx", "extra-trees.npy", "boosted-trees.npy", "opinion.npy", "manifest.json")
DAMAGE_KINDS = ("missing", "empty", "truncated", "bit flip")


@pytest.fixture
def model_directory(tmp_path):
    save_model(train_mixed_model(), tmp_path / "model")
    return tmp_path / "model"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def rewrite_manifest(directory, **overrides):
    path = directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | overrides))


def apply_damage(path, damage_kind):
    contents = bytearray(path.read_bytes())
    match damage_kind:
        case "missing":
            path.unlink()
        case "empty":
            path.write_bytes(b"")
        case "truncated":
            path.write_bytes(contents[: len(contents) // 3])
        case "bit flip":
            contents[len(contents) // 2] ^= 1
            path.write_bytes(contents)


def test_saved_model_loads_with_same_id_and_scores(model_directory):
    saved_model, loaded_model = train_mixed_model(), load_model(model_directory)
    values = make_mixed_dataset(seed=1).values
    assert (loaded_model.id, loaded_model.manifest) == (saved_model.id, saved_model.manifest)
    np.testing.assert_array_equal(loaded_model.score(values).probability, saved_model.score(values).probability)
    np.testing.assert_array_equal(loaded_model.score(values).anomaly, saved_model.score(values).anomaly)


# The last two cases store the second opinion as a graph with a forest, and as a graph only.
@pytest.mark.parametrize(
    "options", [{}, {"recipe": "paper"}, {"second_opinion": "kpca-iforest"}, {"second_opinion": "ocsvm"}], ids=str
)
def test_scoring_only_model_has_same_id_and_scores(tmp_path, options):
    save_model(train_mixed_model(**options), tmp_path / "model")
    full_model, scoring_model = load_model(tmp_path / "model"), load_model(tmp_path / "model", scoring_only=True)
    values = make_mixed_dataset(seed=1).values
    assert scoring_model.id == full_model.id
    np.testing.assert_array_equal(astuple(scoring_model.score(values)), astuple(full_model.score(values)))


def test_scoring_only_model_has_no_training_fingerprints(model_directory):
    assert FINGERPRINTS_FILE in load_model(model_directory).files
    assert FINGERPRINTS_FILE not in load_model(model_directory, scoring_only=True).files


@pytest.mark.parametrize("damage_kind", DAMAGE_KINDS)
def test_scoring_only_load_rejects_damaged_fingerprint_file(model_directory, damage_kind):
    apply_damage(model_directory / FINGERPRINTS_FILE, damage_kind)
    with pytest.raises(InputError, match=f"damaged at {FINGERPRINTS_FILE}"):
        load_model(model_directory, scoring_only=True)


def test_model_directory_contains_no_pickle(model_directory):
    assert {path.suffix for path in model_directory.iterdir()} == {".json", ".onnx", ".npy", ".npz"}
    arrays = [np.load(path, allow_pickle=False) for path in model_directory.glob("*.npy")]
    with np.load(model_directory / FINGERPRINTS_FILE, allow_pickle=False) as fingerprints:
        assert not any(array.dtype.hasobject for array in (*arrays, *fingerprints.values()))


@pytest.mark.parametrize("filename", REQUIRED_FILES)
@pytest.mark.parametrize("damage_kind", DAMAGE_KINDS)
def test_damaged_file_is_rejected_and_named_in_error(model_directory, filename, damage_kind):
    apply_damage(model_directory / filename, damage_kind)
    with pytest.raises(InputError) as error_info:
        load_model(model_directory)
    assert filename in str(error_info.value)
    assert str(model_directory) in str(error_info.value)


def test_edited_manifest_is_rejected(model_directory):
    rewrite_manifest(model_directory, threshold=0.001)
    with pytest.raises(InputError, match=r"damaged at manifest\.json"):
        load_model(model_directory)


def test_reformatted_manifest_is_accepted(model_directory):
    rewrite_manifest(model_directory)
    assert load_model(model_directory).id == train_mixed_model().id


def test_newer_format_is_reported_as_unsupported_not_damaged(model_directory):
    rewrite_manifest(model_directory, format=MODEL_FORMAT + 1, files=["incompatible structure"])
    with pytest.raises(InputError, match=rf"has format {MODEL_FORMAT + 1}.*Upgrade"):
        load_model(model_directory)


def test_save_replaces_every_file_of_previous_model(model_directory):
    new_model = train_mixed_model(recipe="paper")
    save_model(new_model, model_directory)
    assert set(read_files(model_directory)) == {"manifest.json", *new_model.files}
    assert load_model(model_directory).id == new_model.id
    assert list(model_directory.parent.iterdir()) == [model_directory]


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize(
    ("target", "function_name", "failing_call"), [(os, "fsync", 3), (Path, "rename", 1), (Path, "rename", 2)]
)
def test_failed_save_preserves_previous_model(model_directory, monkeypatch, error, target, function_name, failing_call):
    original_files, new_model = read_files(model_directory), train_mixed_model(recipe="paper")
    original_function = getattr(target, function_name)
    call_count = 0

    def call_or_fail(*arguments):
        nonlocal call_count
        call_count += 1
        if call_count == failing_call:
            raise error
        return original_function(*arguments)

    monkeypatch.setattr(target, function_name, call_or_fail)
    with pytest.raises(type(error)):
        save_model(new_model, model_directory)
    assert read_files(model_directory) == original_files
    assert list(model_directory.parent.iterdir()) == [model_directory]


def test_save_never_overwrites_unrelated_files(model_directory):
    unrelated_file = model_directory / "notes.txt"
    unrelated_file.write_text("user data")
    for destination in (model_directory, unrelated_file, model_directory.parent):
        with pytest.raises(InputError, match="Specify a"):
            save_model(train_mixed_model(recipe="paper"), destination)
    assert unrelated_file.read_text() == "user data"
    assert load_model(model_directory).id == train_mixed_model().id
