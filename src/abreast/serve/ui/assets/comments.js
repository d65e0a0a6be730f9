// Comments on the lines of a diff. The browser keeps each from its first letter, until it is sent or removed.

import { rowByArrow } from "./arrows.js";
import { call } from "./server.js";
import { isShortcut } from "./shortcuts.js";
import { keep, kept } from "./storage.js";

const main = document.querySelector("main");
const recipients = () => [...main.querySelectorAll("#recipients [data-unit]")];
const formFor = (unit) => recipients().find((each) => each.dataset.unit === unit)?.querySelector("template");
// Not where two candidates are compared: the old side is then not the unit's.
const canComment = () => recipients().length > 0 && !/[?&]old=/.test(location.search);
const counted = (number) => `${number} comment${number === 1 ? "" : "s"}`;
// Given by `start`.
let run, openForm;

// Text only ever becomes a text node. A live update leaves alone what is `data-kept`.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.dataset.kept = "";
  element.append(...children);
  return element;
}

const button = (text, onclick, className = "act") => make("button", { type: "button", className, onclick }, text);

// Each change starts from what is stored, since other tabs write there too.

const stored = () => kept(`comments ${run()}`, []);
const written = () => stored().filter((each) => each.text.trim());

function store(change) {
  const all = change(stored());
  keep(`comments ${run()}`, all.length ? all : null);
  show();
}

const amend = (id, fields) => store((all) => all.map((each) => (each.id === id ? { ...each, ...fields } : each)));

const forget = ({ id }) => store((all) => all.filter((each) => each.id !== id));

export function forgetSent(sent) {
  store((all) => all.filter((each) => !sent.some(({ id, text }) => id === each.id && text === each.text)));
}

// One comment, under its line or in the form that sends it.

function card(comment, ...more) {
  const place = `${comment.path}, ${comment.side === "old" ? "old " : ""}line ${comment.line}`;
  const text = make("textarea", { rows: 2, value: comment.text, ariaLabel: `Comment on ${place}` });
  text.oninput = () => amend(comment.id, { text: text.value });
  const remove = button("Remove", () => {
    leave(element);
    forget(comment);
  });
  const heading = make("p", {}, make("span", { className: "quiet" }, place), ...more, remove);
  const element = make("div", { className: "comment" }, heading, text);
  element.dataset.comment = comment.id;
  return element;
}

// Moves the focus out of a card: to its line, or to the rest of its form.
function leave(element) {
  const row = rowOf(stored().find(({ id }) => id === element.dataset.comment));
  if (element.closest("dialog")) element.closest("form").querySelector("textarea[name], [data-closes]").focus();
  else if (row) point(row, true);
}

function cardAtLine(comment) {
  const units = recipients().map(({ dataset }) => new Option(dataset.unit, dataset.unit));
  const choice = make("select", {}, ...units);
  choice.onchange = () => assign(comment.id, choice.value);
  const element = card(comment, units.length > 1 ? make("label", {}, "For ", choice) : "");
  element.onkeydown = ({ key, ctrlKey, metaKey }) => {
    if (key !== "Escape" && !(key === "Enter" && (ctrlKey || metaKey))) return;
    leave(element);
    if (!element.querySelector("textarea").value.trim()) forget(comment);
  };
  return element;
}

const assign = (id, unit) => amend(id, { unit, seen: formFor(unit)?.dataset.seen });

// Adds the comments for `unit` to a form that has just been opened.
export function fill(form, unit) {
  const unsent = form.querySelector(".unsent");
  if (unsent && written().length) unsent.textContent = `You have ${counted(written().length)} not yet sent.`;
  for (const comment of written().filter((each) => each.unit === unit)) {
    const isOld = form.dataset.seen && comment.seen !== form.dataset.seen;
    const element = card(comment, isOld ? make("span", { className: "tag outdated" }, "written on an earlier version") : "");
    element.firstChild.after(make("code", {}, comment.code));
    form.querySelector(".comments")?.append(element);
  }
}

export const shownIn = (form) => written().filter(({ id }) => form.querySelector(`[data-comment="${id}"]`));

// The page.

function rowOf(comment) {
  const row = comment?.page === location.pathname && document.getElementById(comment.row);
  return row && row.closest(".diff").dataset.version === comment.version ? row : null;
}

// Without what the page says beside it, such as that it has no line end.
function codeOf(row) {
  const parts = [...row.querySelector("code").childNodes].filter((node) => !node.matches?.(".aside"));
  return parts.map((node) => node.textContent).join("");
}

const tray = make("aside", { className: "tray", ariaLabel: "Your comments" });

function show() {
  const all = stored();
  updateCards(all);
  if (canComment()) {
    all.filter(rowOf).forEach(placeCard);
    for (const file of main.querySelectorAll(".diff:has(.row):not(:has(.comment-button))")) {
      file.querySelector(".tools").append(button("Comment", () => pointInto(file), "act comment-button"));
    }
  }
  showTray();
}

function updateCards(all) {
  for (const element of document.querySelectorAll("[data-comment]")) {
    const comment = all.find(({ id }) => id === element.dataset.comment);
    const text = element.querySelector("textarea");
    if (!comment || (main.contains(element) && !rowOf(comment))) element.remove();
    else if (text.value !== comment.text) text.value = comment.text;
  }
}

// A card that is under its line already is not moved, as that would take the focus from it.
function placeCard(comment) {
  const line = rowOf(comment).closest(".row-pair") ?? rowOf(comment);
  const element = main.querySelector(`[data-comment="${comment.id}"]`) ?? cardAtLine(comment);
  let before = element.previousElementSibling;
  while (before?.matches(".comment")) before = before.previousElementSibling;
  if (before !== line) line.after(element);
  for (const choice of element.querySelectorAll("select")) choice.value = comment.unit;
}

function showTray() {
  tray.hidden = !canComment() || !main.querySelector(".diff");
  const isOfRun = !location.pathname.includes("/units/");
  const units = written().map(({ unit }) => unit).filter((unit) => isOfRun || unit === recipients()[0]?.dataset.unit);
  const texts = [...new Set(units)].map((unit) => {
    const comments = counted(units.filter((each) => each === unit).length);
    return [unit, formFor(unit) ? `Send ${comments} to ${unit}` : `${comments} for ${unit}`];
  });
  if (tray.dataset.shows === String(texts)) return;
  tray.dataset.shows = texts;
  const opening = (unit) => () => openForm(formFor(unit) ?? document.getElementById("unsendable"), unit);
  const hint = make("p", { className: "quiet" }, "To comment on a line, click its number or press c.");
  tray.replaceChildren(...(texts.length ? texts.map(([unit, text]) => button(text, opening(unit), "act primary")) : [hint]));
}

async function begin(row) {
  const file = row.closest(".diff");
  const unit = recipients()[0].dataset.unit;
  const comment = {
    id: crypto.randomUUID(),
    page: location.pathname,
    row: row.id,
    version: file.dataset.version,
    commit: file.dataset.commit,
    path: row.dataset.path,
    side: row.dataset.side,
    line: Number(row.dataset.line),
    code: codeOf(row).slice(0, 400).toWellFormed(),
    unit,
    seen: formFor(unit)?.dataset.seen,
    text: "",
  };
  store((all) => [...all, comment]);
  main.querySelector(`[data-comment="${comment.id}"] textarea`).focus();
  if (recipients().length < 2) return;
  const author = await call("author", { ...comment, run: run(), repo: file.dataset.repo });
  if (formFor(author.unit) !== undefined) assign(comment.id, author.unit);
}

// One button stands at the line under the mouse. With the focus on it, the arrow keys move it.

const pointer = button("+", () => begin(pointer.parentNode), "pointer");

function point(row, takesFocus) {
  pointer.ariaLabel = `Comment on line ${row.dataset.line}: ${codeOf(row).slice(0, 200)}`;
  if (pointer.parentNode !== row) row.append(pointer);
  if (takesFocus) pointer.focus();
}

const rowsIn = (part, selector = ".row") => [...part.querySelectorAll(selector)].filter((row) => row.offsetParent);

function pointInto(part) {
  const rows = [...rowsIn(part, ".row.added, .row.removed"), ...rowsIn(part)];
  const row = rows.find((each) => each.getBoundingClientRect().top > 40) ?? rows[0];
  if (row) point(row, true);
}

pointer.onkeydown = (event) => {
  const row = rowByArrow(pointer.parentNode, event);
  if (!row) return;
  event.preventDefault();
  point(row, true);
};

function onKey(event) {
  const { key, target } = event;
  if (key !== "c" || !isShortcut(event) || !canComment()) return;
  event.preventDefault();
  if (target === pointer || target.matches(".row")) begin(target.closest(".row"));
  else pointInto(target.closest(".diff") ?? main);
}

export function start(currentRun, open) {
  [run, openForm] = [currentRun, open];
  main.after(tray);
  main.addEventListener("mousemove", ({ target }) => {
    const row = target.closest(".row");
    if (row && canComment() && !pointer.matches(":focus-visible")) point(row);
  });
  main.addEventListener("click", ({ target }) => target.matches(".row > i") && canComment() && begin(target.parentNode));
  main.addEventListener("refreshed", show);
  addEventListener("storage", show);
  addEventListener("keydown", onKey);
  store((all) => all.filter((each) => each.text.trim() || !rowOf(each)));
}
