// What is being looked at. The address holds it, so reload, back and bookmarks work.

import { clamp } from "./numbers.js";
import { DAY, SECOND, instantOf, parseTyped } from "./times.js";
import { namedLanguage } from "./words.js";

/**
 * @typedef {object} View
 * @property {boolean} isHealth
 * @property {string | null} product Null for the first.
 * @property {number | null} span How much time is in view. Null for the usual.
 * @property {number | null} end Null follows the latest data.
 * @property {[number, number] | null} prices Null follows the market.
 * @property {string | null} at The ladder's instant. Null for the latest book.
 */

export const SHORTEST_SPAN = 100;
export const LONGEST_SPAN = 3 * 366 * DAY;
/** Safari refuses more than three changes of the address a second. */
const WRITE_EVERY = 350;
/** Changes that follow each other this closely are one step back. */
const ONE_GESTURE = 700;

/** @type {View} */
export let view = fromAddress();
/** @type {(() => void)[]} */
const listeners = [];
let lastChange = -Infinity;
let pendingWrite = 0;

/** @returns {View} */
function fromAddress() {
  const query = new URLSearchParams(location.search);
  const text = (/** @type {string} */ name) => query.get(name) ?? "";
  // The `+` of a typed offset arrives as a space.
  const instant = (/** @type {string} */ name) =>
    parseTyped(text(name).replace(/(?<=:\S+) (?=\d\d:\d\d$)/, "+"), Date.now(), Date.now());
  const [from, to] = [Date.parse(instant("from") ?? ""), Date.parse(instant("to") ?? "")];
  const [low, high] = [parseFloat(text("low")), parseFloat(text("high"))];
  const span = clamp(from < to ? to - from : parseFloat(text("span")) * SECOND, SHORTEST_SPAN, LONGEST_SPAN);
  return {
    isHealth: text("page") === "health",
    product: text("product") || null,
    span: span || null,
    end: from < to ? to : null,
    prices: 0 <= low && low < high && high < Infinity ? [low, high] : null,
    at: instant("at"),
  };
}

/** Neither the chart nor the ladder is held at a time. */
export function followsLatest() {
  return view.end === null && view.at === null;
}

/** @param {Partial<View>} changes To the present view. */
export function addressOf(changes, language = namedLanguage) {
  const { isHealth, product, span, end, prices, at } = { ...view, ...changes };
  const query = new URLSearchParams();
  if (isHealth) query.set("page", "health");
  if (product) query.set("product", product);
  if (span && end !== null) {
    query.set("from", instantOf(end - span));
    query.set("to", instantOf(end));
  } else if (span) {
    query.set("span", String(span / SECOND));
  }
  if (prices) {
    query.set("low", String(prices[0]));
    query.set("high", String(prices[1]));
  }
  if (at) query.set("at", at);
  if (language) query.set("lang", language);
  return `?${query.toString().replaceAll("%3A", ":")}`;
}

/** @param {Partial<View>} changes */
export function change(changes) {
  const before = addressOf({});
  const isNewPlace = "isHealth" in changes || "product" in changes;
  const isNewStep = isNewPlace || performance.now() - lastChange > ONE_GESTURE;
  if (addressOf(changes) === before) return;
  if (isNewStep) writeAddress();
  view = { ...view, ...changes };
  lastChange = isNewPlace ? -Infinity : performance.now();
  if (isNewStep) history.pushState(null, "", addressOf({}));
  else pendingWrite ||= setTimeout(writeAddress, WRITE_EVERY);
  listeners.forEach((listener) => listener());
}

function writeAddress() {
  if (pendingWrite) history.replaceState(null, "", addressOf({}));
  cancelWrite();
}

function cancelWrite() {
  clearTimeout(pendingWrite);
  pendingWrite = 0;
}

/** @param {() => void} listener */
export function onChange(listener) {
  listeners.push(listener);
}

addEventListener("popstate", () => {
  cancelWrite();
  [view, lastChange] = [fromAddress(), -Infinity];
  listeners.forEach((listener) => listener());
});
