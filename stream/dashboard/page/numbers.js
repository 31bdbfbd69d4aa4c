// Summing numbers, and formatting numbers, timestamps and replay runs.

const NUMBER_FORMATS = [0, 1, 2].map((decimals) => new Intl.NumberFormat("en", { maximumFractionDigits: decimals }));
const TIME_FORMAT = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium", timeZone: "UTC" });

export const computeSum = (values) => values.reduce((total, value) => total + value, 0);

/** Format `value` with at most `decimals` (0 to 2) decimal digits, or as "n/a" if it is missing. */
export const formatNumber = (value, decimals = 0) => (value == null ? "n/a" : NUMBER_FORMATS[decimals].format(value));

/** Format `fraction` as a percentage with `decimals` decimal digits, or as "n/a" if it is missing. */
export const formatPercent = (fraction, decimals = 1) =>
  fraction == null ? "n/a" : `${(100 * fraction).toFixed(decimals)}%`;

/** Format `count` followed by `noun` in the singular or plural. */
export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Format the suffix that attributes a figure to `replayRun`. It is empty for live traffic, whose run is null. */
export const formatReplaySuffix = (replayRun) => (replayRun ? ` of replay ${replayRun} (not live traffic)` : "");

const formatIsoDate = (date) => date.toISOString().slice(0, 10);

/** Format `timestamp` in UTC, omitting the date if it is today. Return "" if `timestamp` is invalid. */
export function formatTimestamp(timestamp) {
  const date = new Date(timestamp);
  if (Number.isNaN(date.getTime())) return "";
  const datePrefix = formatIsoDate(date) === formatIsoDate(new Date()) ? "" : `${formatIsoDate(date)} `;
  return `${datePrefix}${TIME_FORMAT.format(date)} UTC`;
}
