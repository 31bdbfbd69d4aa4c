// Updates the metrics and chart markers from precomputed data whenever the threshold changes.

const getElement = (id) => document.getElementById(id);
const sliderData = JSON.parse(getElement("slider-data").textContent);
const { initialThreshold, thresholds, entryIndices, metricTexts, markerCoordinates } = sliderData;
const rangeInput = getElement("threshold-range");
const numberInput = getElement("threshold-number");

// Metrics are exact only at the precomputed thresholds, so any other `threshold` snaps to the nearest of them.
function findNearestIndex(threshold) {
  const getDistance = (index) => Math.abs(thresholds[index] - threshold);
  return thresholds.reduce((bestIndex, _, index) => (getDistance(index) < getDistance(bestIndex) ? index : bestIndex), 0);
}

// `isTyping` leaves the number input unchanged, so that a partly typed value is not overwritten.
function renderThreshold(threshold, { isTyping = false } = {}) {
  const thresholdIndex = findNearestIndex(threshold);
  const thresholdText = thresholds[thresholdIndex];
  const entryIndex = entryIndices[thresholdIndex];
  rangeInput.value = thresholdText;
  if (!isTyping) numberInput.value = thresholdText;
  getElement("command").textContent = `fraudline threshold ${thresholdText}`;
  for (const [name, texts] of Object.entries(metricTexts)) getElement(`metric-${name}`).textContent = texts[entryIndex];
  for (const [chartKey, coordinatesByAxis] of Object.entries(markerCoordinates)) {
    const [x, y] = coordinatesByAxis.map((coordinates) => coordinates[entryIndex]);
    const marker = getElement(`marker-${chartKey}`);
    marker.setAttribute("visibility", x === null || y === null ? "hidden" : "visible");
    marker.setAttribute("cx", x ?? 0);
    marker.setAttribute("cy", y ?? 0);
  }
}

rangeInput.addEventListener("input", () => renderThreshold(rangeInput.valueAsNumber));
numberInput.addEventListener("input", () => {
  if (numberInput.value) renderThreshold(numberInput.valueAsNumber, { isTyping: true });
});
numberInput.addEventListener("change", () => {
  renderThreshold(numberInput.value ? numberInput.valueAsNumber : initialThreshold);
});
for (const button of document.querySelectorAll("[data-threshold]")) {
  button.addEventListener("click", () => {
    renderThreshold(Number(button.dataset.threshold));
    getElement("slider").scrollIntoView({ block: "nearest" });
  });
}
renderThreshold(initialThreshold);
