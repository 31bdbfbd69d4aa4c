"""The recipe of the AE-PRF paper: a random forest whose only features are the autoencoder's latent code."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from ....detector.arrays import Floats32
from ....detector.model.ensemble import Classifier, Ensemble, EnsembleMember
from ....detector.model.forest import Forest
from ....detector.model.onnx_session import OnnxSession
from ...datasets.dataset import FRAUD, Labels
from ..autoencoder import fit_autoencoder
from ..splits import assign_folds
from ..tree_conversion import convert_bagged_forest
from .result import RecipeResult
from .rows import LabelledRows

TREE_COUNT = 100
# One fold is held out, because the paper trains on 64% of its rows and validates on 16%.
FOLD_COUNT = 5
ENSEMBLE = Ensemble((EnsembleMember("random-forest", "share"),))


def fit_paper_encoder(inputs: Floats32, seed: int) -> bytes:
    """Fit an autoencoder on `inputs` with `seed`, and return an ONNX model whose features are its latent code."""
    return fit_autoencoder(inputs, seed).to_onnx(["code"])


def fit_paper_forest(code: Floats32, labels: Labels, seed: int) -> Forest:
    """Fit a random forest on `code` with `seed`. Its leaves sum to the probability. All `labels` must be known."""
    classifier = RandomForestClassifier(TREE_COUNT, random_state=seed, n_jobs=-1)
    return convert_bagged_forest(classifier.fit(code, labels == FRAUD))


def fit_paper_recipe(rows: LabelledRows, seed: int) -> RecipeResult:
    """Fit the recipe on `rows`, holding out one random fold, drawn with `seed`, for validation."""
    inputs, labels = rows.inputs, rows.labels
    is_held_out = assign_folds(rows.groups, labels, FOLD_COUNT, seed) == 0
    encoder = fit_paper_encoder(inputs[~is_held_out], seed)
    session = OnnxSession(encoder)
    forest = fit_paper_forest(session.run(inputs[~is_held_out])[0], labels[~is_held_out], seed)
    probability = np.full(len(inputs), np.nan)
    probability[is_held_out] = Classifier(session, [forest], ENSEMBLE).classify(inputs[is_held_out])[0]
    return RecipeResult(encoder, [forest], ENSEMBLE, probability)
