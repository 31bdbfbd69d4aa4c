"""Model training, from a labelled dataset to a `Model`."""

from dataclasses import asdict, replace

import numpy as np
from threadpoolctl import threadpool_limits

from ...detector.arrays import Floats, Floats32, Integers
from ...detector.drift.binning import fit_drift_reference
from ...detector.errors import InputError, format_option
from ...detector.features.scaling import FeatureScaler
from ...detector.model.ensemble import Classifier, Ensemble
from ...detector.model.forest import Forest
from ...detector.model.manifest import (
    ENCODER_FILE,
    MODEL_FORMAT,
    OPINION_FOREST_FILE,
    Manifest,
    TrainingSummary,
    get_forest_filename,
)
from ...detector.model.model import Model
from ...detector.model.onnx_session import OnnxSession
from ...detector.privacy.card_numbers import find_card_numbers, mask_card_numbers
from ..datasets.dataset import FRAUD, LEGITIMATE, UNKNOWN, Dataset, Labels
from .chunks import map_chunks
from .fingerprints import build_training_fingerprints
from .options import Recipe, TrainingOptions
from .recipes.default import fit_default_recipe
from .recipes.paper import fit_paper_recipe
from .recipes.result import RecipeResult
from .recipes.rows import LabelledRows
from .second_opinions.trainer import fit_second_opinion
from .splits import group_duplicate_rows
from .tree_conversion import export_forest_to_onnx
from .validation import (
    check_better_than_chance,
    check_objective,
    fit_out_of_time_threshold,
    fit_threshold,
    select_validation_rows,
    summarize_validation,
)

RECIPES = {"default": fit_default_recipe, "paper": fit_paper_recipe}
# The paper recipe selects the threshold on a fifth of the rows, and the default recipe on most or all of them.
MIN_ROWS_PER_CLASS = {"default": 10, "paper": 25}


def train_model(dataset: Dataset, options: TrainingOptions) -> Model:
    """Train a model on `dataset`. The same rows and `options` produce a byte-identical model.

    The forests are not fitted on unlabelled rows. Raise `InputError` if a class has too few rows, if the objective
    requires a column that `dataset` lacks, if no threshold satisfies the objective, or, without `options.force`, if
    the model is no better than chance.
    """
    dataset = _erase_card_numbers(dataset)
    schema, values, labels = dataset.schema, dataset.values, dataset.labels
    groups = group_duplicate_rows(values)
    _check_class_counts(labels, groups, options.recipe)
    check_objective(schema, options.objective)

    scaler = FeatureScaler.fit(schema, values)
    inputs = map_chunks(scaler.build_inputs, values)
    # The matrices are small, and multithreaded sums would round differently depending on the core count.
    with threadpool_limits(1):
        recipe_result = RECIPES[options.recipe](LabelledRows.from_dataset(dataset, inputs, groups), options.seed)
    if recipe_result.target_encodings:
        scaler = scaler.with_target_encodings(recipe_result.target_encodings)
        del inputs
        inputs = map_chunks(scaler.build_inputs, values)

    probability, reconstruction_error = _score_out_of_sample(recipe_result, inputs, labels)
    validation_probability, start_time = select_validation_rows(
        dataset, probability, recipe_result.out_of_time_probability
    )
    if not options.force:
        check_better_than_chance(validation_probability, labels, groups)
    if start_time is None:
        threshold = fit_threshold(dataset, probability, options)
    else:
        threshold = fit_out_of_time_threshold(dataset, validation_probability, probability, options)
    with threadpool_limits(1):
        opinion_scale, opinion_files = fit_second_opinion(
            inputs, labels, validation_probability > threshold, options, scaler.unsupervised_input_count
        )
    # Free the largest array, because the following steps copy `values`.
    del inputs
    scored_rows = ~np.isnan(probability) if np.isnan(probability).any() else slice(None)
    drift_reference = fit_drift_reference(
        schema, values[scored_rows], probability[scored_rows], reconstruction_error[scored_rows], threshold
    )
    manifest = Manifest(
        format=MODEL_FORMAT,
        threshold=threshold,
        training=_build_training_summary(dataset, options),
        schema=schema,
        scalings=scaler.scalings,
        ensemble=recipe_result.ensemble,
        opinion=opinion_scale,
        validation=summarize_validation(labels, validation_probability, threshold, options.objective, start_time),
        drift=drift_reference,
    )
    forest_files = {
        get_forest_filename(member.name): forest.to_bytes()
        for member, forest in zip(recipe_result.ensemble.members, recipe_result.forests, strict=True)
    }
    files = {ENCODER_FILE: recipe_result.encoder} | forest_files | opinion_files | build_training_fingerprints(dataset)
    return Model(manifest, files | _export_forests_to_onnx(files, recipe_result.ensemble))


def _erase_card_numbers(dataset: Dataset) -> Dataset:
    """Return `dataset` with NaN instead of any card number, which could otherwise be stored as a quantile."""
    is_card_number = find_card_numbers(dataset.values)
    return (
        replace(dataset, values=np.where(is_card_number, np.nan, dataset.values)) if is_card_number.any() else dataset
    )


def _check_class_counts(labels: Labels, groups: Integers, recipe: Recipe) -> None:
    min_count = MIN_ROWS_PER_CLASS[recipe]
    for label, class_name in ((FRAUD, "frauds"), (LEGITIMATE, "legitimate rows")):
        class_groups = groups[labels == label]
        row_count, distinct_count = len(class_groups), len(np.unique(class_groups))
        if distinct_count < min_count:
            duplicates_note = f" ({row_count:,} including duplicates)" if row_count > distinct_count else ""
            raise InputError(
                f"Too few {class_name} to select θ: at least {min_count} are needed, "
                f"but the training data has {distinct_count}{duplicates_note}. "
                f"Train on more days or files, and check {format_option('label')} and {format_option('positive')}."
            )


def _score_out_of_sample(recipe_result: RecipeResult, inputs: Floats32, labels: Labels) -> tuple[Floats, Floats32]:
    """Return each row's out-of-sample probability, or NaN if it has none, and its reconstruction error."""
    classifier = Classifier(OnnxSession(recipe_result.encoder), recipe_result.forests, recipe_result.ensemble)
    probability = np.full(len(inputs), np.nan)
    probability[labels != UNKNOWN] = recipe_result.out_of_sample_probability
    # Every unlabelled row is out-of-sample. Score the same fraction of them as of the labelled rows, so that the scored
    # rows are an unbiased sample of the dataset.
    unlabelled_indices = np.flatnonzero(labels == UNKNOWN)
    unscored_fraction = np.isnan(recipe_result.out_of_sample_probability).mean()
    sampled_indices = unlabelled_indices[np.random.default_rng(0).random(len(unlabelled_indices)) >= unscored_fraction]
    if len(sampled_indices):
        probability[sampled_indices] = map_chunks(lambda rows: classifier.classify(inputs[rows])[0], sampled_indices)
    reconstruction_error = map_chunks(lambda chunk: classifier.encoder.run(chunk)[1][:, 0], inputs)
    return probability, reconstruction_error


def _build_training_summary(dataset: Dataset, options: TrainingOptions) -> TrainingSummary:
    times = dataset.times
    return TrainingSummary(
        sources=tuple(map(mask_card_numbers, dataset.sources)),
        row_count=int((dataset.labels != UNKNOWN).sum()),
        fraud_count=int((dataset.labels == FRAUD).sum()),
        first_time=None if times is None else float(times.min()),
        last_time=None if times is None else float(times.max()),
        options=asdict(options),
    )


def _export_forests_to_onnx(files: dict[str, bytes], ensemble: Ensemble) -> dict[str, bytes]:
    """Return an ONNX copy of each forest in `files`, for other runtimes. Fraudline scores from the node arrays."""
    onnx_filenames = {get_forest_filename(member.name): f"{member.name}.onnx" for member in ensemble.members}
    onnx_filenames[OPINION_FOREST_FILE] = "opinion-trees.onnx"
    return {
        onnx_filename: export_forest_to_onnx(Forest.from_bytes(files[filename]))
        for filename, onnx_filename in onnx_filenames.items()
        if filename in files
    }
