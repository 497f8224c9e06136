// Polls the page and replaces only `#live`, so that a comment being typed is preserved.
const liveRegion = document.getElementById("live");

async function refreshPage() {
  if (document.hidden) return;
  const html = await (await fetch(location.pathname)).text();
  const latest = new DOMParser().parseFromString(html, "text/html").getElementById("live");
  if (latest.innerHTML !== liveRegion.innerHTML) liveRegion.replaceChildren(...latest.childNodes);
}

if (liveRegion) {
  const timer = setInterval(() => refreshPage().catch(() => clearInterval(timer)), 1500);
}
