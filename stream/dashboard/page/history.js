// The history card, which is hidden while the namespace keeps no history.

import { createBadge, createElement, createMutedLine, createUntrustedText, getElement, updateChildren } from "./dom.js";
import { formatCount, formatNumber, formatPercent, formatTimestamp } from "./numbers.js";

const createRow = (name, value) =>
  createElement("p.split-row", createElement("span.muted", name), " ", createElement("b", value));

/** Render the history card from the activity snapshot's `status`. */
export function renderHistory({ status: { history, late_events: lateCount } }) {
  const card = getElement("history");
  card.hidden = !history;
  if (!history) return;
  const keyNames = createUntrustedText([history.card, ...history.entities].join(", "));
  updateChildren(
    card.lastElementChild,
    createMutedLine(keyNames, ` over ${formatCount(Number(history.longest_window_days.toFixed(2)), "day")}`),
    history.events === null ? createMutedLine("No running worker has restored it.") : createStateRows(history),
    createRow("Late events", formatNumber(lateCount)),
    history.active.map((name) => createRow(createUntrustedText(name), "active")),
    history.standbys.map((name) => createRow(createUntrustedText(name), "standby")),
    Object.entries(history.restoring).map(([name, fraction]) =>
      createRow(createUntrustedText(name), `restoring, ${formatPercent(fraction, 0)}`),
    ),
  );
}

function createStateRows({ events, cold, complete_since: sinceSeconds, unusable_labels: unusableCount }) {
  return [
    createRow("Live windows", cold ? createBadge("cold") : createElement("span.success", "warm")),
    cold && createMutedLine(createElement("code", "fraudline history load"), " fills them from an export."),
    sinceSeconds !== null && createRow("Complete since", formatTimestamp(1000 * sinceSeconds)),
    createRow("Retained events", formatNumber(events)),
    createRow("Unusable fraud labels", formatNumber(unusableCount)),
  ];
}
