// Draws the axes, and the marks on them.

import { BACK, DIM, INK, LINE } from "./colours.js";
import { alike, clamp, roundStep } from "./numbers.js";
import { DAY, HOUR, MINUTE, SECOND, toMillisecond, zoneName, zoneOffset } from "./times.js";

/** @import { Plane } from "./plane.js" */
/** @typedef {CanvasRenderingContext2D} Pen */

const LABEL_SPACING = 22;
const PRICE_LABEL_PIXELS = 44;
const TIME_STEPS = [
  ...[10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 4, 7, 14, 28, 56, 112, 364].map((count) => count * DAY),
].sort((one, other) => one - other);

/** @param {number} time @param {number} step */
function timeLabel(time, step) {
  const [date, clock] = toMillisecond(time).split(" ");
  if (step >= DAY) return date;
  if (clock === "00:00:00.000") return date.slice(5);
  return step >= MINUTE ? clock.slice(0, 5) : step >= SECOND ? clock.slice(0, 8) : clock.slice(3);
}

/** @param {Pen} pen @param {Plane} plane */
export function drawAxes(pen, plane) {
  pen.fillStyle = LINE;
  pen.fillRect(plane.width, 0, 1, plane.volumeBottom);
  pen.fillRect(0, plane.height, plane.canvas.width, 1);
  pen.fillRect(0, plane.volumeBottom, plane.canvas.width, 1);

  const hasRoom = (/** @type {number} */ step) =>
    plane.x(plane.from + step) >= pen.measureText(timeLabel(1, step)).width + LABEL_SPACING;
  const step = TIME_STEPS.find(hasRoom) ?? Math.max(...TIME_STEPS);
  Object.assign(pen, { fillStyle: DIM, textAlign: "center" });
  for (let local = Math.ceil((plane.from + zoneOffset(plane.from)) / step) * step; ; local += step) {
    const time = local - zoneOffset(local - zoneOffset(local));
    if (time > plane.to) break;
    const [x, label] = [plane.x(time), timeLabel(time, step)];
    const half = pen.measureText(label).width / 2;
    pen.fillRect(Math.round(x), plane.volumeBottom, 1, 4);
    if (x > half && x < plane.width - half) pen.fillText(label, x, plane.volumeBottom + 14);
  }
  pen.textAlign = "left";
  pen.fillText(zoneName(plane.to), plane.width + 6, plane.volumeBottom + 14);
  if (step < DAY)
    pen.fillText(toMillisecond(plane.to).slice(0, 10), plane.width + 6, plane.volumeBottom - 10, 68);
}

/** @param {Pen} pen @param {Plane} plane @param {number[]} taken The heights of tags, which no label may touch. */
export function drawPriceLabels(pen, plane, taken) {
  const step = roundStep(plane.high - plane.price(PRICE_LABEL_PIXELS));
  const spell = alike([step]);
  Object.assign(pen, { fillStyle: DIM, textAlign: "left" });
  for (let index = Math.ceil(plane.low / step); index * step < plane.high; index++) {
    const y = plane.y(index * step);
    pen.fillRect(plane.width, Math.round(y), 4, 1);
    const isFree = y > 8 && y < plane.height - 8 && taken.every((tag) => Math.abs(tag - y) > 14);
    if (isFree) pen.fillText(spell(index * step), plane.width + 6, y, 68);
  }
}

/** A label on the price axis. @param {Pen} pen @param {Plane} plane @param {number} y @param {string} text @param {string} colour */
export function drawPriceTag(pen, plane, y, text, colour) {
  const middle = clamp(y, 8, plane.height - 8);
  pen.fillStyle = colour;
  pen.fillRect(plane.width + 1, middle - 8, plane.canvas.width - plane.width, 16);
  Object.assign(pen, { fillStyle: BACK, textAlign: "left" });
  pen.fillText(text, plane.width + 6, middle + 1, 68);
}

/** @param {Pen} pen @param {Plane} plane @param {number} x @param {number | null} y Null for the ladder's line. */
export function drawCursor(pen, plane, x, y) {
  if (x < 0 || x > plane.width) return;
  pen.fillStyle = y === null ? INK : `${INK}70`;
  pen.fillRect(Math.round(x), 0, 1, plane.volumeBottom);
  if (y !== null && y < plane.height) pen.fillRect(0, Math.round(y), plane.width, 1);
}
