// On each `changed` event, fetches this page again and patches its `data-live` regions.
// A stream starts with the current version, so a reconnection needs no special handling.

import { patchNode } from "./dom_patch.js";

export const SIGNED_OUT_TEXT = "Signed out: the access key has changed. Open the URL that “janitor web” prints.";
const RETRY_MS = 1000;
const statusElement = document.getElementById("signal");
let renderedVersion = Number(document.body.dataset.version);
let latestVersion = renderedVersion;
let isRefreshing = false;
let source, retryTimer;

export function startLiveUpdates() {
  // Browsers allow six connections per origin, so only visible tabs keep a stream open.
  document.addEventListener("visibilitychange", connect);
  addEventListener("online", connect);
  connect();
}

function connect() {
  clearTimeout(retryTimer);
  source?.close();
  if (document.hidden) return;
  source = new EventSource("/live");
  source.addEventListener("error", handleDisconnect);
  source.addEventListener("changed", ({ data }) => {
    latestVersion = Number(data);
    refreshUntilCurrent();
  });
}

async function handleDisconnect() {
  const failedSource = source;
  failedSource.close();
  // An EventSource hides the status code, so ask for a static file, which needs the key too.
  const response = await fetch("/static/badge.svg", { method: "HEAD" }).catch(() => null);
  if (source !== failedSource) return;
  clearTimeout(retryTimer);
  if (response?.status === 401) {
    showConnectionStatus("lost signed-out", SIGNED_OUT_TEXT);
    addEventListener("focus", connect, { once: true });
    return;
  }
  showConnectionStatus("lost", "Reconnecting…");
  retryTimer = setTimeout(connect, RETRY_MS);
}

function showConnectionStatus(state, text) {
  if (statusElement.className === state) return;
  statusElement.className = state;
  statusElement.textContent = text;
}

async function refreshUntilCurrent() {
  if (isRefreshing) return;
  isRefreshing = true;
  try {
    while (renderedVersion !== latestVersion && document.querySelector("[data-live]")) {
      const targetVersion = latestVersion;
      await refreshPage();
      renderedVersion = targetVersion;
    }
    if (source.readyState === EventSource.OPEN) showConnectionStatus("live", "Live");
  } catch {
    handleDisconnect();
  } finally {
    isRefreshing = false;
  }
}

async function refreshPage() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.body.dataset.version) throw new Error("The response is not a dashboard page.");
  const focused = document.activeElement;
  document.dispatchEvent(new Event("patching"));
  for (const region of document.querySelectorAll("[data-live]")) {
    const newRegion = page.getElementById(region.id);
    if (newRegion) patchNode(region, newRegion);
  }
  if (!focused.isConnected) document.getElementById("main").focus({ preventScroll: true });
  document.dispatchEvent(new Event("patched"));
}
