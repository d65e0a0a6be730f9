// Single keys as commands. The reader can turn them off, as they get in the way of speech input.

import { keep, kept } from "./storage.js";

export const areOn = () => kept("keys", true);
export const turn = (on) => keep("keys", on);

// Whether the key is meant for the page, and not for a field, a dialog or the browser.
export function isShortcut(event) {
  const { key, target } = event;
  const isTyping = target.isContentEditable || target.matches("textarea, select, input:not([type=checkbox])");
  // Some keyboards need AltGr or Option for a bracket.
  const isChord = event.metaKey || (event.ctrlKey && !event.getModifierState("AltGraph")) || (event.altKey && /\w/.test(key));
  return areOn() && !isTyping && !isChord && !document.querySelector("dialog[open]");
}
