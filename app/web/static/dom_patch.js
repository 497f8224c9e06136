// Patches a DOM node to match `target`, preserving focus, input, scrolling and animations.
// Children are matched by id, or else by order. An element with `data-keep` is never patched.
// An element that holds unsent text outlives its removal from the page, until that text is cleared.

const CLIENT_STATE_ATTRIBUTES = new Set(["open", "aria-busy"]);
const STALE_NOTE = "This has changed since you began typing, and is no longer current. Your text is kept here.";

export function patchNode(current, target) {
  if (current.nodeType !== Node.ELEMENT_NODE) {
    if (current.nodeValue !== target.nodeValue) current.nodeValue = target.nodeValue;
  } else if (!current.hasAttribute("data-keep") && !current.isEqualNode(target)) {
    patchAttributes(current, target);
    patchChildren(current, target);
  }
}

function patchAttributes(current, target) {
  for (const name of new Set([...current.getAttributeNames(), ...target.getAttributeNames()])) {
    const value = target.getAttribute(name);
    if (CLIENT_STATE_ATTRIBUTES.has(name) || value === current.getAttribute(name)) continue;
    if (value === null) current.removeAttribute(name);
    else current.setAttribute(name, value);
  }
}

function patchChildren(current, target) {
  const getMatchKey = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? ""}`;
  const candidates = Map.groupBy([...current.childNodes].reverse(), getMatchKey);
  const pairs = [...target.childNodes].map((node) => [candidates.get(getMatchKey(node))?.pop(), node]);
  const staleNodes = new Set();
  for (const node of [...candidates.values()].flat()) {
    if (hasUnsentText(node)) staleNodes.add(markStale(node));
    else node.remove();
  }

  let cursor = current.firstChild;
  for (const [match, node] of pairs) {
    // Moving an element would blur it and restart its animations, so move the text nodes instead.
    const isElementMatch = match?.nodeType === Node.ELEMENT_NODE;
    while (staleNodes.has(cursor) || (isElementMatch && cursor.nodeType === Node.TEXT_NODE)) {
      const skipped = cursor;
      cursor = cursor.nextSibling;
      if (!staleNodes.has(skipped)) skipped.remove();
    }
    if (match && match === cursor) cursor = cursor.nextSibling;
    else current.insertBefore(match ?? node, cursor);
    if (match) patchNode(match, node);
  }
}

function hasUnsentText(node) {
  const fields = node.querySelectorAll?.("form :is(input:not([type]), textarea)") ?? [];
  const isBeingSent = node.matches?.("[aria-busy], :has([aria-busy])");
  return !isBeingSent && [...fields].some((field) => field.value.trim() && field.value !== field.defaultValue);
}

function markStale(element) {
  if (!element.querySelector(".stale-note")) {
    const note = Object.assign(document.createElement("p"), { className: "notice warn stale-note", role: "status", textContent: STALE_NOTE });
    element.prepend(note);
  }
  return element;
}
