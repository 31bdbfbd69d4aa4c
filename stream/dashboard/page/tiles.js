// The metric tiles: throughput, lag, alerts and live precision.

import { createElement, getElement, setCssVariables, updateChildren } from "./dom.js";
import { computeSum, formatCount, formatNumber, formatPercent } from "./numbers.js";

const BUCKET_SECONDS = 2;
const RATE_INTERVAL_COUNT = 3;

function renderTile(id, valueText, caption, details) {
  const metric = createElement("p.metric", createElement("b", valueText), " ", createElement("span.muted", caption));
  updateChildren(getElement(id).lastElementChild, metric, details);
}

/** Create a bar chart of `values`, oldest first, captioned with `durationText`. A null value has no bar. */
function createBarChart(values, durationText) {
  const maxValue = Math.max(0, ...values);
  const createBar = (value) =>
    value == null ? createElement("span") : setCssVariables(createElement("i"), { height: value / (maxValue || 1) });
  const captions = [durationText, `peak ${formatNumber(maxValue)}`].map((text) => createElement("span", text));
  return [createElement("div.bars", values.map(createBar)), createElement("p.muted.split-row", captions)];
}

/** Create a bar chart of the mean `field` of `samples` in each time bucket of the last `windowSeconds`. */
function createHistoryChart(samples, windowSeconds, field) {
  const getBucketIndex = (sample) => Math.floor(sample.at / BUCKET_SECONDS);
  const buckets = Map.groupBy(samples.filter((sample) => sample[field] != null), getBucketIndex);
  const bucketCount = windowSeconds / BUCKET_SECONDS;
  const firstBucketIndex = getBucketIndex(samples.at(-1)) - bucketCount + 1;
  const means = Array.from({ length: bucketCount }, (_, index) => {
    const bucket = buckets.get(firstBucketIndex + index);
    return bucket ? computeSum(bucket.map((sample) => sample[field])) / bucket.length : null;
  });
  return createBarChart(means, `${windowSeconds / 60} minutes`);
}

/** Return the events per second over the last contiguous `samples`, or null if there is only one such sample. */
function computeCurrentRate(samples) {
  const contiguousStartIndex = samples.findLastIndex((sample) => sample.rate == null);
  const first = samples[Math.max(0, contiguousStartIndex, samples.length - 1 - RATE_INTERVAL_COUNT)];
  const last = samples.at(-1);
  return first === last ? null : (last.scored - first.scored) / (last.at - first.at);
}

/** Render the throughput, lag and alert tiles from the activity snapshot. */
export function renderActivityTiles({ status, samples, span: windowSeconds }) {
  const formatTotal = (count) =>
    `${formatNumber(count)} ${status.counts_complete ? "in total" : "in total (incomplete)"}`;

  const rate = computeCurrentRate(samples);
  const rateText = rate == null ? "…" : formatNumber(rate, rate < 10 ? 1 : 0);
  const rateChart = createHistoryChart(samples, windowSeconds, "rate");
  renderTile("throughput", rateText, `per second, ${formatTotal(status.scored)}`, rateChart);

  const lagChart = createHistoryChart(samples, windowSeconds, "lag");
  renderTile("lag", formatNumber(status.lag), "waiting to be scored", lagChart);

  const alertCounts = status.minutes.map((minute) => minute.alerts);
  const durationText = `${alertCounts.length} minutes`;
  const alertCaption = `in ${durationText}, ${formatTotal(status.alerts)}`;
  const alertChart = createBarChart(alertCounts, durationText);
  renderTile("alert-count", formatNumber(computeSum(alertCounts)), alertCaption, alertChart);
}

/** Render the live precision tile from the label `outcomes`. */
export function renderPrecisionTile(outcomes) {
  const labelledCount = outcomes.frauds_caught + outcomes.false_alarms;
  const rows = [
    ["Frauds caught", outcomes.frauds_caught],
    [`Frauds with no alert${outcomes.alerts_have_expired ? ", or an expired one" : ""}`, outcomes.frauds_without_alert],
    ["Alerts unlabelled", outcomes.unlabelled_alerts],
    ...(outcomes.unreadable_labels ? [["Invalid labels", outcomes.unreadable_labels]] : []),
  ];
  const createRow = ([name, count]) =>
    createElement("p.muted.split-row", createElement("span", name), " ", createElement("b", formatNumber(count)));
  const caption = `of ${formatCount(labelledCount, "labelled alert")}`;
  renderTile("precision", formatPercent(outcomes.precision), caption, rows.map(createRow));
}
