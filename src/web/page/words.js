// The viewer's language: the address's, or else the browser's.

import { english } from "./english.js";
import { japanese } from "./japanese.js";

export const namedLanguage = new URLSearchParams(location.search).get("lang");
export const language = (namedLanguage ?? navigator.language).startsWith("ja") ? "ja" : "en";
export const words = language === "ja" ? japanese : english;

/** @param {string} text @param {...(string | number)} values */
export function fill(text, ...values) {
  return text.replace(/\{(\d)\}/g, (_, index) => String(values[Number(index)]));
}

/** @param {string} reason */
export function cause(reason) {
  return words.reasons[reason] ?? reason;
}

/** Gives the page's fixed elements their texts and labels. */
export function translatePage() {
  /** @param {string | null} key */
  const text = (key) => String(words[/** @type {keyof typeof words} */ (key)]);
  document.documentElement.lang = language;
  for (const element of document.querySelectorAll("[data-text]")) {
    element.textContent = text(element.getAttribute("data-text"));
  }
  for (const element of document.querySelectorAll("[data-label]")) {
    element.ariaLabel = text(element.getAttribute("data-label"));
    if (element.matches("button, select")) element.setAttribute("title", element.ariaLabel);
    if (element instanceof HTMLInputElement) element.placeholder = element.ariaLabel;
  }
}
