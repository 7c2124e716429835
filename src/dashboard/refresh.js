// Fetches the page again and again, and swaps in the parts that have changed.

const INTERVAL_MS = 500;
const PATIENCE_MS = 15_000;
let shownAt = Date.now();

/**
 * Changes as little as it can, so that a selection, a scroll position or a click in progress survives.
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  const oldParts = [...shown.childNodes];
  const newParts = [...fresh.childNodes];
  if (!shown.cloneNode().isEqualNode(fresh.cloneNode())) {
    shown.replaceWith(fresh);
    return;
  }
  newParts.forEach((part, index) => {
    const old = oldParts[index];
    if (!old) shown.append(part);
    else if (old instanceof Element && part instanceof Element) update(old, part);
    else if (!old.isEqualNode(part)) old.replaceWith(part);
  });
  for (const old of oldParts.slice(newParts.length)) old.remove();
}

/** @returns {Promise<void>} */
async function refresh() {
  const text = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((response) => response.text())
    .catch(() => "");
  const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("main");
  const shown = document.querySelector("main");
  if (shown && fresh) update(shown, fresh);
  if (fresh) shownAt = Date.now();
  const offline = document.getElementById("offline");
  if (offline) {
    offline.hidden = fresh !== null;
    const seconds = Math.round((Date.now() - shownAt) / 1000);
    offline.textContent = `The dashboard's server does not answer. This is what it showed ${seconds}s ago.`;
  }
  setTimeout(refresh, INTERVAL_MS);
}

setTimeout(refresh, INTERVAL_MS);
