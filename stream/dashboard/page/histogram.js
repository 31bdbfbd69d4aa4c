// The probability histogram. Most probabilities are near 0, so it has a square-root x axis and a logarithmic y axis.

import { createElement, getElement, setCssVariables, updateChildren } from "./dom.js";
import { computeSum, formatCount, formatNumber } from "./numbers.js";

const X_TICKS = [0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1];

/** Convert `probability` to a position from 0 to 1 on the x axis. */
export const toAxisPosition = (probability) => Math.sqrt(probability);

/**
 * Convert an x-axis `position` to a threshold at which the server's counts are exact: three decimals, or two
 * significant digits below 0.01.
 */
export function toThreshold(position) {
  const probability = position ** 2;
  return Number(probability < 0.01 ? probability.toPrecision(2) : probability.toFixed(3));
}

/** Render the bin `counts` between `edges`, marking `currentThreshold` and the optional `proposedThreshold`. */
export function renderHistogram({ edges, counts }, currentThreshold, proposedThreshold) {
  const maxCount = Math.max(10, ...counts);
  const toHeight = (count) => Math.log1p(count) / Math.log1p(maxCount);
  const createBar = (count, index) =>
    setCssVariables(createElement("i"), {
      left: toAxisPosition(edges[index]),
      right: toAxisPosition(edges[index + 1]),
      height: toHeight(count),
    });
  const createGridline = (count) => {
    const label = createElement("span", formatAbbreviatedCount(count));
    return setCssVariables(createElement("span.gridline", label), { height: toHeight(count) });
  };
  const powersOfTen = Array.from({ length: Math.floor(Math.log10(maxCount)) + 1 }, (_, exponent) => 10 ** exponent);
  const yTicks = powersOfTen.filter((_, exponent) => powersOfTen.length < 6 || exponent % 2 === 0);

  const plot = getElement("histogram");
  plot.role = "img";
  plot.ariaLabel = `Histogram of the probabilities of ${formatCount(computeSum(counts), "transaction")}`;
  setCssVariables(plot, { "threshold-position": toAxisPosition(proposedThreshold ?? currentThreshold) });
  updateChildren(
    plot,
    yTicks.map(createGridline),
    X_TICKS.map((tick) => setCssVariables(createElement("span.tick", String(tick)), { left: toAxisPosition(tick) })),
    createElement("div.all-bins", counts.map(createBar)),
    createElement("div.above-threshold", counts.map(createBar)), // The style sheet clips this layer at the threshold.
    createMarker(proposedThreshold == null ? "handle" : "current", currentThreshold),
    proposedThreshold != null && createMarker("handle.proposed", proposedThreshold),
  );
}

function formatAbbreviatedCount(count) {
  if (count >= 1e6) return `${count / 1e6}M`;
  return count >= 1000 ? `${count / 1000}k` : formatNumber(count);
}

function createMarker(classNames, threshold) {
  const marker = createElement(`span.marker.${classNames}`, createElement("b", `θ ${threshold}`));
  return setCssVariables(marker, { left: toAxisPosition(threshold) });
}
