// The list of recent alerts, with buttons that label them.

import { postJson } from "./api.js";
import {
  createBadge, createElement, createMutedLine, createUntrustedText, getElement, showMessage, updateChildren,
} from "./dom.js";
import { formatCount, formatNumber, formatTimestamp } from "./numbers.js";

const AMOUNT_FORMAT = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 8 });

const alertList = getElement("alert-list");
const pauseButton = getElement("pause");
const messageElement = getElement("alerts-message");
const hoverQuery = matchMedia("(hover: hover)");

// Both maps are keyed by an alert's position in the topic and its scoring time.
let displayedRows = new Map();
let latestEntries = new Map();
let isPaused = false;

/** Render the alert `entries`, which the server read at the time `readAt`. */
export function renderAlerts(entries, readAt) {
  latestEntries = new Map(entries.map((entry) => [`${entry.place} ${entry.alert.scored_at}`, { ...entry, readAt }]));
  renderList();
}

/** The list must not move while it is hovered or focused, or the user could label the wrong alert. */
function isListInUse() {
  const isHovered = hoverQuery.matches && alertList.matches(":hover");
  return displayedRows.size > 0 && (isHovered || alertList.matches(":has(:focus-visible)"));
}

function renderList() {
  const newCount = [...latestEntries.keys()].filter((key) => !displayedRows.has(key)).length;
  const isFrozen = isPaused || isListInUse();
  if (!isFrozen && (newCount || displayedRows.size !== latestEntries.size)) {
    displayedRows = new Map(
      [...latestEntries].map(([key, { alert }]) => [key, displayedRows.get(key) ?? new AlertRow(alert)]),
    );
    alertList.replaceChildren(...[...displayedRows.values()].map((row) => row.element));
  }
  for (const [key, { fraud, readAt }] of latestEntries) displayedRows.get(key)?.showLabel(fraud, readAt);
  const newCountText = `${newCount === latestEntries.size ? "at least " : ""}${formatCount(newCount, "newer alert")}`;
  updateChildren(getElement("pause-status"), isFrozen && (newCount ? `paused: ${newCountText}` : isPaused && "paused"));
  getElement("no-alerts").hidden = displayedRows.size > 0;
}

class AlertRow {
  #alertId;
  #labelledAt = 0;
  #buttonsByLabel = new Map([
    [true, createElement("button.fraud", "Fraud")],
    [false, createElement("button.legitimate", "Not fraud")],
  ]);

  constructor(alert) {
    this.#alertId = alert.id;
    const buttonGroup = createElement("div.label-buttons", [...this.#buttonsByLabel.values()]);
    buttonGroup.role = "group";
    buttonGroup.ariaLabel = `Label ${createUntrustedText(alert.id).textContent}`;
    for (const [isFraud, button] of this.#buttonsByLabel) {
      button.addEventListener("click", () => this.#sendLabel(isFraud));
    }
    const reasonsCell = createElement("div.reasons", alert.reasons.map(createReasonLine));
    this.element = createElement("li", createEventCell(alert), createScoreCell(alert), reasonsCell, buttonGroup);
  }

  /** Show `label` (true, false or null), unless this page has sent a label after the time `readAt`. */
  showLabel(label, readAt) {
    if (readAt < this.#labelledAt) return;
    for (const [isFraud, button] of this.#buttonsByLabel) button.ariaPressed = isFraud === label;
  }

  async #sendLabel(isFraud) {
    if (this.element.ariaBusy) return; // Concurrent requests could arrive in either order.
    this.element.ariaBusy = true;
    try {
      await postJson("labels", { id: this.#alertId, fraud: isFraud });
      this.#labelledAt = Date.now();
      this.showLabel(isFraud, this.#labelledAt);
      showMessage(messageElement, "");
    } catch (error) {
      const message = ["The label for ", createUntrustedText(this.#alertId), ` was not confirmed. ${error.message}`];
      showMessage(messageElement, message, true);
    }
    this.element.ariaBusy = null;
  }
}

function createEventCell({ id, priority, amount, time, context, scored_at, replayed, history }) {
  const createContextField = ([name, text]) => [createUntrustedText(name), " ", createUntrustedText(text ?? "missing")];
  const fields = [
    amount != null && [`amount ${AMOUNT_FORMAT.format(amount)}`],
    time != null && ["time ", createUntrustedText(time)],
    ...Object.entries(context).map(createContextField),
  ].filter(Boolean);
  return createElement(
    "div",
    createElement(
      "p.id",
      createUntrustedText(id),
      priority === "high" && [" ", createBadge("high")],
      history?.cold && [" ", createBadge("cold history")],
    ),
    createElement("p.muted.alert-fields", fields.map((field) => createElement("span", field))),
    createMutedLine(`scored ${formatTimestamp(scored_at)}${replayed ? " in a replay" : ""}`),
  );
}

function createScoreCell({ probability, threshold, second_opinion: { agrees, percentile } }) {
  const probabilityElement = createElement("b", `p ${roundAboveThreshold(probability, threshold)}`);
  return createElement(
    "div",
    createElement("p", probabilityElement, createElement("span.muted", ` > θ ${threshold}`)),
    createMutedLine(`Second opinion ${agrees ? "agrees" : "disagrees"}`),
    createMutedLine(`anomaly percentile ${formatNumber(percentile, 2)}`),
  );
}

/** Round `probability` to few significant digits, but enough that it stays above `threshold`. */
function roundAboveThreshold(probability, threshold) {
  const candidates = [3, 5, 8].map((digitCount) => Number(probability.toPrecision(digitCount)));
  return candidates.find((candidate) => candidate > threshold) ?? probability;
}

function createReasonLine({ field, value, typical, effect }) {
  const line = createElement(
    "p",
    createUntrustedText(field),
    " ",
    createElement("b", formatReasonValue(value)),
    createElement("span.muted", " typically ", formatReasonValue(typical)),
  );
  line.title = `At this field's typical value, the probability would be ${effect} lower`;
  return line;
}

function formatReasonValue(value) {
  if (typeof value !== "number") return createUntrustedText(String(value ?? "missing"));
  return Math.abs(value) < 1 ? String(Number(value.toPrecision(2))) : formatNumber(value, 2);
}

alertList.addEventListener("pointerleave", renderList);
pauseButton.addEventListener("click", () => {
  isPaused = !isPaused;
  updateChildren(pauseButton, isPaused ? "Resume" : "Pause");
  renderList();
});
