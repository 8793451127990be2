// Drag, wheel, pinch and click on the canvas.

import { canvas, currentPlane, pointAt } from "./chart.js";
import { panTime, showInstant, showPrices, showTimes, zoomPrice, zoomTime } from "./moves.js";
import { clamp } from "./numbers.js";
import { pause } from "./player.js";
import { instantOf } from "./times.js";
import { LONGEST_SPAN, SHORTEST_SPAN, change, view } from "./view.js";

/** @import { Plane } from "./plane.js" */
/** @typedef {{x: number, y: number}} Point */

/** A pointer that has moved less has clicked. */
const CLICK_PIXELS = 5;
/** A drag that is nearly level leaves the prices to follow the market. */
const LEVEL_PIXELS = 30;
/** Fingers that are closer in one direction do not zoom in it. */
const PINCH_PIXELS = 50;
const ZOOM_A_PIXEL = 0.002;
const PIXELS_A_LINE = 30;

/** @type {Map<number, Point>} */
const pointers = new Map();
/** As things were when the number of pointers last changed. @type {{plane: Plane, points: Point[]} | null} */
let start = null;
let hasMoved = false;

/** @param {MouseEvent} event @returns {Point} */
function pointOf(event) {
  const { left, top } = canvas.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

function begin() {
  const plane = currentPlane();
  start = plane && pointers.size > 0 ? { plane, points: [...pointers.values()] } : null;
}

/** @param {Plane} plane @param {Point} from @param {Point} to */
function drag(plane, from, to) {
  const [span, height] = [plane.to - plane.from, plane.high - plane.low];
  const [right, down] = [to.x - from.x, to.y - from.y];
  if (from.x > plane.width) {
    const stretched = height * Math.exp(down * 3 * ZOOM_A_PIXEL);
    return showPrices(plane.low - (stretched - height) / 2, stretched);
  }
  if (from.y > plane.volumeBottom) {
    const stretched = clamp(span * Math.exp(right * 3 * ZOOM_A_PIXEL), SHORTEST_SPAN, LONGEST_SPAN);
    return showTimes(plane.to - stretched, stretched);
  }
  if (view.end !== null || Math.abs(right) > LEVEL_PIXELS / 2) showTimes(plane.time(-right), span);
  if (view.prices || Math.abs(down) > Math.max(LEVEL_PIXELS, Math.abs(right) / 3)) {
    showPrices(plane.low + (down / plane.height) * height, height);
  }
}

/** @param {Plane} plane @param {Point[]} from @param {Point[]} to */
function pinch(plane, from, to) {
  /** @param {"x" | "y"} axis @param {Point[]} points */
  const apart = (axis, [one, other]) => Math.abs(one[axis] - other[axis]);
  /** @param {"x" | "y"} axis @param {Point[]} points */
  const middle = (axis, [one, other]) => (one[axis] + other[axis]) / 2;
  /** @param {"x" | "y"} axis @param {"x" | "y"} other */
  const factor = (axis, other) => {
    const counts = apart(axis, from) >= Math.min(PINCH_PIXELS, apart(other, from));
    return counts ? Math.max(apart(axis, from), 10) / Math.max(apart(axis, to), 10) : 1;
  };
  const span = clamp((plane.to - plane.from) * factor("x", "y"), SHORTEST_SPAN, LONGEST_SPAN);
  showTimes(plane.time(middle("x", from)) - (middle("x", to) / plane.width) * span, span);
  if (view.prices || factor("y", "x") !== 1) {
    const height = (plane.high - plane.low) * factor("y", "x");
    showPrices(plane.price(middle("y", from)) - (1 - middle("y", to) / plane.height) * height, height);
  }
}

/** @param {PointerEvent} event */
function move(event) {
  const point = pointOf(event);
  if (!start || !pointers.has(event.pointerId)) return pointAt(point);
  pointers.set(event.pointerId, point);
  const [from] = start.points;
  hasMoved ||= pointers.size > 1 || Math.hypot(point.x - from.x, point.y - from.y) > CLICK_PIXELS;
  if (!hasMoved) return;
  pointAt(null);
  if (pointers.size > 1) pinch(start.plane, start.points, [...pointers.values()]);
  else drag(start.plane, from, point);
}

/** @param {PointerEvent} event */
function release(event) {
  const [plane, point] = [currentPlane(), pointOf(event)];
  const isClick = pointers.delete(event.pointerId) && event.type === "pointerup" && !hasMoved;
  if (isClick && plane && point.x <= plane.width) {
    pause();
    showInstant(instantOf(plane.time(point.x)));
    pointAt(point);
  }
  begin();
}

/** @param {WheelEvent} event */
function turnWheel(event) {
  const [plane, { x, y }] = [currentPlane(), pointOf(event)];
  if (!plane) return;
  event.preventDefault();
  const [right, down] = [event.deltaX, event.deltaY].map(
    (delta) => delta * (event.deltaMode ? PIXELS_A_LINE : 1),
  );
  // A pinch on a trackpad comes as small turns with Ctrl, and Shift turns the wheel sideways.
  const factor = Math.exp(clamp((down || right) * ZOOM_A_PIXEL * (event.ctrlKey ? 5 : 1), -1, 1));
  if (event.shiftKey || x > plane.width) zoomPrice(factor, plane.price(y));
  else if (Math.abs(right) > Math.abs(down)) panTime(right / plane.width);
  else zoomTime(factor, plane.time(x));
}

export function listenToGestures() {
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    hasMoved = pointers.size > 0;
    pointers.set(event.pointerId, pointOf(event));
    begin();
  });
  canvas.addEventListener("pointermove", move);
  canvas.addEventListener("pointerup", release);
  canvas.addEventListener("pointercancel", release);
  canvas.addEventListener("pointerleave", (event) => event.pointerType === "touch" || pointAt(null));
  canvas.addEventListener("dblclick", () => change({ prices: null }));
  canvas.addEventListener("wheel", turnWheel, { passive: false });
}
