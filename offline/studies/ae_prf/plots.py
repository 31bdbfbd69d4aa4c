"""The paper's Figures 4 to 6: metrics at thresholds from 0 to 1 in steps of 0.01, averaged over the runs."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....detector.arrays import Floats
from ...evaluation.objectives import RECALL_OBJECTIVE_MIN_MCC
from ...evaluation.threshold_selection import ThresholdSweep
from ..outcome import MetricValues, TrialOutcome
from . import published

# The values of each metric at THRESHOLDS, by metric name.
type MetricCurves = dict[str, Floats]

THRESHOLDS = np.arange(101) / 100
METRIC_LABELS = {"accuracy": "ACC", "recall": "TPR", "tnr": "TNR", "mcc": "MCC", "g_mean": "g-mean"}
PAPER_POINTS = published.METRICS_BY_THRESHOLD["ae-prf"]


def compute_mean_sweep(outcomes: Sequence[TrialOutcome]) -> MetricCurves:
    """Average the test metrics of `outcomes` at each of `THRESHOLDS`. An undefined metric counts as 0."""
    sweeps = [ThresholdSweep(outcome.test_scores, outcome.test_is_fraud) for outcome in outcomes]
    run_curves = [sweep.compute_metrics(sweep.find_cutoff_index(THRESHOLDS)) for sweep in sweeps]
    return {name: np.nan_to_num([curves[name] for curves in run_curves]).mean(axis=0) for name in METRIC_LABELS}


def render_sweep_files(curves_by_protocol: Mapping[str, MetricCurves], title: str) -> dict[str, bytes]:
    """Render `curves_by_protocol` as a CSV file and as two plots with `title`. Return the contents by file name."""
    frames = [
        pl.DataFrame({"protocol": protocol, "threshold": THRESHOLDS, **curves})
        for protocol, curves in curves_by_protocol.items()
    ]
    return {
        "sweep.csv": pl.concat(frames).write_csv(float_precision=6).encode(),
        "sweep.png": _render_png(_plot_sweep(curves_by_protocol), title),
        "roc.png": _render_png(_plot_roc(curves_by_protocol), title),
    }


def _plot_sweep(curves_by_protocol: Mapping[str, MetricCurves]) -> Figure:
    figure = Figure((5.5 * len(curves_by_protocol), 4.4), layout="constrained")
    subplots = figure.subplots(1, len(curves_by_protocol), squeeze=False)[0]
    for axes, (protocol, curves) in zip(subplots, curves_by_protocol.items(), strict=True):
        for name, label in METRIC_LABELS.items():
            (line,) = axes.plot(THRESHOLDS, curves[name], "--" if name == "tnr" else "-", label=label)
            if name in ("recall", "mcc"):
                published_values = [metrics[name] for metrics in PAPER_POINTS.values()]
                axes.plot(list(PAPER_POINTS), published_values, "o", color=line.get_color(), label=f"{label}, paper")
        axes.axhline(RECALL_OBJECTIVE_MIN_MCC, color="grey", linewidth=0.8, linestyle=":")
        axes.set(title=f"{protocol} split", xlabel="θ", ylabel="mean over runs, on test rows", ylim=(0, 1.02))
        axes.legend(loc="lower center", ncols=2)
    return figure


def _plot_roc(curves_by_protocol: Mapping[str, MetricCurves]) -> Figure:
    figure = Figure((11, 4.4), layout="constrained")
    full_axes, zoomed_axes = figure.subplots(1, 2)
    for axes in (full_axes, zoomed_axes):
        for protocol, curves in curves_by_protocol.items():
            # A row with no votes does not alert even at threshold 0, so the end point (1, 1) is added explicitly.
            axes.plot([1, *(1 - curves["tnr"])], [1, *curves["recall"]], ".-", label=f"{protocol} split")
        for threshold, published_metrics in PAPER_POINTS.items():
            _plot_roc_point(axes, published_metrics, f"paper, θ = {threshold}")
        axes.set(xlabel="FPR", ylabel="TPR")
    full_axes.plot([0, 1], [0, 1], ":", color="grey", label="chance")
    full_axes.set_title("ROC curve")
    full_axes.legend(loc="lower right")
    # Indices 1 and 50 are the thresholds 0.01 and 0.5.
    max_fpr = max(0.004, *(1 - curves["tnr"][1] for curves in curves_by_protocol.values()))
    min_tpr = min(0.8, *(curves["recall"][50] for curves in curves_by_protocol.values()))
    zoomed_axes.set(
        title="Its corner, from θ = 0.01 to 0.5", xlim=(-max_fpr / 50, max_fpr * 1.1), ylim=(min_tpr - 0.02, 1)
    )
    return figure


def _plot_roc_point(axes: Axes, metrics: MetricValues, label: str) -> None:
    tnr, recall = np.array([metrics["tnr"], metrics["recall"]])
    axes.plot(1 - tnr, recall, "*", markersize=11, label=label)


def _render_png(figure: Figure, title: str) -> bytes:
    figure.suptitle(title, parse_math=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()
