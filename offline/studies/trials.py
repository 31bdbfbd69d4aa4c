"""Running the trials of a study, and caching each outcome so that an interrupted study can resume."""

import hashlib
import json
import time
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.lib.npyio import NpzFile

from ..io.writers import open_atomic_output
from .outcome import MethodUnavailableError, TrialOutcome
from .splits import SplitProtocol, StudyDataset


class Trial(NamedTuple):
    """One run of one method on one split. The values, in this order, form the name of the outcome's file."""

    method: str
    protocol: SplitProtocol
    test_percent: int
    run_index: int  # starts at 0, and is also the random seed

    def __str__(self) -> str:
        return f"{self.method}, {self.protocol} split with {self.test_percent}% for test, run {self.run_index + 1}"


@dataclass
class StudyResults:
    """The outcomes of the completed trials, and the methods that could not run."""

    outcomes: dict[Trial, TrialOutcome] = field(default_factory=dict)
    skipped_methods: dict[str, str] = field(default_factory=dict)  # the cause, by method

    def get_outcomes(
        self, method: str, protocol: SplitProtocol, test_percent: int, run_count: int
    ) -> list[TrialOutcome]:
        """Return the outcomes of the first `run_count` runs of `method` for `protocol` and `test_percent`.

        Skipped runs are omitted.
        """
        trials = (Trial(method, protocol, test_percent, run_index) for run_index in range(run_count))
        return [self.outcomes[trial] for trial in trials if trial in self.outcomes]


class TrialRunner:
    """Runs trials, caches their outcomes under `output_directory`, and passes progress messages to `report_progress`.

    The name of the cache directory is a hash of the package version, `study_dataset` and `settings`, so different
    studies never share outcomes. `settings` must be JSON-serializable and cover every other input of a trial.
    """

    def __init__(
        self,
        output_directory: Path,
        study_dataset: StudyDataset,
        settings: object,
        report_progress: Callable[[str], None],
    ) -> None:
        dataset = study_dataset.dataset
        cache_key = (version("fraudline"), dataset.schema, study_dataset.max_training_rows_per_class, settings)
        digest = hashlib.sha256(msgspec.json.encode(cache_key))
        for array in (dataset.values, dataset.labels):
            digest.update(np.ascontiguousarray(array).data)
        self._cache_directory = output_directory / "runs" / digest.hexdigest()[:16]
        self._report_progress = report_progress

    def run_trials(self, trials: Sequence[Trial], run_trial: Callable[[Trial], TrialOutcome]) -> StudyResults:
        """Return the results of `trials`, calling `run_trial` for each trial that has no cached outcome.

        A trial that raises `MethodUnavailableError` is skipped and not cached, so the next call retries it.
        """
        self._cache_directory.mkdir(parents=True, exist_ok=True)
        results = StudyResults({trial: outcome for trial in trials if (outcome := self._read_outcome(trial))})
        pending_trials = [trial for trial in trials if trial not in results.outcomes]
        if results.outcomes:
            self._report_progress(f"Resuming: {len(results.outcomes)} of {len(trials)} trials are done.")
        for trial_number, trial in enumerate(pending_trials, len(results.outcomes) + 1):
            progress_prefix = f"[{trial_number}/{len(trials)}] {trial}"
            start_time = time.monotonic()
            try:
                results.outcomes[trial] = run_trial(trial)
            except MethodUnavailableError as error:
                results.skipped_methods[trial.method] = str(error)
                self._report_progress(f"{progress_prefix}: skipped")
                continue
            self._write_outcome(trial, results.outcomes[trial])
            self._report_progress(f"{progress_prefix}: {time.monotonic() - start_time:.0f} s")
        return results

    def _get_outcome_path(self, trial: Trial) -> Path:
        return self._cache_directory / f"{'_'.join(map(str, trial))}.npz"

    def _write_outcome(self, trial: Trial, outcome: TrialOutcome) -> None:
        # The array names are a stored format: renaming one would prevent existing studies from resuming.
        with open_atomic_output(self._get_outcome_path(trial)) as file:
            np.savez_compressed(
                file,
                scores=outcome.test_scores,
                fraud=outcome.test_is_fraud,
                validation_scores=outcome.validation_scores,
                validation_fraud=outcome.validation_is_fraud,
                choices=json.dumps(outcome.hyperparameters),
            )

    def _read_outcome(self, trial: Trial) -> TrialOutcome | None:
        """Return the cached outcome of `trial`, or None if its file is missing or corrupt."""
        try:
            with self._get_outcome_path(trial).open("rb") as file:
                arrays = dict(NpzFile(file))
        except FileNotFoundError, zipfile.BadZipFile, zlib.error:
            return None
        return TrialOutcome(
            test_scores=arrays["scores"],
            test_is_fraud=arrays["fraud"],
            validation_scores=arrays["validation_scores"],
            validation_is_fraud=arrays["validation_fraud"],
            hyperparameters=json.loads(arrays["choices"].item()),
        )
