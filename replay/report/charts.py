"""Builds the report's charts as SVG paths for the template, because a plotting library takes too long to import."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ...detector.arrays import Floats, Integers
from ...offline.evaluation.metrics import compute_ratio
from ...offline.evaluation.threshold_selection import ThresholdSweep
from ..backtest.results import DriftSummary
from ..backtest.scored_dataset import ScoredDataset

CANVAS_WIDTH, CANVAS_HEIGHT = 460, 300
PLOT_LEFT, PLOT_RIGHT, PLOT_TOP, PLOT_BOTTOM = 62, 440, 12, 252
DRIFT_PLOT_LEFT = 160  # leaves room for the field names
CALIBRATION_BIN_EDGES = (0.001, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9)
MAX_DRIFT_BARS = 10
MAX_LABEL_LENGTH = 22
Z_SCORE_95 = 1.96


@dataclass(frozen=True)
class Axis:
    """A mapping from data values to canvas coordinates. A linear axis must have a `min_value` of 0."""

    title: str
    start_pixel: float
    end_pixel: float
    min_value: float
    max_value: float
    tick_labels: dict[float, str]
    is_logarithmic: bool = False

    def to_pixels(self, values: ArrayLike) -> Floats:
        """Convert `values` to canvas coordinates, clipping them to the range of the axis."""
        clipped_values = np.clip(np.asarray(values, np.float64), self.min_value, self.max_value)
        if self.is_logarithmic:
            fractions = np.log(clipped_values / self.min_value) / math.log(self.max_value / self.min_value)
        else:
            fractions = clipped_values / self.max_value
        pixels: Floats = (self.start_pixel + fractions * (self.end_pixel - self.start_pixel)).round(1)
        return pixels


@dataclass(frozen=True)
class Shape:
    """An SVG `path` element."""

    css_class: str
    path_data: str
    tooltip: str = ""


@dataclass(frozen=True)
class Chart:
    """The axes and shapes of one chart. `key` is part of its element id."""

    key: str
    title: str
    caption: str
    x_axis: Axis
    y_axis: Axis
    shapes: list[Shape]
    legend: dict[str, str] = field(default_factory=dict)  # labels by CSS class
    marker_metrics: tuple[str, str] | None = None  # the x and y metrics of the marker that tracks the threshold slider


def build_pr_and_roc_charts(sweep: ThresholdSweep, baseline_sweep: ThresholdSweep | None) -> list[Chart]:
    """Plot the precision-recall and ROC curves of `sweep` and `baseline_sweep`, or nothing if a class has no rows."""
    if not (sweep.tp[-1] and sweep.fp[-1]):
        return []
    recall_axis = _build_percent_axis("Recall", PLOT_LEFT, PLOT_RIGHT)
    precision_axis = _build_percent_axis("Precision", PLOT_BOTTOM, PLOT_TOP)
    fpr_axis = _build_fpr_axis(legitimate_count=int(sweep.fp[-1]))
    tpr_axis = _build_percent_axis("Recall", PLOT_BOTTOM, PLOT_TOP)

    chance_rates = np.geomspace(fpr_axis.min_value, 1, 60)
    pr_shapes = []
    roc_shapes = [_build_polyline("reference-line", fpr_axis.to_pixels(chance_rates), tpr_axis.to_pixels(chance_rates))]
    for css_class, model_sweep in (("baseline", baseline_sweep), ("model", sweep)):
        if model_sweep is not None:
            metrics = model_sweep.compute_metrics()
            recall, precision, fpr = metrics["recall"], metrics["precision"], 1 - metrics["tnr"]
            pr_shapes.append(
                _build_polyline(css_class, recall_axis.to_pixels(recall), precision_axis.to_pixels(precision))
            )
            roc_shapes.append(_build_polyline(css_class, fpr_axis.to_pixels(fpr), tpr_axis.to_pixels(recall)))
    legend = {"model": "this model", "baseline": "the other"} if baseline_sweep else {}
    pr_chart = Chart(
        key="pr",
        title="Precision and recall",
        caption="Catching more fraud means more false alarms. The dot follows the slider.",
        x_axis=recall_axis,
        y_axis=precision_axis,
        shapes=pr_shapes,
        legend=legend,
        marker_metrics=("recall", "precision"),
    )
    roc_chart = Chart(
        key="roc",
        title="ROC curve",
        caption="The dashed line is chance.",
        x_axis=fpr_axis,
        y_axis=tpr_axis,
        shapes=roc_shapes,
        legend=legend,
        marker_metrics=("fpr", "recall"),
    )
    return [pr_chart, roc_chart]


def build_hourly_chart(scored: ScoredDataset, hours: Integers, timezone_label: str) -> Chart:
    """Plot the alerts and frauds of `scored` by `hours`, each row's hour of the day in `timezone_label`."""
    masks = {"alerts": scored.decisions.is_alert} | ({"frauds": scored.is_fraud} if scored.is_labelled.any() else {})
    series = {name: np.bincount(hours[mask], minlength=24) for name, mask in masks.items()}
    hour_labels: dict[float, str] = {hour: f"{hour:02}" for hour in range(0, 25, 3)}
    max_count = max(4, *(int(counts.max()) for counts in series.values()))
    x_axis = Axis(f"Hour of the day ({timezone_label})", PLOT_LEFT, PLOT_RIGHT, 0, 24, hour_labels)
    y_axis = _build_linear_axis("Transactions", PLOT_BOTTOM, PLOT_TOP, max_count)
    padding, bar_width = 0.08, 0.84 / len(series)  # in hours
    bars = []
    for series_index, (name, counts) in enumerate(series.items()):
        for hour, count in enumerate(counts.tolist()):
            left, right = x_axis.to_pixels(hour + padding + np.array([series_index, series_index + 1]) * bar_width)
            top = float(y_axis.to_pixels(count))
            bars.append(_build_rectangle(name, left, top, right, PLOT_BOTTOM, f"{hour:02}:00, {name}: {count:,}"))
    title = f"{' and '.join(series).capitalize()} by hour"
    return Chart("hours", title, "Alerts are at the θ in force.", x_axis, y_axis, bars, {name: name for name in series})


def build_calibration_chart(scored: ScoredDataset) -> Chart:
    """Plot the fraud rate against the mean probability, for each probability bin of the labelled rows of `scored`."""
    probability, is_fraud = scored.scores.probability[scored.is_labelled], scored.is_fraud[scored.is_labelled]
    bin_indices = np.searchsorted(CALIBRATION_BIN_EDGES, probability)
    bin_sizes = np.bincount(bin_indices)
    mean_probabilities = compute_ratio(np.bincount(bin_indices, probability), bin_sizes)
    fraud_rates = compute_ratio(np.bincount(bin_indices, is_fraud), bin_sizes)
    x_axis = _build_percent_axis("Mean probability given", PLOT_LEFT, PLOT_RIGHT)
    y_axis = _build_percent_axis("Share that was fraud", PLOT_BOTTOM, PLOT_TOP)
    shapes = [_build_polyline("reference-line", x_axis.to_pixels([0, 1]), y_axis.to_pixels([0, 1]))]
    for row_count, mean_probability, fraud_rate in zip(
        bin_sizes.tolist(), mean_probabilities, fraud_rates, strict=True
    ):
        if not row_count:
            continue
        x, y = x_axis.to_pixels(mean_probability), y_axis.to_pixels(fraud_rate)
        lower_y, upper_y = y_axis.to_pixels(_compute_wilson_interval(fraud_rate, row_count))
        tooltip = f"Rows: {row_count:,}, given {mean_probability:.2%}, fraud {fraud_rate:.2%}"
        shapes += [Shape("error-bar", f"M{x:g} {lower_y:g}V{upper_y:g}"), Shape("point", f"M{x:g} {y:g}h0", tooltip)]
    caption = "On the dashed line, a probability means what it says. Bars are 95% intervals."
    return Chart("calibration", "Calibration", caption, x_axis, y_axis, shapes)


def build_drift_chart(drift: DriftSummary) -> Chart:
    """Plot the population stability index and its limit for the first `MAX_DRIFT_BARS` series of `drift`."""
    displayed_series = drift.series[:MAX_DRIFT_BARS]
    max_psi = max(max(series.psi, series.limit) for series in displayed_series)
    labels = {index + 0.5: _truncate_label(series.name) for index, series in enumerate(displayed_series)}
    x_axis = _build_linear_axis("Population stability index", DRIFT_PLOT_LEFT, PLOT_RIGHT, max_psi)
    y_axis = Axis("", PLOT_TOP, PLOT_BOTTOM, 0, len(displayed_series), labels)
    shapes = []
    for index, series in enumerate(displayed_series):
        top, bottom = y_axis.to_pixels([index + 0.16, index + 0.84])
        right = float(x_axis.to_pixels(series.psi))
        css_class = "drifted" if series.drifting else "stable"
        shapes += [
            _build_rectangle(css_class, DRIFT_PLOT_LEFT, top, right, bottom, f"{series.name}: {series.psi:.2f}"),
            Shape("limit", f"M{x_axis.to_pixels(series.limit):g} {top - 2:g}V{bottom + 2:g}"),
        ]
    caption = "The fields furthest from training. A bar that passes its mark has drifted."
    return Chart("drift", "Drift", caption, x_axis, y_axis, shapes, {"drifted": "drifted", "stable": "steady"})


def _build_percent_axis(title: str, start_pixel: float, end_pixel: float) -> Axis:
    return Axis(title, start_pixel, end_pixel, 0, 1, {quarter / 4: f"{quarter / 4:.0%}" for quarter in range(5)})


def _build_linear_axis(title: str, start_pixel: float, end_pixel: float, max_value: float) -> Axis:
    """Cover 0 to `max_value` in at most five steps of 1, 2 or 5 times a power of ten."""
    magnitude = 10.0 ** math.floor(math.log10(max_value / 4))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if 5 * magnitude * factor >= max_value)
    ticks = [step * index for index in range(math.ceil(max_value / step) + 1)]
    return Axis(title, start_pixel, end_pixel, 0, ticks[-1], {tick: f"{tick:,.10g}" for tick in ticks})


def _build_fpr_axis(legitimate_count: int) -> Axis:
    """Build a logarithmic axis that extends down to one false positive among `legitimate_count` rows."""
    decade_count = max(1, math.ceil(math.log10(legitimate_count)))
    labels = {10.0**-power: f"{100 * 10.0**-power:.{max(power - 2, 0)}f}%" for power in range(decade_count + 1)}
    title = "Legitimate rows with an alert (log scale)"
    return Axis(title, PLOT_LEFT, PLOT_RIGHT, min(labels), 1, labels, is_logarithmic=True)


def _build_polyline(css_class: str, x_pixels: Floats, y_pixels: Floats) -> Shape:
    """Connect the points, omitting undefined ones and those on the same pixel as their predecessor."""
    points = np.column_stack([x_pixels, y_pixels])[~np.isnan(x_pixels + y_pixels)]
    is_new_pixel = np.append(True, np.diff(points.round(), axis=0).any(axis=1))
    return Shape(css_class, "M" + "L".join(f"{x:g} {y:g}" for x, y in points[is_new_pixel].tolist()))


def _build_rectangle(css_class: str, left: float, top: float, right: float, bottom: float, tooltip: str) -> Shape:
    return Shape(css_class, f"M{left:.1f} {top:.1f}H{right:.1f}V{bottom:.1f}H{left:.1f}Z", tooltip)


def _compute_wilson_interval(proportion: float, sample_size: int) -> tuple[float, float]:
    correction = Z_SCORE_95**2 / sample_size
    center = proportion + correction / 2
    half_width = math.sqrt(correction * proportion * (1 - proportion) + correction**2 / 4)
    return (center - half_width) / (1 + correction), (center + half_width) / (1 + correction)


def _truncate_label(label: str) -> str:
    return label if len(label) <= MAX_LABEL_LENGTH else f"{label[: MAX_LABEL_LENGTH - 1]}…"
