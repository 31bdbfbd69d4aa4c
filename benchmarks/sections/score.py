"""`fraudline score` compared with a pandas and scikit-learn script, each as a whole command from CSV to CSV.

The script uses the model's forests, converted to scikit-learn estimators and pickled beforehand.
"""

import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import polars as pl

from fraudline.detector.model.model import Model
from fraudline.detector.model.storage import load_model

from ..harness.context import BenchmarkContext
from ..harness.environments import ensure_peer_environment
from ..harness.processes import time_command, time_fraudline
from ..harness.report import Table, format_max_target, format_median, format_number
from ..harness.trials import run_interleaved
from ..harness.verification import verify_flagged_ids
from ..peers.conversions import convert_to_sklearn, get_forests_by_name
from ..peers.scoring import ISOLATION_FOREST

COMMAND, BASELINE = "`fraudline score`", "pandas and scikit-learn"
MAX_SECONDS = 2


def measure_scoring(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Score the table `repeat_count` times with each program, and verify that their alerts match."""
    model_directory, csv_path, row_count = context.model_directory, context.inputs.csv_path, len(context.inputs.frame)
    pickle_path, output_path, baseline_path = (
        context.temporary_directory / name for name in ("forests.pickle", "fraudline.csv", "baseline.csv")
    )
    model = load_model(model_directory)
    _pickle_forests(model, pickle_path)
    script = [ensure_peer_environment("pandas"), "-m", "benchmarks.peers.pandas_score"]
    trials = {
        COMMAND: partial(time_fraudline, "score", csv_path, "--model", model_directory, "--out", output_path),
        BASELINE: partial(time_command, [*script, csv_path, model_directory, pickle_path, baseline_path]),
    }
    trials[COMMAND]()  # Warm up numba's cache.
    results = run_interleaved(repeat_count, trials)

    scores, alert_ids = pl.read_csv(output_path), set(pl.read_csv(baseline_path).filter(alert=1)["id"])
    verify_flagged_ids("script's alerts", scores["id"], scores["probability"].to_numpy() - model.threshold, alert_ids)
    seconds = {name: median(usage.seconds for usage in usages) for name, usages in results.items()}
    target_cells = {
        COMMAND: ["", format_max_target(seconds[COMMAND], MAX_SECONDS, " s")],
        BASELINE: [f"{format_number(seconds[BASELINE] / seconds[COMMAND])}×", ""],
    }
    yield Table(
        f"Scoring {row_count:,} rows, as a whole command. Both raised the same {len(alert_ids):,} alerts.",
        ["", "Seconds", "Rows per CPU-second", "Peak MB", "Fraudline's speed over this", "Target"],
        [
            [
                name,
                format_median(usage.seconds for usage in usages),
                format_number(row_count / median(usage.cpu_seconds for usage in usages)),
                format_number(max(usage.peak_megabytes for usage in usages)),
                *target_cells[name],
            ]
            for name, usages in results.items()
        ],
    )


def _pickle_forests(model: Model, path: Path) -> None:
    feature_count = model.classifier.encoder.run(model.scaler.typical_inputs[None])[0].shape[1]
    regressors = {
        name: convert_to_sklearn(forest, model.scaler.input_count if name == ISOLATION_FOREST else feature_count)
        for name, forest in get_forests_by_name(model).items()
    }
    path.write_bytes(pickle.dumps(regressors))
