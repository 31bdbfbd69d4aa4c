// Polls the server's state once per second, renders each snapshot, and marks the stale ones.

import { renderAlerts } from "./alerts.js";
import { getJson } from "./api.js";
import { createElement, getElement, updateChildren } from "./dom.js";
import { renderDeadLetters, renderDrift, renderWorkers } from "./health.js";
import { renderHistory } from "./history.js";
import { formatNumber, formatTimestamp } from "./numbers.js";
import { renderThreshold } from "./threshold.js";
import { renderActivityTiles, renderPrecisionTile } from "./tiles.js";

const POLL_INTERVAL_MS = 1000;
const RENDERERS_BY_SNAPSHOT = {
  activity: [renderActivityTiles, renderDrift, renderDeadLetters, renderHistory, renderWorkers],
  outcomes: [renderPrecisionTile],
  alerts: [renderAlerts],
  tuning: [renderThreshold],
};
const SNAPSHOT_NAMES = Object.keys(RENDERERS_BY_SNAPSHOT);

// Snapshot times use the browser's clock, so that a snapshot becomes stale even if the server never responds again.
const snapshots = {};
let pollErrors = [];

async function pollState() {
  const requestedAt = Date.now();
  const state = await getJson("state").catch(handleConnectionError);
  setTimeout(pollState, Math.min(POLL_INTERVAL_MS, requestedAt + POLL_INTERVAL_MS - Date.now()));
  if (state) applyState(state, requestedAt);
  renderLiveness();
}

function handleConnectionError(error) {
  pollErrors = [{ headline: "The dashboard server is unavailable.", detail: error.message }];
  for (const snapshot of Object.values(snapshots)) snapshot.expiresAt = 0;
}

function applyState(state, requestedAt) {
  pollErrors = state.troubles;
  updateChildren(getElement("namespace"), state.namespace);
  for (const [name, { value, age: ageSeconds, live_for: ttlSeconds }] of Object.entries(state.parts)) {
    const readAt = requestedAt - 1000 * ageSeconds;
    for (const render of RENDERERS_BY_SNAPSHOT[name]) render(value, readAt);
    snapshots[name] = { value, readAt, expiresAt: ttlSeconds && requestedAt + 1000 * ttlSeconds };
  }
}

const isLive = (snapshotName) => snapshots[snapshotName]?.expiresAt > Date.now();

function renderLiveness() {
  for (const card of document.querySelectorAll("[data-snapshot]:not([hidden])")) {
    const name = card.dataset.snapshot;
    const snapshot = snapshots[name];
    if (isLive(name)) delete card.dataset.stale;
    else card.dataset.stale = snapshot ? `Not live: as of ${formatTimestamp(snapshot.readAt)}` : "No data yet";
    card.classList.toggle("no-data", !snapshot);
  }
  const liveCount = SNAPSHOT_NAMES.filter(isLive).length;
  const isFullyLive = liveCount === SNAPSHOT_NAMES.length;
  const isReplay = Boolean(snapshots.activity?.value.status.drift.replay_run ?? snapshots.tuning?.value.model?.replay_run);
  const [currentText, partlyCurrentText] = isReplay ? ["Replay", "Replay, partly stale"] : ["Live", "Partly live"];
  getElement("liveness").className = isFullyLive && !isReplay ? "live" : "";
  updateChildren(getElement("liveness"), isFullyLive ? currentText : liveCount ? partlyCurrentText : "Not live");
  updateChildren(getElement("precision").querySelector("h2"), isReplay ? "Precision" : "Live precision");
  updateChildren(getElement("clock"), formatTimestamp(Date.now()));
  renderNotices(isFullyLive);
}

function renderNotices(isFullyLive) {
  const notices = [
    ...pollErrors.map(({ headline, detail }) =>
      createElement("p.notice.error", createElement("b", headline), " ", detail),
    ),
    ...listWarnings().map((warning) => createElement("p.notice", warning)),
  ];
  // At least one line is always shown, so that the first notice does not shift the buttons below it.
  const placeholder = isFullyLive
    ? createElement("p.notice.success", "No problem found with workers, dead letters or drift.")
    : createElement("p.notice", "Waiting for current data.");
  updateChildren(getElement("notices"), notices.length ? notices : placeholder);
}

function listWarnings() {
  const { problems, lost: lostCount } = isLive("activity") ? snapshots.activity.value.status : { problems: [] };
  const invalidThreshold = isLive("tuning") ? snapshots.tuning.value.threshold.unusable : null;
  return [
    ...problems,
    lostCount && `In total, ${formatNumber(lostCount)} records were deleted by retention before they were scored.`,
    invalidThreshold != null &&
      `Redis holds “${invalidThreshold}” as θ, which is not a number from 0 to 1, so the last valid θ applies.`,
  ].filter(Boolean);
}

document.addEventListener("visibilitychange", renderLiveness);
setInterval(renderLiveness, POLL_INTERVAL_MS);
pollState();
