// The review page: marks files as read, moves by keys, and follows the reader in the tree.
// The page can be read without this.

import { rowByArrow } from "./arrows.js";
import * as shortcuts from "./shortcuts.js";
import { keep, kept } from "./storage.js";

const main = document.querySelector("main");
const all = (selector) => [...main.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

// Files marked as read: for each one's key, the version that was read.

const query = new URLSearchParams(location.search);
const readName = ["read", location.pathname, query.get("old")].join(" ").trim();
let read = kept(readName, {});

const isRead = ({ dataset }) => read[dataset.key] === dataset.version;

function show() {
  if (!byId("review")) return;
  for (const each of all("[data-version]")) {
    each.classList.toggle("is-read", isRead(each));
    each.classList.toggle("is-stale", each.dataset.key in read && !isRead(each));
  }
  for (const file of all(".diff")) file.querySelector(".read").checked = isRead(file);
  const listed = all(".tree [data-version]");
  const where = byId("tree").querySelector(":scope > p") ? " in the tree" : "";
  byId("read-count").textContent = `${listed.filter(isRead).length} of ${listed.length}${where} read`;
  byId("use-keys").checked = shortcuts.areOn();
  showPlace();
}

function mark(file, asRead) {
  read = kept(readName, read);
  if (asRead) read[file.dataset.key] = file.dataset.version;
  else delete read[file.dataset.key];
  keep(readName, read);
  // A file stays open while the address names one of its lines.
  if (asRead && file.querySelector(":target")) location.replace(`#${file.id}`);
  show();
  if (file.getBoundingClientRect().top < 0) file.scrollIntoView();
}

// The reader's place: what has the focus if that is in sight, and otherwise the top of the window.

function focused() {
  const element = document.activeElement;
  if (!element?.closest(".diff")) return null;
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight ? element : null;
}

// A file that ends above this many pixels from the top is hidden behind the next one's header.
const HEADER_HEIGHT = 40;

function currentFile() {
  return focused()?.closest(".diff") ?? all(".diff").find((file) => file.getBoundingClientRect().bottom > HEADER_HEIGHT);
}

let placeShown;

function showPlace() {
  const tree = byId("tree");
  const link = tree?.querySelector(`[data-key="${currentFile()?.dataset.key}"]`);
  const before = tree?.querySelector("[aria-current]");
  if (!link || link === before) return;
  before?.removeAttribute("aria-current");
  link.setAttribute("aria-current", "true");
  if (link.dataset.key === placeShown) return;
  placeShown = link.dataset.key;
  const [inner, outer] = [link, tree].map((element) => element.getBoundingClientRect());
  if (inner.top < outer.top || inner.bottom > outer.bottom) tree.scrollTop += inner.top - outer.top - outer.height / 2;
}

function goTo(element) {
  element.scrollIntoView();
  (element.matches(".change") ? element.querySelector(".row") : element).focus({ preventScroll: true, focusVisible: true });
  showPlace();
}

// `step` is 1 or -1.
function neighbour(selector, step) {
  const choices = all(selector).filter((element) => element.offsetParent);
  if (step < 0) choices.reverse();
  const from = focused()?.closest(selector) ?? focused();
  const order = step > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  return choices.find((element) =>
    from ? from.compareDocumentPosition(element) & order : step * (element.getBoundingClientRect().top - 5) > 1,
  );
}

function move(selector, step, { turnsPage = true } = {}) {
  const next = neighbour(selector, step);
  const page = main.querySelector(`#pages-below [rel="${step > 0 ? "next" : "prev"}"]`);
  if (next) goTo(next);
  else if (page && turnsPage) location.href = `${page.href}#${step > 0 ? "first" : "last"}-file`;
  else if (step > 0 && turnsPage) byId("pages-below")?.scrollIntoView({ block: "nearest" });
}

main.addEventListener("keydown", (event) => {
  const row = event.target.matches(".row") && focused() && rowByArrow(event.target, event);
  if (!row) return;
  event.preventDefault();
  row.focus({ preventScroll: true, focusVisible: true });
  row.scrollIntoView({ block: "nearest" });
});

// After `move` has turned the page.
function arrive() {
  const file = { "#first-file": all(".diff")[0], "#last-file": all(".diff").at(-1) }[location.hash];
  if (!file) return;
  history.replaceState(null, "", `#${file.id}`);
  goTo(file);
}

function layOut(link) {
  document.cookie = `abreast-view=${link.dataset.view}; path=/; max-age=31536000; samesite=strict`;
  const file = currentFile();
  if (file && (focused() || file.getBoundingClientRect().top < HEADER_HEIGHT)) link.hash = file.id;
}

function filter(text) {
  const address = new URL(location.href);
  for (const name of ["page", "file", "whole", "part", "line", "find"]) address.searchParams.delete(name);
  if (text) address.searchParams.set("find", text);
  address.hash = "";
  location.href = address;
}

const KEYS = {
  j: () => move(".diff", 1),
  k: () => move(".diff", -1),
  n: () => move(".change", 1),
  p: () => move(".change", -1),
  "]": () => move(".note", 1, { turnsPage: false }),
  "[": () => move(".note", -1, { turnsPage: false }),
  r: (file = currentFile()) => {
    if (!file) return;
    mark(file, !isRead(file));
    goTo(file);
    if (isRead(file)) move(".diff", 1);
  },
  w: () => currentFile()?.querySelector(".extent")?.click(),
  s: () => main.querySelector("[data-view]:not([aria-current])").click(),
  "/": () => byId("find").focus(),
  "?": () => byId("keys").showModal(),
};

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (target.id === "find" && key === "Enter") return filter(target.value.trim());
  if (target.id === "find" && key === "Escape") return target.blur();
  if (!Object.hasOwn(KEYS, key) || !shortcuts.isShortcut(event) || !byId("review")) return;
  event.preventDefault();
  KEYS[key]();
});

main.addEventListener("change", ({ target }) => {
  if (target.matches(".read")) mark(target.closest(".diff"), target.checked);
  if (target.id === "use-keys") shortcuts.turn(target.checked);
});

main.addEventListener("click", ({ target }) => {
  if (target.closest("#show-keys")) byId("keys").showModal();
  if (target.id === "close-keys" || target.id === "keys") byId("keys").close();
  if (target.matches("[data-view]")) layOut(target);
});

// Side by side, a selection stays on the side where it began.
main.addEventListener("pointerdown", ({ target }) => {
  const side = target.closest(".row-pair .row")?.dataset.side;
  for (const each of ["old", "new"]) document.body.classList.toggle(`selecting-${each}`, side === each);
});

main.addEventListener("refreshed", show);
addEventListener("scroll", showPlace, { passive: true });
addEventListener("storage", () => {
  read = kept(readName, read);
  show();
});

document.documentElement.classList.add("has-script");
show();
arrive();
