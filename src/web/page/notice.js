// The badge and the line under it, which say whether what is shown is live, and why not.

import { find, showText } from "./dom.js";
import { LIVE_WITHIN, isLive, now, recorder, shownProduct } from "./recorder.js";
import { Refusal } from "./server.js";
import { toSecond } from "./times.js";
import { followsLatest, view } from "./view.js";
import { fill, words } from "./words.js";

const badge = find("badge", HTMLSpanElement);
const notice = find("notice", HTMLParagraphElement);
/** The last error of each task that is failing. @type {Map<string, unknown>} */
const errors = new Map();

/** What `oneAtATime` tells of a task's outcome. @param {string} task */
export function report(task) {
  return (/** @type {unknown} */ error) => {
    if (error) errors.set(task, error);
    else errors.delete(task);
    showNotice();
  };
}

/** @returns {["live" | "history" | "late" | "stopped" | "offline", string]} */
function state() {
  const product = shownProduct();
  if (!recorder.isReachable) return ["offline", words.lostConnection];
  if (recorder.refusal) return ["late", fill(words.refused, recorder.refusal)];
  if (recorder.products.length === 0) {
    return recorder.isRunning ? ["late", words.waitingForData] : ["stopped", words.emptyArchive];
  }
  if (!product) return ["history", fill(words.unknownProduct, view.product ?? "")];
  const end = toSecond(product.to);
  if (!recorder.isRunning) return ["stopped", fill(words.notRunning, end)];
  if (!product.is_recorded) return ["history", fill(words.notRecorded, product.name, end)];
  // The moment that a change of links takes is not worth moving the chart for.
  if (!isLive(product))
    return ["late", now() - product.to < LIVE_WITHIN ? "" : fill(words.nothingComes, end)];
  return [view.isHealth || followsLatest() ? "live" : "history", ""];
}

export function showNotice() {
  if (!recorder.isKnown && recorder.isReachable && !recorder.refusal) return;
  let [name, text] = state();
  const [error] = errors.values();
  if (error && name !== "offline") {
    text = error instanceof Refusal ? fill(words.refused, error.message) : words.lostConnection;
    if (name === "live") name = "late";
  }
  badge.dataset.state = name;
  showText(badge, words[name]);
  showText(notice, text);
  document.body.classList.toggle("offline", name === "offline");
}
