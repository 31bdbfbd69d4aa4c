"""Content fingerprints that identify a model's training rows even after their file is renamed or re-exported.

A row's fingerprint is its time, a short hash of its id and a few random projections of its fields. There are fewer
projections than fields, so the row cannot be reconstructed. Rounding the fields changes a projection by a bounded
amount, and that bound is the matching tolerance. History fields are omitted, because they depend on the other rows.
"""

import io
import math
import zlib
from collections.abc import Mapping

import numpy as np

from ...detector.arrays import Floats, Integers, Mask
from ...detector.drift.detection import get_series_columns
from ...detector.jit import compile_kernel
from ..datasets.dataset import Dataset

FINGERPRINTS_FILE = "seen.npz"
# The array names in FINGERPRINTS_FILE, which are part of the stored model format.
_CENTER_KEY = "center"
_SCALE_KEY = "spread"
_WEIGHTS_KEY = "weights"
_RESOLUTIONS_KEY = "steps"
_TIMES_KEY = "times"
_PROJECTIONS_KEY = "sums"
_ID_HASHES_KEY = "tags"

MAX_PROJECTIONS = 4
# The standardized value that replaces a missing value.
MISSING_VALUE_Z_SCORE = 7.3
# The maximum relative error of a number formatted with `%g`. It also covers conversion to float32.
SIX_DIGIT_RELATIVE_ERROR = 5.2e-6
FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
NUMBER_RESOLUTIONS = tuple(10.0**-decimals for decimals in range(10))
# One minute is included because spreadsheets truncate the seconds of a timestamp.
TIME_RESOLUTIONS_SECONDS = (60.0, 1.0, 1e-3)
# With fewer matches than this, equal rows with different ids are distinct transactions rather than a renumbered file.
MIN_RENUMBERED_MATCHES = 20
MIN_NEGATIVE_LOG_P_VALUE = math.log(100)
# If no field has a resolution finer than 0.01, rows can be equal by chance even if no two training rows were, so the
# estimate of the chance match rate assumes additional duplicates.
MIN_COARSE_RESOLUTION = 0.009
COARSE_DUPLICATE_ALLOWANCE = 10


def build_training_fingerprints(dataset: Dataset) -> dict[str, bytes]:
    """Return the files to add to a model that was trained or tuned on `dataset`. Row order does not affect them."""
    dataset = dataset.select_input_fields()
    field_values = dataset.values[:, get_series_columns(dataset.schema)]
    field_count = field_values.shape[1]
    center, scale = np.array([_compute_center_and_scale(column) for column in field_values.T]).reshape(-1, 2).T
    projection_count = np.clip(field_count - 1, 1, MAX_PROJECTIONS)
    weights = np.random.default_rng(0).normal(size=(field_count, projection_count))
    projections = _standardize_fields(field_values, center, scale) @ weights
    times, id_hashes = _get_times(dataset), _hash_ids(dataset)
    order = np.lexsort((id_hashes, projections[:, 0], times))
    arrays = {
        _CENTER_KEY: center,
        _SCALE_KEY: scale,
        _WEIGHTS_KEY: weights,
        _RESOLUTIONS_KEY: _infer_resolutions(dataset),
        _TIMES_KEY: times[order],
        _PROJECTIONS_KEY: projections[order].astype(np.float32),
        _ID_HASHES_KEY: id_hashes[order].astype(np.uint16),
    }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return {FINGERPRINTS_FILE: buffer.getvalue()}


def find_training_rows(model_files: Mapping[str, bytes], dataset: Dataset) -> Mask:
    """Return a mask of the rows of `dataset` on which the model with `model_files` was trained or tuned.

    `dataset` must have the model's schema. Each training row matches at most one row. If distinct transactions often
    have equal fields, matches count only if there are significantly more of them than expected by chance.
    """
    is_training_row = np.zeros(len(dataset), np.bool_)
    if FINGERPRINTS_FILE not in model_files or not len(dataset):
        return is_training_row
    dataset = dataset.select_input_fields()
    archive = np.load(io.BytesIO(model_files[FINGERPRINTS_FILE]), allow_pickle=False)
    training_times, training_resolutions = archive[_TIMES_KEY], archive[_RESOLUTIONS_KEY]
    times = _get_times(dataset)
    rounding_errors = _compute_rounding_errors(dataset, training_resolutions)
    time_tolerance = _compute_time_tolerance(dataset, rounding_errors)
    # Only a row whose time is within the tolerance of a training row's time can match.
    window_starts = np.searchsorted(training_times, times - time_tolerance)
    window_ends = np.searchsorted(training_times, times + time_tolerance, "right")
    candidate_indices = np.flatnonzero(window_starts < window_ends)
    candidate_count = len(candidate_indices)
    if not candidate_count:
        return is_training_row

    column_indices = get_series_columns(dataset.schema)
    field_values = dataset.values[candidate_indices][:, column_indices]
    scale, weights = archive[_SCALE_KEY], archive[_WEIGHTS_KEY]
    z_scores = _standardize_fields(field_values, archive[_CENTER_KEY], scale)
    value_errors = np.nan_to_num(rounding_errors[column_indices] + SIX_DIGIT_RELATIVE_ERROR * np.abs(field_values))
    z_score_errors = value_errors / scale + FLOAT32_EPSILON * np.abs(z_scores)

    # The columns of these three matrices are the id hash, the time and the projections.
    references = np.column_stack([archive[_ID_HASHES_KEY], training_times, archive[_PROJECTIONS_KEY]])
    id_hashes = _hash_ids(dataset)[candidate_indices]
    queries: Floats = np.column_stack([id_hashes, times[candidate_indices], z_scores @ weights])
    tolerances = np.column_stack(
        [np.zeros(candidate_count), np.full(candidate_count, time_tolerance), z_score_errors @ np.abs(weights)]
    )

    is_coarse = (training_resolutions[column_indices] >= MIN_COARSE_RESOLUTION).all()
    duplicate_allowance = COARSE_DUPLICATE_ALLOWANCE if is_coarse else 0
    is_match = _match_fingerprints(references[:, 1:], queries[:, 1:], tolerances[:, 1:], duplicate_allowance)
    has_training_ids = references[:, 0].any()
    if has_training_ids and dataset.schema.id is not None:
        is_id_match = _match_fingerprints(references, queries, tolerances)
        is_renumbered = is_match.sum() >= max(MIN_RENUMBERED_MATCHES, 2 * int(is_id_match.sum()))
        if not is_renumbered:
            is_match = is_id_match
    is_training_row[candidate_indices] = is_match
    return is_training_row


def _compute_center_and_scale(column: Floats) -> tuple[float, float]:
    # Sorting makes the floating-point sums independent of the row order.
    values = np.sort(column[~np.isnan(column)])
    if not len(values):
        return 0.0, 1.0
    center = float(values.mean())
    # The lower bound keeps the float32 error of a large, nearly constant field from dominating the other fields.
    return center, max(float(values.std()), abs(center) / 100) or 1.0


def _standardize_fields(field_values: Floats, center: Floats, scale: Floats) -> Floats:
    return np.nan_to_num((field_values - center) / scale, nan=MISSING_VALUE_Z_SCORE, copy=False)


def _get_times(dataset: Dataset) -> Floats:
    return np.zeros(len(dataset)) if dataset.times is None else np.nan_to_num(dataset.times)


def _hash_ids(dataset: Dataset) -> Integers:
    """Return a 16-bit hash of each id, or zeros if `dataset` has no id column.

    16 bits are enough to distinguish rows with equal fields, and too few to disclose the id.
    """
    if dataset.schema.id is None:
        return np.zeros(len(dataset), np.int64)
    return np.array([zlib.crc32(row_id.lstrip("0").encode()) & 0xFFFF for row_id in dataset.ids], np.int64)


def _infer_resolutions(dataset: Dataset) -> Floats:
    """Return, for each field, the coarsest resolution of which all its values are multiples, or 0 if there is none."""
    resolutions = np.zeros(len(dataset.schema.fields))
    for column_index, field in enumerate(dataset.schema.fields):
        column = dataset.values[:, column_index]
        values = column[~np.isnan(column)]
        is_time = field.kind in ("time", "timestamp")
        tolerances = np.abs(values) * (1e-15 if is_time else FLOAT32_EPSILON)
        for resolution in TIME_RESOLUTIONS_SECONDS if is_time else NUMBER_RESOLUTIONS:
            # Testing a short prefix first rejects most resolutions cheaply.
            if all(_has_resolution(values[rows], resolution, tolerances[rows]) for rows in (slice(64), slice(None))):
                resolutions[column_index] = resolution
                break
    return resolutions


def _has_resolution(values: Floats, resolution: float, tolerances: Floats) -> bool:
    return bool((np.abs(values - np.rint(values / resolution) * resolution) <= tolerances).all())


def _compute_rounding_errors(dataset: Dataset, training_resolutions: Floats) -> Floats:
    """Return, for each field, the maximum difference that rounding causes between `dataset` and the training rows."""
    resolutions = _infer_resolutions(dataset)
    errors = np.where(resolutions == training_resolutions, 0, np.maximum(resolutions, training_resolutions))
    # Numbers are rounded to the nearest multiple of the resolution, whereas times may be truncated.
    errors[dataset.schema.get_columns("number", "amount")] /= 2
    return errors


def _compute_time_tolerance(dataset: Dataset, rounding_errors: Floats) -> float:
    if dataset.schema.time_column is None:
        return 0.0
    times = _get_times(dataset)
    float32_times = times.astype(np.float32)
    float32_error = np.spacing(np.abs(float32_times).max()) / 2 if (float32_times == times).all() else 0
    return max(0.9999 * float(rounding_errors[dataset.schema.time_column]), float(float32_error), 1e-5)


def _match_fingerprints(references: Floats, queries: Floats, tolerances: Floats, duplicate_allowance: int = 0) -> Mask:
    """Return a mask of the `queries` that match a row of `references`, one to one, within `tolerances`.

    The mask is all false if chance explains the number of matches. `duplicate_allowance` is added to the number of
    duplicate references from which the chance match rate is estimated.
    """
    references = references[np.lexsort(references.T[::-1])]
    run_starts = np.flatnonzero(np.append(True, (references[1:] != references[:-1]).any(axis=1)))
    distinct_references, reference_counts = references[run_starts], np.diff(run_starts, append=len(references))
    queries, tolerances = np.ascontiguousarray(queries), np.ascontiguousarray(tolerances)
    is_match = _match_nearest(distinct_references, reference_counts.copy(), queries, tolerances, False)
    # No significance test is needed if the queries begin with exactly the training rows.
    prefix_length = np.isin(references[:, 0], queries[:, 0]).sum()
    if not is_match.any() or 0 < prefix_length == is_match[:prefix_length].sum():
        return is_match

    # A new row matches by chance about as often as one reference matches another.
    median_tolerances = np.tile(np.median(tolerances, axis=0), (len(distinct_references), 1))
    has_neighbor = _match_nearest(distinct_references, reference_counts, distinct_references, median_tolerances, True)
    duplicate_count = reference_counts[(reference_counts > 1) | has_neighbor].sum()
    chance_rate = (duplicate_count + 3 * math.sqrt(duplicate_count) + duplicate_allowance) / len(references)
    is_significant = _is_match_count_significant(int(is_match.sum()), len(queries), chance_rate)
    return is_match if is_significant else np.zeros_like(is_match)


def _is_match_count_significant(match_count: int, row_count: int, chance_rate: float) -> bool:
    """Test `match_count` in `row_count` trials against `chance_rate`, using the Chernoff bound on the binomial tail."""
    match_rate = match_count / row_count
    if match_rate <= chance_rate or chance_rate == 0:
        return match_rate > chance_rate
    negative_log_p_value = match_count * math.log(match_rate / chance_rate)
    if match_count < row_count:
        negative_log_p_value += (row_count - match_count) * math.log((1 - match_rate) / (1 - chance_rate))
    return negative_log_p_value > MIN_NEGATIVE_LOG_P_VALUE


@compile_kernel
def _match_nearest(
    references: Floats, remaining_counts: Integers, queries: Floats, tolerances: Floats, is_self_join: bool
) -> Mask:
    """Match each of `queries` to the nearest of the sorted, distinct `references` within its `tolerances`.

    A match decrements the reference's entry in `remaining_counts`, and a reference whose entry is 0 is skipped. With
    `is_self_join`, the queries are the references: a row cannot match itself, and no count is decremented.
    """
    is_match = np.zeros(len(queries), np.bool_)
    primary_keys, secondary_keys = references[:, 0].copy(), references[:, 1].copy()
    for row in range(len(queries)):
        nearest_index, min_distance = -1, np.inf
        run_start = np.searchsorted(primary_keys, queries[row, 0] - tolerances[row, 0])
        while run_start < len(references) and primary_keys[run_start] <= queries[row, 0] + tolerances[row, 0]:
            run_end = np.searchsorted(primary_keys, primary_keys[run_start], side="right")
            index = run_start + np.searchsorted(secondary_keys[run_start:run_end], queries[row, 1] - tolerances[row, 1])
            while index < run_end and secondary_keys[index] <= queries[row, 1] + tolerances[row, 1]:
                distance = 0.0
                for column in range(1, references.shape[1]):
                    difference = abs(references[index, column] - queries[row, column])
                    distance += difference if difference <= tolerances[row, column] else np.inf
                if distance < min_distance and remaining_counts[index] and not (is_self_join and index == row):
                    nearest_index, min_distance = index, distance
                index += 1
            run_start = run_end
        if nearest_index >= 0:
            is_match[row] = True
            if not is_self_join:
                remaining_counts[nearest_index] -= 1
    return is_match
