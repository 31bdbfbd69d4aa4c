"""Manifest keys, file names, array layouts and model ids."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from fraudline.replay.api import load_model
from tests.contracts.comparison import assert_includes, assert_released_shape
from tests.contracts.inputs import STORED_MODEL, STORED_MODEL_ID
from tests.contracts.offline_scenario import TRAINING_FLAGS

DEFAULT_OPTIONS = {
    "recipe": "default",
    "objective": "mcc",
    "seed": 0,
    "review_cost": None,
    "alerts_per_day": None,
    "second_opinion": "iforest",
    "k_best": None,
}
EXPECTED_OPTIONS = {
    "cost": {"objective": "cost", "review_cost": 2.5, "seed": 7, "second_opinion": "ocsvm", "k_best": 3},
    "budget": {"recipe": "paper", "objective": "alerts-per-day", "alerts_per_day": 40.0},
}


def test_stored_model_keeps_its_id():
    assert load_model(STORED_MODEL).id == STORED_MODEL_ID


def test_manifest_keeps_its_shape(offline_outputs):
    assert_released_shape("manifest", list(offline_outputs["manifest"].values()))


@pytest.mark.parametrize("name", TRAINING_FLAGS)
def test_manifest_stores_training_options_under_the_released_keys(offline_outputs, name):
    assert_includes(offline_outputs["manifest"][name]["training"]["options"], DEFAULT_OPTIONS | EXPECTED_OPTIONS[name])


@pytest.mark.parametrize("name", TRAINING_FLAGS)
def test_walk_forward_retrains_with_the_stored_options(offline_outputs, name):
    """Day 2's model is trained on day 1, like `--model`. The id covers the options, so a dropped one changes it."""
    (retraining,) = offline_outputs["backtest"][name]["walk_forward"]
    assert retraining["model"] == offline_outputs["manifest"][name]["id"]


@pytest.mark.parametrize("name", TRAINING_FLAGS)
def test_model_id_is_the_digest_of_the_manifest_and_files(offline_outputs, name):
    manifest, directory = offline_outputs["manifest"][name], Path(offline_outputs["directory"], name)
    contents = {key: value for key, value in manifest.items() if key != "id"}
    assert manifest["id"] == hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()[:8]
    digests = {file: hashlib.sha256((directory / file).read_bytes()).hexdigest() for file in manifest["files"]}
    assert manifest["files"] == digests


def test_default_model_keeps_its_file_names(synthetic_model):
    expected = {"manifest.json", "encoder.onnx", "opinion.npy", "opinion-trees.onnx", "seen.npz"}
    expected |= {"extra-trees.npy", "extra-trees.onnx", "boosted-trees.npy", "boosted-trees.onnx"}
    assert expected <= {path.name for path in synthetic_model.iterdir()}


@pytest.mark.parametrize("file", ["extra-trees.npy", "boosted-trees.npy", "opinion.npy"])
def test_forest_keeps_its_node_layout(synthetic_model, file):
    nodes = np.load(synthetic_model / file)
    assert nodes.dtype.names == ("feature", "threshold", "left", "right", "value")
    assert nodes.dtype == np.load(STORED_MODEL / file).dtype


def test_training_fingerprints_keep_their_arrays(synthetic_model):
    with np.load(synthetic_model / "seen.npz") as actual, np.load(STORED_MODEL / "seen.npz") as released:
        assert set(released) == {"center", "spread", "weights", "steps", "times", "sums", "tags"}
        for name, array in released.items():
            assert (name, actual[name].dtype, actual[name].ndim) == (name, array.dtype, array.ndim)
