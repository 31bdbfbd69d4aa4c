"""Tests of the caching and resumption of trials."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from fraudline.detector.schema import Field, Schema
from fraudline.offline.studies import trials
from fraudline.offline.studies.outcome import MethodUnavailableError, TrialOutcome
from fraudline.offline.studies.splits import StudyDataset
from fraudline.offline.studies.trials import StudyResults, Trial, TrialRunner

TRIALS = [Trial("method", "fresh", 20, run_index) for run_index in range(4)]


class StudyExecution(NamedTuple):
    results: StudyResults
    executed_runs: list[int]  # the indices of the runs that were computed instead of read from the cache
    progress_messages: list[str]


def run_study(output_directory, study_dataset, settings="settings", third_run_error=None):
    """Run `TRIALS` with a stub method, which raises `third_run_error` in the third run if it is set."""
    executed_runs, progress_messages = [], []

    def run_trial(trial):
        if third_run_error and trial.run_index == 2:
            raise third_run_error
        executed_runs.append(trial.run_index)
        return TrialOutcome(np.array([0.1, trial.run_index / 7]), np.array([False, True]), hyperparameters={"nu": 0.05})

    runner = TrialRunner(output_directory, study_dataset, settings, progress_messages.append)
    return StudyExecution(runner.run_trials(TRIALS, run_trial), executed_runs, progress_messages)


def test_interrupted_study_resumes_at_first_incomplete_trial(tmp_path, study_dataset):
    with pytest.raises(KeyboardInterrupt):
        run_study(tmp_path, study_dataset, third_run_error=KeyboardInterrupt())
    results, executed_runs, progress_messages = run_study(tmp_path, study_dataset)
    assert executed_runs == [2, 3]
    assert progress_messages[0] == "Resuming: 2 of 4 trials are done."
    assert progress_messages[1].startswith("[3/4] method, fresh split with 20% for test, run 3")
    outcomes = results.get_outcomes("method", "fresh", 20, 4)
    assert [outcome.test_scores[1] for outcome in outcomes] == [run_index / 7 for run_index in range(4)]
    assert outcomes[0].hyperparameters == {"nu": 0.05}


def test_outcome_saved_by_version_0_1_0_is_resumed(tmp_path, study_dataset, monkeypatch):
    """The directory hash, the file name and the array names below are those that version 0.1.0 writes."""
    monkeypatch.setattr(trials, "version", lambda _: "0.1.0")
    fields = (Field("amount", "amount"), Field("card", "category", optional=True, categories=("debit",)))
    dataset = replace(
        study_dataset.dataset.select_rows(np.arange(2)),
        schema=Schema(fields, label="fraud"),
        values=np.array([[1.5, 0], [2.5, -1]]),
        labels=np.array([0, 1], np.int8),
    )
    cache_directory = tmp_path / "runs" / "22434c0410ffbb66"
    cache_directory.mkdir(parents=True)
    np.savez_compressed(
        cache_directory / "method_fresh_20_0.npz",
        scores=[0.1, 0.9],
        fraud=[False, True],
        validation_scores=[0.8, 0.2],
        validation_fraud=[True, False],
        choices='{"nu": 0.2}',
    )
    results, executed_runs, _ = run_study(tmp_path, StudyDataset(dataset), settings=("one-class", 2))
    assert executed_runs == [1, 2, 3]
    outcome = results.outcomes[TRIALS[0]]
    assert (outcome.test_scores.tolist(), outcome.test_is_fraud.tolist()) == ([0.1, 0.9], [False, True])
    assert (outcome.validation_scores.tolist(), outcome.validation_is_fraud.tolist()) == ([0.8, 0.2], [True, False])
    assert outcome.hyperparameters == {"nu": 0.2}


def test_skipped_trial_is_retried(tmp_path, study_dataset):
    execution = run_study(tmp_path, study_dataset, third_run_error=MethodUnavailableError("cause"))
    assert execution.results.skipped_methods == {"method": "cause"}
    assert run_study(tmp_path, study_dataset).executed_runs == [2]


def test_corrupt_outcome_is_recomputed(tmp_path, study_dataset):
    run_study(tmp_path, study_dataset)
    first_path, second_path, *_ = sorted(tmp_path.rglob("*.npz"))
    first_path.write_bytes(b"")
    second_path.write_bytes(second_path.read_bytes()[:-40])
    assert run_study(tmp_path, study_dataset).executed_runs == [0, 1]


def test_outcomes_are_not_reused_for_different_rows_or_settings(tmp_path, study_dataset):
    dataset = study_dataset.dataset
    modified_values, modified_labels = dataset.values.copy(), dataset.labels.copy()
    modified_values[-1, -1] += 1e-9
    modified_labels[-1] ^= 1
    run_study(tmp_path, study_dataset)
    for dataset_variant, settings in [
        (replace(study_dataset, dataset=replace(dataset, values=modified_values)), "settings"),
        (replace(study_dataset, dataset=replace(dataset, labels=modified_labels)), "settings"),
        (replace(study_dataset, max_training_rows_per_class=100), "settings"),
        (study_dataset, "other settings"),
    ]:
        assert run_study(tmp_path, dataset_variant, settings).executed_runs == [0, 1, 2, 3]
    assert run_study(tmp_path, study_dataset).executed_runs == []
