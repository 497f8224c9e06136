// Submits the App manifest form automatically, and polls until a login or live check has finished.

const POLL_INTERVAL_MS = 1000;

function pollUntilFinished(url, onFinished) {
  const timer = setInterval(async () => {
    const { waiting } = await (await fetch(url)).json();
    if (waiting) return;
    clearInterval(timer);
    onFinished();
  }, POLL_INTERVAL_MS);
}

document.getElementById("manifest-form")?.submit();

if (document.getElementById("device")) {
  pollUntilFinished("/setup/login", () => location.replace("/setup/checks"));
}

if (document.getElementById("live-running")) {
  pollUntilFinished("/setup/live", () => {
    // This page may be the response to a form, which a reload must not submit again.
    history.replaceState(null, "", "/setup#live");
    location.reload();
  });
}
