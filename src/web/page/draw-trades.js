// Draws the trades: circles at their prices, and the volume below.

import { BACK, DIM, INK, SIDES, WARNING } from "./colours.js";
import { timeOfColumn } from "./grid.js";
import { roughFigure } from "./numbers.js";
import { MINUTE } from "./times.js";
import { words } from "./words.js";

/** @import { Grid } from "./grid.js" */
/** @import { Plane } from "./plane.js" */
/** @typedef {CanvasRenderingContext2D} Pen */
/** @typedef {{left: number, right: number, sizes: number[], notionals: number[], moments: number[]}} Group */

const CIRCLE_PIXELS = 9;
const BAR_PIXELS = 4;

/**
 * Adds up neighbouring columns until they are `pixels` wide. Each pair is of buys and of sells.
 * @param {Plane} plane @param {Grid} grid @param {number} pixels
 */
function grouped(plane, grid, pixels) {
  const length = grid.step * Math.ceil(pixels / (plane.x(grid.step) - plane.x(0)));
  /** @type {Map<number, Group>} */
  const groups = new Map();
  grid.trades.forEach((flow, column) => {
    const index = Math.floor(timeOfColumn(grid, column) / length);
    const [left, right] = [plane.x(index * length), plane.x((index + 1) * length)];
    if (!flow || right < 0 || left > plane.width) return;
    const group = groups.get(index) ?? { left, right, sizes: [0, 0], notionals: [0, 0], moments: [0, 0] };
    groups.set(index, group);
    for (const side of [0, 1]) {
      const size = flow[side] ?? 0;
      group.sizes[side] += size;
      group.notionals[side] += size * (flow[2 + side] ?? 0);
      group.moments[side] += size * plane.x(timeOfColumn(grid, column + 0.5));
    }
  });
  return [...groups.values()];
}

/** @param {Pen} pen @param {Plane} plane @param {Grid} grid */
export function drawTrades(pen, plane, grid) {
  // A wide column's book is one instant's, so this is what shows a spike within it.
  pen.fillStyle = `${INK}66`;
  grid.trades.forEach((flow, column) => {
    if (!flow || grid.step < MINUTE / 2) return;
    const [bottom, top] = [plane.y(flow[4]), plane.y(flow[5])];
    pen.fillRect(plane.x(timeOfColumn(grid, column + 0.5)) - 0.5, top, 1, bottom - top);
  });
  const circles = grouped(plane, grid, CIRCLE_PIXELS).flatMap(({ sizes, notionals, moments }) =>
    sizes.map((size, side) => ({ size, side, x: moments[side] / size, y: plane.y(notionals[side] / size) })),
  );
  circles.sort((one, other) => other.size - one.size);
  // Where all are alike, they stay small.
  const usual = circles[circles.length >> 2]?.size ?? 0;
  const [largest, widest] = [Math.max(circles[0]?.size ?? 0, 8 * usual), plane.width < 500 ? 10 : 15];
  Object.assign(pen, { lineWidth: 1, strokeStyle: `${BACK}aa` });
  for (const { size, side, x, y } of circles.filter(({ size }) => size > 0)) {
    pen.beginPath();
    pen.arc(x, y, Math.max(1.5, widest * Math.sqrt(size / largest)), 0, 2 * Math.PI);
    pen.fillStyle = `${SIDES[side]}b8`;
    pen.fill();
    pen.stroke();
  }
}

/** @param {Pen} pen @param {Plane} plane @param {Grid} grid */
export function drawVolume(pen, plane, grid) {
  const [top, bottom] = [plane.height + 18, plane.volumeBottom - 3];
  const groups = grouped(plane, grid, BAR_PIXELS);
  const most = Math.max(0, ...groups.map(({ sizes }) => sizes[0] + sizes[1]));
  for (const { left, right, sizes } of groups) {
    const [bought, sold] = sizes.map((size) => (size / most) * (bottom - top));
    const width = Math.min(right, plane.width) - left - 1;
    pen.fillStyle = `${SIDES[0]}c0`;
    pen.fillRect(left, bottom - bought, width, bought);
    pen.fillStyle = `${SIDES[1]}c0`;
    pen.fillRect(left, bottom - bought - sold, width, sold);
  }
  Object.assign(pen, { fillStyle: `${WARNING}99`, textAlign: "left" });
  for (const [from, to] of [...grid.trade_gaps, ...grid.unread_trades]) {
    const [left, right] = [Math.max(plane.x(from), 0), Math.min(plane.x(to), plane.width)];
    if (left < right) pen.fillRect(left, bottom + 1, Math.max(right - left, 1), 2);
  }
  pen.fillStyle = DIM;
  pen.fillText(grid.unread_trades.length > 0 ? words.unreadTrades : words.volume, 8, top - 8);
  if (most > 0) pen.fillText(roughFigure(most), plane.width + 6, top);
}
