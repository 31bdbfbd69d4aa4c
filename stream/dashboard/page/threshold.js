// The threshold card: previews a proposed threshold, and applies it after confirmation.

import { getJson, postJson } from "./api.js";
import { createElement, getElement, showMessage, updateChildren } from "./dom.js";
import { renderHistogram, toAxisPosition, toThreshold } from "./histogram.js";
import { formatCount, formatNumber, formatPercent, formatReplaySuffix, formatTimestamp } from "./numbers.js";

const card = getElement("threshold");
const slider = getElement("slider");
const thresholdInput = getElement("threshold-input");
const defaultButton = getElement("use-default");
const confirmButton = getElement("confirm");
const cancelButton = getElement("cancel");
const messageElement = getElement("threshold-message");

let snapshot = null;
// A proposal has a `threshold` (null if the input is invalid), `isDefault` and `expectedChangedAt`. The last identifies
// the threshold that was current when the proposal began, so that the server can reject a conflicting change.
let proposal = null;
let preview = null;
let isFetchingPreview = false;
let isSubmitting = false;
let appliedAt = 0;

/** Render `newSnapshot`, unless this page has changed the threshold after the time `readAt`. */
export function renderThreshold(newSnapshot, readAt) {
  if (readAt >= appliedAt) snapshot = newSnapshot;
  renderCard();
  fetchPreview();
}

function renderCard() {
  const { threshold: thresholdState, model, changes } = snapshot;
  const sourceText = thresholdState.source === "person" ? "manual override" : "model default";
  updateChildren(getElement("current-threshold"), model && `θ = ${model.in_force.threshold}, ${sourceText}`);
  updateChildren(getElement("changes"), changes.map(createChangeRow));
  card.classList.toggle("no-model", !model);
  if (!model) {
    updateChildren(getElement("traffic"), "No worker has run recently, so there is no model to preview θ with.");
    return;
  }

  const currentThreshold = model.in_force.threshold;
  const proposedThreshold = proposal?.threshold;
  const isPreviewed = proposedThreshold != null && preview?.threshold === proposedThreshold;
  renderHistogram(model, currentThreshold, proposedThreshold);
  updateChildren(getElement("traffic"), describeDataSources(model));
  const previewRows = [createPreviewRow("Current", model.in_force), createPreviewRow("Proposed", proposal && preview)];
  updateChildren(getElement("preview"), previewRows);
  getElement("preview").ariaBusy = proposedThreshold != null && !isPreviewed;
  slider.value = slider.max * toAxisPosition(proposedThreshold ?? currentThreshold);
  slider.ariaValueText = proposedThreshold ?? currentThreshold;
  thresholdInput.placeholder = currentThreshold;
  thresholdInput.ariaInvalid = proposal != null && proposedThreshold == null;
  defaultButton.disabled = thresholdState.source === "model";
  confirmButton.disabled = !isPreviewed || isSubmitting;
  cancelButton.disabled = !proposal || isSubmitting;
  updateChildren(confirmButton, isPreviewed ? `Confirm θ = ${proposedThreshold}` : "Confirm");
}

function describeDataSources({ events: eventCount, hours, replay_run: replayRun }) {
  const trafficText = eventCount
    ? `Probabilities and alerts per hour: the last ${formatCount(eventCount, "transaction")}` +
      `${formatReplaySuffix(replayRun)}, over ${formatNumber(hours, 1)} hours.`
    : "This model has scored no traffic yet.";
  return `${trafficText} Precision and recall: validation rows.`;
}

function createPreviewRow(name, metrics) {
  const createRow = (selector, cells) =>
    createElement(selector, createElement("th", name), cells.map((cell) => createElement("td", cell)));
  if (!metrics) return createRow("tr.muted", Array(4).fill("–"));
  return createRow("tr", [
    String(metrics.threshold),
    formatNumber(metrics.alerts_an_hour, 1),
    formatPercent(metrics.validation.precision),
    formatPercent(metrics.validation.recall),
  ]);
}

function createChangeRow({ at: changedAt, before, after, how: origin }) {
  const values = createElement("b", `${before ?? "none"} → ${after ?? "none"}`);
  return createElement("li", values, " ", createElement("span.muted", `${formatTimestamp(changedAt)}, ${origin}`));
}

/** Fetch the proposal's preview. At most one request is in flight, and it is repeated if the proposal has changed. */
async function fetchPreview() {
  const requestedProposal = proposal;
  if (isFetchingPreview || requestedProposal?.threshold == null) return;
  isFetchingPreview = true;
  preview = await getJson(`preview?threshold=${requestedProposal.threshold}`).catch(() => null);
  isFetchingPreview = false;
  if (proposal?.threshold == null) preview = null;
  renderCard();
  if (proposal !== requestedProposal) fetchPreview();
}

function proposeThreshold(threshold, isDefault = false) {
  proposal = { threshold, isDefault, expectedChangedAt: proposal?.expectedChangedAt ?? snapshot.threshold.changed_at };
  if (threshold == null) {
    preview = null;
    showMessage(messageElement, "θ must be a number from 0 to 1.", true);
  } else {
    showMessage(messageElement, "Nothing changes until you confirm.");
  }
  renderCard();
  fetchPreview();
}

function clearProposal(message = "") {
  if ([confirmButton, cancelButton].includes(document.activeElement)) slider.focus();
  proposal = preview = null;
  thresholdInput.value = "";
  showMessage(messageElement, message);
  renderCard();
}

async function submitProposal() {
  const [submittedProposal, submittedPreview] = [proposal, preview];
  const { threshold, isDefault, expectedChangedAt } = submittedProposal;
  slider.focus();
  isSubmitting = true;
  renderCard();
  try {
    const body = { threshold: isDefault ? null : threshold, replaces: expectedChangedAt };
    const newState = await postJson("threshold", body);
    appliedAt = Date.now();
    snapshot = { ...snapshot, threshold: newState, model: { ...snapshot.model, in_force: submittedPreview } };
    clearProposal(`θ was set to ${newState.value} at ${formatTimestamp(appliedAt)}.`);
  } catch (error) {
    // After a conflict has been reported, a second confirmation replaces the threshold that is now displayed.
    submittedProposal.expectedChangedAt = snapshot.threshold.changed_at;
    showMessage(messageElement, `The change was not confirmed. ${error.message}`, true);
  }
  isSubmitting = false;
  renderCard();
}

slider.addEventListener("input", () => {
  const threshold = toThreshold(slider.value / slider.max);
  thresholdInput.value = threshold;
  proposeThreshold(threshold);
});

thresholdInput.addEventListener("input", () => {
  if (thresholdInput.value.trim()) {
    const threshold = Number(thresholdInput.value);
    proposeThreshold(threshold >= 0 && threshold <= 1 ? threshold : null);
  } else if (proposal) {
    clearProposal();
  }
});

defaultButton.addEventListener("click", () => {
  const defaultThreshold = snapshot.model.own_threshold;
  thresholdInput.value = defaultThreshold;
  proposeThreshold(defaultThreshold, true);
});

confirmButton.addEventListener("click", submitProposal);
cancelButton.addEventListener("click", () => clearProposal());
card.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && proposal && !isSubmitting) clearProposal();
});
