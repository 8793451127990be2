// What is known of the recorder, and so whether anything may be called live.

import { Refusal, ask } from "./server.js";
import { MINUTE, SECOND } from "./times.js";
import { clamp } from "./numbers.js";
import { view } from "./view.js";

/**
 * @typedef {object} Product
 * @property {string} name
 * @property {number} from
 * @property {number} to
 * @property {boolean} is_recorded
 * @property {number | null} arriving_from How far the recorder has committed, while it covers this board.
 */

/** A quiet market still has a snapshot every five seconds. */
export const LIVE_WITHIN = 8 * SECOND;
const PATIENCE = 5 * SECOND;
const USUAL_SPAN = 10 * MINUTE;
/** The share of the view that stays free to the right of the present. */
const HEADROOM = 0.03;

export const recorder = {
  /** @type {Product[]} */
  products: [],
  isKnown: false,
  isRunning: false,
  isReachable: true,
  /** Why boardd could not read the archive. */
  refusal: "",
};
/** The recorder's clock less this machine's, which may be wrong. */
let clockOffset = 0;

export async function askRecorder() {
  try {
    const answer = await (await ask("view/products", {}, PATIENCE)).json();
    clockOffset = answer.now - Date.now();
    Object.assign(recorder, { products: answer.products, isRunning: answer.is_running, isKnown: true });
    Object.assign(recorder, { isReachable: true, refusal: "" });
  } catch (error) {
    recorder.isReachable = error instanceof Refusal;
    recorder.refusal = error instanceof Refusal ? error.message : "";
  }
}

export function now() {
  return Date.now() + clockOffset;
}

export function shownProduct() {
  const wanted = view.product?.toUpperCase();
  return recorder.products.find(({ name }) => !wanted || name.toUpperCase() === wanted);
}

/** @param {Product} product */
export function isBeingRecorded(product) {
  return recorder.isRunning && product.is_recorded;
}

/** @param {Product} product */
export function isLive(product) {
  const isFresh = product.arriving_from !== null && now() - product.arriving_from < LIVE_WITHIN;
  return isFresh && recorder.isReachable && isBeingRecorded(product);
}

/** The present, or the end of a recording that does not go on. @param {Product} product */
export function latestTime(product) {
  return isBeingRecorded(product) && recorder.isReachable ? now() : product.to;
}

/** The times at the left and right edges. @param {Product} product */
export function shownTimes(product) {
  const span =
    view.span ?? clamp(Math.ceil((product.to - product.from) / MINUTE) * MINUTE, MINUTE, USUAL_SPAN);
  // A link may name an instant alone.
  const around = view.at === null ? null : Date.parse(view.at) + span / 2;
  const to = Math.round(view.end ?? around ?? latestTime(product) + span * HEADROOM);
  return { from: to - span, to, span };
}
