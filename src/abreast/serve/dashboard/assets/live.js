// Keeps a page up to date: fetches it again, and changes only the nodes that differ, so that focus,
// selection, scrolling and open sections stay. Every page also works without this.

const main = document.querySelector("main");
const button = document.getElementById("live");
let paused = false;
let connected = true;
let version = "";

function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue === fresh.nodeValue) return;
    // Adding to a log keeps what is selected in it.
    if (fresh.nodeValue.startsWith(node.nodeValue)) node.appendData(fresh.nodeValue.slice(node.length));
    else node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value && name !== "open") node.setAttribute(name, value);
  }
  patchChildren(node, fresh);
}

// Other scripts mark the nodes that they add as `data-kept`.
const served = (node) => (node?.dataset?.kept === undefined ? node : served(node.nextSibling));

// An old node is never moved, as that would take the focus from it.
function patchChildren(parent, freshParent) {
  const byId = new Map([...parent.children].filter((child) => child.id).map((child) => [child.id, child]));
  let next = served(parent.firstChild);
  const dropUpTo = (stop) => {
    while (next !== stop) {
      const gone = next;
      next = served(next.nextSibling);
      byId.delete(gone.id);
      gone.remove();
    }
  };
  for (const fresh of [...freshParent.childNodes]) {
    const match = fresh.id ? byId.get(fresh.id) : next && !next.id ? next : null;
    if (match?.nodeName === fresh.nodeName) {
      dropUpTo(match);
      byId.delete(match.id);
      next = served(match.nextSibling);
      patch(match, fresh);
    } else {
      parent.insertBefore(fresh, next);
    }
  }
  dropUpTo(null);
}

const root = document.documentElement;
const isAtFoot = () => innerHeight + scrollY >= root.scrollHeight - 8;
const hasGrowingLog = () => Boolean(main.querySelector("[data-grows]"));

// Only the end of a log is on the page. For whoever has scrolled up in it, it keeps starting where it does now.
function addressToFetch() {
  const log = main.querySelector("[data-held-at]");
  return log && !(hasGrowingLog() && isAtFoot()) ? log.dataset.heldAt : location.href;
}

async function refresh() {
  const address = addressToFetch();
  const response = await fetch(address, { headers: { Accept: "text/html", ...(version && { "If-None-Match": version }) } });
  if (response.status === 304) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!fresh || response.status >= 500) throw new Error(`The server answered ${response.status}.`);
  if (paused || address !== addressToFetch()) return;
  const wasAtFoot = isAtFoot();
  version = response.headers.get("ETag");
  document.title = page.title;
  patch(main, fresh);
  main.dispatchEvent(new Event("refreshed"));
  if (wasAtFoot && hasGrowingLog()) scrollTo(0, root.scrollHeight);
}

function showState() {
  const state = paused ? "Paused" : connected ? "Live" : "Reconnecting";
  button.textContent = state;
  button.dataset.state = state;
  button.title = paused ? "Go on updating" : "Pause updates";
}

async function keepUpToDate() {
  let took = 0;
  for (;;) {
    // A page that is slow to make is asked for less often: the run needs the machine more.
    const pause = Math.max(1000 * main.dataset.refreshSeconds, Math.min(5 * took, 15000));
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (paused) continue;
    const started = performance.now();
    connected = await refresh().then(() => true, () => false);
    took = performance.now() - started;
    showState();
  }
}

button.addEventListener("click", () => {
  paused = !paused;
  showState();
});

// The clipboard is only there on localhost and over HTTPS. Elsewhere a click selects the command.
root.classList.toggle("can-copy", Boolean(navigator.clipboard));
main.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copy")) return;
  const copied = navigator.clipboard.writeText(target.previousElementSibling.textContent);
  target.textContent = await copied.then(() => "Copied", () => "Failed");
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

button.hidden = false;
showState();
keepUpToDate();
