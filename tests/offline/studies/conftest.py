"""Fixtures for the study tests."""

import importlib.util

import numpy as np
import polars as pl
import pytest

from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.studies.splits import make_study_dataset
from tests.conftest import skip_unavailable


@pytest.fixture(autouse=True)
def _resampling_extra(request):
    """Require imbalanced-learn for the tests that are marked `resampling`."""
    if request.node.get_closest_marker("resampling") and not importlib.util.find_spec("imblearn"):
        skip_unavailable("the resampling extra")


@pytest.fixture(scope="session")
def study_csv(tmp_path_factory):
    """A file of 800 synthetic rows with 80 frauds. The classes overlap, and `a` and `b` are the most predictive."""
    rng = np.random.default_rng(0)
    is_fraud = rng.permutation(800) < 80
    columns = {name: rng.normal(size=800) + is_fraud * (1.8 if name in "ab" else 0.6) for name in "abcdefgh"}
    path = tmp_path_factory.mktemp("study") / "synthetic.csv"
    pl.DataFrame(columns | {"fraud": is_fraud.astype(int)}).write_csv(path, float_precision=4)
    return path


@pytest.fixture(scope="session")
def study_dataset(study_csv):
    return make_study_dataset(load_for_training([study_csv]).dataset, quick=False)
