// The HTTP client for the dashboard's API. Its error messages are suitable for display.

const GET_TIMEOUT_MS = 5_000;
const POST_TIMEOUT_MS = 60_000;

async function requestJson(path, timeoutMs, options) {
  const response = await fetch(`api/${path}`, { ...options, signal: AbortSignal.timeout(timeoutMs) }).catch(() => {
    throw new Error("The fraudline dashboard command has stopped or is unreachable.");
  });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Send a GET request to the API `path`, and return the decoded response. */
export const getJson = (path) => requestJson(path, GET_TIMEOUT_MS);

/** Send `body` as JSON in a POST request to the API `path`, and return the decoded response. */
export const postJson = (path, body) =>
  requestJson(path, POST_TIMEOUT_MS, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
