// Updates texts such as "5 min ago" in the format of rendering.py, and shows local time on hover.

const TIME_UNITS = [[86400, "d"], [3600, "h"], [60, "min"]];
const localFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function updateRelativeTimes() {
  for (const time of document.querySelectorAll("time[data-style]")) {
    const timestamp = new Date(time.dateTime);
    const seconds = (Date.now() - timestamp) / 1000;
    const [unitSeconds, unit] = TIME_UNITS.find(([unitSeconds]) => seconds >= unitSeconds) ?? [];
    const elapsed = unitSeconds && `${Math.floor(seconds / unitSeconds)} ${unit}`;
    const text = time.dataset.style === "ago" ? (elapsed ? `${elapsed} ago` : "just now") : (elapsed ?? "under 1 min");
    if (time.textContent !== text) time.textContent = text;
    time.title = localFormat.format(timestamp);
  }
}
