"""Inference time of all the model's forests, including the isolation forest, called from Python on day 2's features.

Consecutive calls get different rows, so that the branch predictor cannot memorize them. Fraudline uses one thread. The
peers run on one thread and on all cores, and the targets apply to whichever is faster.
"""

import itertools
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median

import numpy as np
import tl2cgen

from fraudline.cli.output import print_stderr
from fraudline.detector.arrays import Floats32
from fraudline.detector.model.forest import Forest
from fraudline.detector.model.storage import load_model

from ..harness.context import BenchmarkContext
from ..harness.environments import TOOLS_DIRECTORY
from ..harness.errors import BenchmarkError
from ..harness.report import Table, format_median, format_min_target, format_number
from ..harness.trials import run_interleaved
from ..peers.conversions import compile_forest, get_forests_by_name
from ..peers.scoring import ISOLATION_FOREST, THREAD_SETTINGS, Matrix, load_onnx_forest

FRAUDLINE_RUNTIME = "Fraudline", "one thread"
BATCH_SIZES = (1000, 10, 1)
MIN_SPEEDUPS = {("onnxruntime", 1000): 5, ("Treelite", 1000): 2}  # by library and batch size; the default is 1
ROW_COUNT = 50_000
TRIAL_SECONDS = 0.3
CALLS_PER_CLOCK_READ = 10
SUM_TOLERANCE = 1e-4  # covers float32 rounding over hundreds of leaves; a wrong branch changes a sum by far more

# Takes the ensemble's features and the isolation forest's inputs, and returns each forest's leaf sums.
type Runtime = Callable[[Floats32, Floats32], Sequence[Matrix]]
type Runtimes = dict[tuple[str, str], Runtime]  # by library and thread setting
type Batches = list[tuple[Floats32, Floats32]]


def measure_forests(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Time each runtime `repeat_count` times at each batch size."""
    model = load_model(context.model_directory)
    forests = get_forests_by_name(model)
    events = context.inputs.generate_events(3 * context.scale_count(ROW_COUNT))[::3]
    inputs = model.scaler.build_inputs(events.select(model.schema.names).to_numpy())
    features = np.ascontiguousarray(model.classifier.encoder.run(inputs)[0])
    runtimes = {FRAUDLINE_RUNTIME: _combine_predictors([forest.sum_leaves for forest in forests.values()])}
    for thread_setting in THREAD_SETTINGS:
        predictors = [load_onnx_forest(context.model_directory, thread_setting, name) for name in forests]
        runtimes["onnxruntime", thread_setting] = _combine_predictors(predictors)
    for thread_setting, thread_count in (("one thread", 1), ("all cores", os.process_cpu_count() or 1)):
        runtimes["Treelite", thread_setting] = _load_treelite(model.id, forests, features, inputs, thread_count)
    _verify_runtimes(runtimes, features, inputs)

    rows: list[list[str]] = []
    for batch_size in BATCH_SIZES:
        starts = range(0, len(inputs) - batch_size + 1, batch_size)
        batches = [(features[start : start + batch_size], inputs[start : start + batch_size]) for start in starts]
        trials = {key: partial(_time_runtime, runtime, batches) for key, runtime in runtimes.items()}
        rows += _format_rows(batch_size, run_interleaved(repeat_count, trials))
    forest_sizes = "; ".join(
        f"{name}, {len(forest.roots)} trees of {len(forest.nodes):,} nodes" for name, forest in forests.items()
    )
    yield Table(
        f"The forests, with the same sums in every runtime: {forest_sizes}.",
        ["Batch", "Runtime", "µs a row", "Rows per CPU-second", "Fraudline's speed over this", "Target"],
        rows,
    )


def _format_rows(batch_size: int, results: dict[tuple[str, str], list[tuple[float, float]]]) -> Iterator[list[str]]:
    medians = {key: median(wall_seconds for wall_seconds, _ in timings) for key, timings in results.items()}
    for key, timings in results.items():
        library, thread_setting = key
        is_fastest = medians[key] == min(seconds for (name, _), seconds in medians.items() if name == library)
        speedup, target = medians[key] / medians[FRAUDLINE_RUNTIME], MIN_SPEEDUPS.get((library, batch_size), 1)
        target_cells = [f"{format_number(speedup)}×", format_min_target(speedup, target, "×") if is_fastest else ""]
        yield [
            f"{batch_size:,}",
            f"{library}, {thread_setting}",
            format_median(wall_seconds * 1e6 for wall_seconds, _ in timings),
            format_number(1 / median(cpu_seconds for _, cpu_seconds in timings)),
            *(["", ""] if key == FRAUDLINE_RUNTIME else target_cells),
        ]


def _combine_predictors(predictors: Sequence[Callable[[Floats32], Matrix]]) -> Runtime:
    *members, isolation_forest = predictors
    return lambda features, inputs: [*[member(features) for member in members], isolation_forest(inputs)]


def _load_treelite(
    model_id: str, forests: dict[str, Forest], features: Floats32, inputs: Floats32, thread_count: int
) -> Runtime:
    predictors = []
    for name, forest in forests.items():
        library_path = TOOLS_DIRECTORY / "compiled-trees" / f"{model_id}-{name}.so"
        if not library_path.exists():
            print_stderr(f"Compiling {name} with tl2cgen")
            library_path.parent.mkdir(parents=True, exist_ok=True)
            compile_forest(forest, inputs if name == ISOLATION_FOREST else features, library_path)
        predictors.append(tl2cgen.Predictor(library_path, nthread=thread_count).predict)
    runtime = _combine_predictors(predictors)
    return lambda features, inputs: runtime(tl2cgen.DMatrix(features), tl2cgen.DMatrix(inputs))


def _verify_runtimes(runtimes: Runtimes, features: Floats32, inputs: Floats32) -> None:
    expected_sums = runtimes[FRAUDLINE_RUNTIME](features, inputs)
    for key, runtime in runtimes.items():
        for expected, actual in zip(expected_sums, runtime(features, inputs), strict=True):
            if (max_error := np.abs(actual.ravel() - expected).max()) > SUM_TOLERANCE:
                raise BenchmarkError(f"{', '.join(key)}: a forest's sum differs from Fraudline's by {max_error:g}.")


def _time_runtime(runtime: Runtime, batches: Batches) -> tuple[float, float]:
    """Return the wall-clock seconds and the CPU seconds per row."""
    time.sleep(0.05)  # Let the previous runtime's threads stop spinning.
    batch_cycle, call_count = itertools.cycle(batches), 0
    started_at, cpu_before = time.perf_counter(), time.process_time()
    while (elapsed_seconds := time.perf_counter() - started_at) < TRIAL_SECONDS:
        for features, inputs in itertools.islice(batch_cycle, CALLS_PER_CLOCK_READ):
            runtime(features, inputs)
        call_count += CALLS_PER_CLOCK_READ
    row_count = call_count * len(batches[0][0])
    return elapsed_seconds / row_count, (time.process_time() - cpu_before) / row_count
