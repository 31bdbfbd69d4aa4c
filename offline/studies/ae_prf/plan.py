"""The trials that reproduce the tables of the AE-PRF paper."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ...datasets.dataset import FRAUD
from ..outcome import TrialOutcome
from ..resampling import resample_randomly
from ..splits import Split, SplitProtocol, StudyDataset
from ..trials import Trial
from . import methods

VALIDATION_FRACTION = 0.2  # of the non-test rows, in both the 64/16/20 and the 40/10/50 partition
# The first percentage is the protocol's default. The paper's Table 1 is consistent with a fixed 25%, and its authors'
# code uses a fixed 20%.
TEST_PERCENTS: dict[SplitProtocol, tuple[int, ...]] = {"fixed": (25, 20, 50), "fresh": (20, 50)}

LEAKY_KNN_METHOD = "knn-leak"
METHODS: dict[str, Callable[[Split], TrialOutcome]] = {
    "ae-prf": methods.evaluate_ae_prf,
    "knn": methods.evaluate_knn,
    "knn-resampled": methods.evaluate_resampled_knn,
    LEAKY_KNN_METHOD: methods.evaluate_knn,
    "ae-error": methods.evaluate_autoencoder_error,
    "ae-clusters": methods.evaluate_autoencoder_clusters,
    "svm-adaboost": methods.evaluate_boosted_svm,
    "nn-nb-vote": methods.evaluate_majority_vote,
    "adasyn": partial(methods.evaluate_resampled_ae_prf, sampler_name="adasyn"),
    "smote-tomek": partial(methods.evaluate_resampled_ae_prf, sampler_name="smote-tomek"),
}


@dataclass(frozen=True)
class StudyPlan:
    """The split protocols and the numbers of runs of an AE-PRF study."""

    protocols: tuple[SplitProtocol, ...]
    run_count: int  # runs of AE-PRF, for the threshold sweep and Table 1
    comparison_run_count: int  # runs for the other tables, which reuse the splits of the first AE-PRF runs

    def list_trials(self) -> list[Trial]:
        """Return every trial of the plan, ordered by run."""
        trials = []
        for run_index in range(max(self.run_count, self.comparison_run_count)):
            for protocol in self.protocols:
                default_percent, *other_percents = TEST_PERCENTS[protocol]
                if run_index < self.comparison_run_count:
                    trials += [Trial(method, protocol, default_percent, run_index) for method in METHODS]
                    trials += [Trial("ae-prf", protocol, percent, run_index) for percent in other_percents]
                else:
                    trials.append(Trial("ae-prf", protocol, default_percent, run_index))
        return trials


def run_trial(study_dataset: StudyDataset, trial: Trial) -> TrialOutcome:
    """Split `study_dataset` as `trial` specifies, and evaluate the trial's method on that split."""
    if trial.method == LEAKY_KNN_METHOD:
        # This leak is deliberate, for Table 4: resampling first puts duplicates of a fraud on both sides of the split.
        dataset = study_dataset.dataset
        resampled_rows = resample_randomly(dataset.labels == FRAUD, trial.run_index)
        study_dataset = replace(study_dataset, dataset=dataset.select_rows(resampled_rows))
    split = study_dataset.create_split(trial.protocol, trial.run_index, trial.test_percent / 100, VALIDATION_FRACTION)
    return METHODS[trial.method](split)
