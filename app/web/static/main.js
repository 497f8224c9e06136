// Progressive enhancement: live updates, and controls that submit without a page reload.

import { updateRelativeTimes } from "./relative_time.js";
import { SIGNED_OUT_TEXT, startLiveUpdates } from "./live_updates.js";

const TOAST_MS = 5000;
const toast = document.getElementById("toast");
let toastTimer;

// A failure stays until it is clicked or replaced.
function showToast(message, isFailure = false) {
  toast.textContent = message.replaceAll("`", "");
  toast.classList.toggle("failed", isFailure);
  clearTimeout(toastTimer);
  if (!isFailure) toastTimer = setTimeout(() => (toast.textContent = ""), TOAST_MS);
}
toast.addEventListener("click", () => (toast.textContent = ""));

// The first click can remove its item, so the second of a double click would hit the next item.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});

// Arrow keys fire `change` on a closed <select>, so keyboard users confirm with Enter.
const picker = document.querySelector(".picker");
let isUsingArrowKeys = false;
picker.addEventListener("pointerdown", () => (isUsingArrowKeys = false));
picker.addEventListener("keydown", ({ key }) => {
  isUsingArrowKeys = key !== "Enter";
  if (!isUsingArrowKeys && !picker.repo.selectedOptions[0].defaultSelected) picker.submit();
});
picker.addEventListener("change", () => isUsingArrowKeys || picker.submit());

function describeFailure(status) {
  if (status === 401) return `Nothing was sent. ${SIGNED_OUT_TEXT}`;
  return `Janitor answered with status ${status}. What you typed is kept, so try again.`;
}

// Submit `data-control` forms with fetch. The response is JSON with `message` or `error`.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-control]")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const body = new URLSearchParams(new FormData(form, event.submitter));
  const item = form.closest("article.alert");
  form.ariaBusy = "true";
  try {
    const response = await fetch(form.action, { method: "POST", body, headers: { Accept: "application/json" } });
    const isJson = response.headers.get("content-type")?.includes("json");
    const result = isJson ? await response.json() : { error: describeFailure(response.status) };
    showToast(result.message ?? result.error, !response.ok);
    // Acting on an item of a list abandons what was typed into its other forms.
    if (response.ok) for (const sibling of item?.querySelectorAll("form") ?? [form]) sibling.reset();
  } catch {
    showToast("Janitor did not answer. What you typed is kept, so try again.", true);
  } finally {
    form.ariaBusy = null;
  }
});

document.querySelector("nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
updateRelativeTimes();
setInterval(updateRelativeTimes, 20_000);
document.addEventListener("patched", updateRelativeTimes);
startLiveUpdates();
