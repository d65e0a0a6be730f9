// The buttons. Each opens a copy of its form, outside the live part of the page, so that what the person
// reads and what they send stay the same state.

import * as comments from "./comments.js";
import { call } from "./server.js";
import { keep, kept } from "./storage.js";

const [unlock, code, said] = ["unlock", "code", "said"].map((id) => document.getElementById(id));
const run = () => document.getElementById("actions")?.dataset.run;
const dialog = document.body.appendChild(document.createElement("dialog"));
dialog.className = "card action";
dialog.setAttribute("aria-labelledby", "action-title");

// A unit has one draft, so that an answer is still there when the unit has come to take a revision instead.
const draftOf = ({ dataset }) => `draft ${run()} ${dataset.label}`;

// A diff can change after it was read: on its page by a live update, or once the reader has left that.
const workOpened = ({ dataset }) => `opened ${run()} ${dataset.label}`;

function noteOpenedDiff() {
  const diff = document.getElementById("recipients");
  const isLaterPage = /[?&](page|file)=/.test(location.search);
  if (diff && !isLaterPage) keep(workOpened(diff), diff.dataset.work);
}

function warnOfChangedDiff(form) {
  const warning = form.querySelector(".outdated-diff");
  if (warning) warning.hidden = kept(workOpened(form), warning.dataset.work) === warning.dataset.work;
}

async function isUnlocked() {
  const { unlocked, refusal } = await call("state");
  unlock.hidden = unlocked || Boolean(refusal);
  return unlock.hidden;
}

async function open(template, unit) {
  const form = template.content.querySelector("form").cloneNode(true);
  if (!(await isUnlocked())) return code.focus();
  dialog.replaceChildren(form);
  if (form.elements.text) form.elements.text.value = kept(draftOf(form), "");
  comments.fill(form, unit ?? form.dataset.label);
  warnOfChangedDiff(form);
  dialog.showModal();
  // Never the button that acts, which a second press of Enter would hit.
  (form.elements.text ?? form.querySelector("[data-closes]")).focus();
}

// Nothing can be typed meanwhile, since it would be thrown away with the draft.
function setBusy(form, isBusy) {
  form.ariaBusy = isBusy ? "true" : null;
  for (const text of form.querySelectorAll("textarea")) text.readOnly = isBusy;
}

async function send(form) {
  if (form.ariaBusy) return;
  const [fields, refusal] = [new FormData(form), form.querySelector(".refusal")];
  const [text, sent] = [form.elements.text?.value ?? "", comments.shownIn(form)];
  setBusy(form, true);
  refusal.textContent = "";
  const answer = await call("act", {
    ...form.dataset,
    run: run(),
    text,
    repo: fields.get("repo") ?? "",
    into: fields.get("into") ?? "",
    flags: fields.getAll("flags"),
    comments: sent,
  });
  setBusy(form, false);
  if (answer.refusal) {
    refusal.textContent = answer.refusal;
    form.querySelector("[data-reloads]").hidden = false;
    if (!form.isConnected || !dialog.open) said.textContent = answer.refusal;
    return;
  }
  // The person may have written on meanwhile, behind the closed form or in another tab.
  if (kept(draftOf(form), "") === text) keep(draftOf(form), null);
  comments.forgetSent(sent);
  sessionStorage.setItem("abreast-said", answer.said);
  location.reload();
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-opens]")) open(target.nextElementSibling);
  if (target.matches("[data-closes]")) dialog.close();
  if (target.matches("[data-reloads]")) location.reload();
});

dialog.addEventListener("input", ({ target }) => target.name === "text" && keep(draftOf(target.form), target.value || null));
dialog.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) target.form?.requestSubmit();
});
dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.dataset.name) send(event.target);
});

unlock.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { key, refusal } = await call("unlock", { code: code.value });
  unlock.querySelector(".refusal").textContent = refusal ?? "";
  if (!key) return;
  keep("key", key);
  code.value = "";
  unlock.hidden = true;
  tell("Unlocked. The buttons work in this browser until you close abreast ui.");
});

function tell(text) {
  said.textContent = text;
  said.focus({ preventScroll: true });
}

said.addEventListener("blur", () => setTimeout(() => (said.textContent = ""), 4000));

comments.start(run, open);
noteOpenedDiff();
if (sessionStorage.getItem("abreast-said")) tell(sessionStorage.getItem("abreast-said"));
sessionStorage.removeItem("abreast-said");
if (!(await isUnlocked()) && document.activeElement === document.body) code.focus({ preventScroll: true });
