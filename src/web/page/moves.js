// Moving and zooming the view, whether by pointer, key or button.

import { currentPlane } from "./chart.js";
import { clamp, roundStep } from "./numbers.js";
import { latestTime, shownProduct } from "./recorder.js";
import { timeOf } from "./times.js";
import { LONGEST_SPAN, SHORTEST_SPAN, change, followsLatest, view } from "./view.js";

/** The price axis spans at least this share of the price. */
const NARROWEST = 2e-6;
/** Zooming to the right of this share of a live view keeps it live. */
const LIVE_SIDE = 0.85;

/** @param {number} from @param {number} span */
export function showTimes(from, span) {
  const product = shownProduct();
  if (!product) return;
  const end = clamp(from + span, product.from, latestTime(product) + span * 0.9);
  change({ span: Math.round(span), end: Math.round(end) });
}

/** @param {number} low @param {number} height */
export function showPrices(low, height) {
  const bounded = clamp(height, Math.max((low + height) * NARROWEST, 1e-6), 1e10);
  // Finer digits would only lengthen the address.
  const unit = Math.max(roundStep(bounded / 5000), 1e-8);
  const bottom = Math.max(0, low - (bounded - height) / 2);
  const [from, to] = [bottom, bottom + bounded].map((price) =>
    Number((Math.round(price / unit) * unit).toFixed(8)),
  );
  change({ prices: [from, to] });
}

/**
 * @param {number} factor Above 1 shows more.
 * @param {number} [anchor] The time that stays in its place. By default the ladder's, or the middle.
 */
export function zoomTime(factor, anchor) {
  const plane = currentPlane();
  if (!plane) return;
  const old = plane.to - plane.from;
  const span = Math.round(clamp(old * factor, SHORTEST_SPAN, LONGEST_SPAN));
  const cursor = view.at === null ? NaN : timeOf(view.at);
  const fixed = anchor ?? (plane.from < cursor && cursor < plane.to ? cursor : plane.from + old / 2);
  const share = (fixed - plane.from) / old;
  const staysLive = followsLatest() && (anchor === undefined || factor > 1 || share > LIVE_SIDE);
  if (staysLive) change({ span });
  else showTimes(fixed - share * span, span);
}

/** @param {number} factor @param {number} [anchor] The price that stays in its place. */
export function zoomPrice(factor, anchor) {
  const plane = currentPlane();
  if (!plane) return;
  const fixed = anchor ?? (plane.low + plane.high) / 2;
  showPrices(fixed - (fixed - plane.low) * factor, (plane.high - plane.low) * factor);
}

/** @param {number} share Of the view, towards later times. */
export function panTime(share) {
  const plane = currentPlane();
  if (plane) showTimes(plane.time(share * plane.width), plane.to - plane.from);
}

/** @param {number} share Of the view, towards higher prices. */
export function panPrice(share) {
  const plane = currentPlane();
  if (plane) showPrices(plane.low + share * (plane.high - plane.low), plane.high - plane.low);
}

/**
 * Shows the book at an instant, and holds the view still. The view moves if it must.
 * @param {string} at
 * @param {number} [share] How far from the left the instant is then.
 */
export function showInstant(at, share = 0.5) {
  const plane = currentPlane();
  if (!plane) return;
  const [time, span] = [timeOf(at), plane.to - plane.from];
  if (plane.from <= time && time <= plane.to) change({ at, span, end: plane.to });
  else change({ at, span, end: Math.round(time + (1 - share) * span), prices: null });
}

export function showLatest() {
  change({ at: null, end: null, prices: null });
}
