// The health cards: drift, dead letters and workers.

import {
  createBadge, createElement, createMutedLine, createUntrustedText, getElement, setCssVariables, updateChildren,
} from "./dom.js";
import { computeSum, formatCount, formatNumber, formatPercent, formatReplaySuffix } from "./numbers.js";

const MAX_DISPLAYED_SERIES = 8; // Drifting series are displayed beyond this limit.
const LIMIT_POSITION = 1 / 3; // Each bar is scaled to put its limit at this fraction of the track.

const createSplitRow = (left, right) => createElement("p.split-row", left, " ", right);

/** Render the drift card from the activity snapshot's `status`. */
export function renderDrift({ status: { drift } }) {
  const displayedCount = Math.max(MAX_DISPLAYED_SERIES, drift.series.filter((series) => series.drifting).length);
  const topList = getElement("drift-top");
  const remainingList = getElement("drift-remaining");
  remainingList.parentElement.hidden = drift.series.length <= displayedCount;
  updateChildren(remainingList, drift.series.slice(displayedCount).map(createSeriesRow));
  const eventCountText = formatCount(drift.events, "event");
  const replaySuffix = formatReplaySuffix(drift.replay_run);
  if (!drift.enough_data) {
    updateChildren(topList, createMutedLine(`Not enough data: ${eventCountText} in the latest window${replaySuffix}.`));
    return;
  }
  updateChildren(
    topList,
    createMutedLine(`${drift.window}${replaySuffix}: ${eventCountText}, compared with training`),
    createElement(
      "p.series.muted",
      createElement("span", "Worst first"),
      createElement("span.limit", "limit"),
      createElement("span", "PSI"),
    ),
    drift.series.slice(0, displayedCount).map(createSeriesRow),
    drift.alert_rate
      ? createAlertRateLine(drift.alert_rate)
      : createMutedLine("History is cold, so its features, the scores and the alert rate are not tested."),
  );
}

function createAlertRateLine({ rate, usual_rate: trainingRate, drifting: isDrifting }) {
  return createMutedLine(
    `Alert rate at the model's θ ${formatPercent(rate, 2)}, in training ${formatPercent(trainingRate, 2)} `,
    isDrifting && createBadge("drifting"),
  );
}

function createSeriesRow(series) {
  const { gaps: missingRate, usual_gaps: trainingMissingRate } = series;
  const details = [
    (missingRate || trainingMissingRate) &&
      `missing ${formatPercent(missingRate)}, in training ${formatPercent(trainingMissingRate)}`,
    series.unseen && `unseen categories ${formatPercent(series.unseen)}`,
  ].filter(Boolean);
  const width = Math.min(1, (LIMIT_POSITION * series.psi) / series.limit);
  const track = setCssVariables(createElement("span.track"), { width });
  track.title = `The limit is ${series.limit.toFixed(2)}`;
  return createElement(
    series.drifting ? "p.series.drifting" : "p.series",
    createElement("span", createUntrustedText(series.name), " ", series.drifting && createBadge("drifting")),
    track,
    createElement("span", series.psi.toFixed(2)),
    details.length > 0 && createElement("small.muted", details.join("; ")),
  );
}

/** Render the dead letters card from the activity snapshot's `status`. */
export function renderDeadLetters({ status }) {
  const cardBody = getElement("dead-letters").lastElementChild;
  if (!status.dead_letters) {
    updateChildren(cardBody, createMutedLine("None: every record could be scored."));
    return;
  }
  const recentCount = computeSum(status.minutes.map((minute) => minute.dead_letters));
  const caption = ` in ${status.minutes.length} minutes, ${formatNumber(status.dead_letters)} in total`;
  updateChildren(
    cardBody,
    createElement("p", createElement("b", formatNumber(recentCount)), caption),
    Object.entries(status.dead_letter_causes).map(([cause, count]) =>
      createSplitRow(createUntrustedText(cause), createElement("b", formatNumber(count))),
    ),
    createMutedLine(createElement("code", "fraudline dead-letters"), " lists and resends them."),
  );
}

/** Render the workers, and their models and shadows, from the activity snapshot's `status`. */
export function renderWorkers({ status: { workers, models, shadows } }) {
  updateChildren(
    getElement("workers").lastElementChild,
    workers.length ? workers.map(createWorkerRow) : createElement("p.error", "No worker is running."),
    models.filter((model) => model.workers).map(createModelRow),
    shadows.filter(({ shadow }) => workers.some((worker) => worker.shadow === shadow)).map(createShadowRow),
  );
}

function createWorkerRow({ name, ready, model, shadow, threshold, partitions }) {
  const readiness = ready ? createElement("span.success", "ready") : createBadge("not ready");
  const shadowText = shadow ? `, shadow ${shadow}` : "";
  return createElement(
    "div.entry",
    createSplitRow(createUntrustedText(name), readiness),
    createMutedLine(`Model ${model}${shadowText}, θ ${threshold}, ${formatCount(partitions.length, "partition")}`),
  );
}

function createModelRow({ id, scored, alerts, own: defaultMetrics, chosen: overrideMetrics }) {
  const formatRate = (source, { alert_rate, threshold }) =>
    `${formatPercent(alert_rate, 3)} at the ${source} θ of ${threshold}`;
  return createElement(
    "div.entry",
    createMutedLine(`Model ${id}: ${formatNumber(scored)} scored, ${formatCount(alerts, "alert")}`),
    overrideMetrics &&
      createMutedLine(
        `Expected alert rate: ${formatRate("override", overrideMetrics)}; ${formatRate("default", defaultMetrics)}.`,
      ),
  );
}

function createShadowRow(comparison) {
  const { live, shadow, live_threshold, shadow_threshold, scored, unscored, both, only_live, only_shadow } = comparison;
  const formatThreshold = (threshold) => (threshold === null ? "at an unrecorded θ" : `at θ ${threshold}`);
  return createElement(
    "div.entry",
    createMutedLine(
      `Shadow ${shadow} ${formatThreshold(shadow_threshold)}, ` +
        `against live model ${live} ${formatThreshold(live_threshold)}: ` +
        `${formatNumber(scored)} scored, ${formatNumber(unscored)} could not be scored`,
    ),
    createMutedLine(
      `Both alert on ${formatNumber(both)}, only the live model on ${formatNumber(only_live)}, ` +
        `only the shadow on ${formatNumber(only_shadow)}.`,
    ),
  );
}
