// The canvas: puts the layers together, whenever anything has changed.

import { BACK, INK, SIDES } from "./colours.js";
import { find, showText } from "./dom.js";
import { drawAxes, drawCursor, drawPriceLabels, drawPriceTag } from "./draw-axes.js";
import { drawColourScale, drawGaps, drawQuotes, drawResting, drawUnknownDepth } from "./draw-book.js";
import { drawTrades, drawVolume } from "./draw-trades.js";
import { columnAt, priceEdges } from "./grid.js";
import { heldGrid } from "./loader.js";
import { clamp, figure } from "./numbers.js";
import { Plane } from "./plane.js";
import { describe } from "./readout.js";
import { shownProduct, shownTimes } from "./recorder.js";
import { timeOf } from "./times.js";
import { view } from "./view.js";

/** @import { Grid } from "./grid.js" */

export const canvas = find("canvas", HTMLCanvasElement);
const readout = find("readout", HTMLDivElement);
/** @type {{x: number, y: number} | null} */
let pointer = null;
let pendingFrame = 0;

/** Null while there is nothing to show. */
export function currentPlane() {
  const product = shownProduct();
  if (!product || view.isHealth || canvas.clientWidth === 0) return null;
  const grid = heldGrid(product);
  const size = { width: canvas.clientWidth, height: canvas.clientHeight };
  return new Plane(size, shownTimes(product), view.prices ?? (grid ? priceEdges(grid) : [0, 1]));
}

/** @param {{x: number, y: number} | null} place */
export function pointAt(place) {
  pointer = place;
  redraw();
}

export function redraw() {
  pendingFrame ||= requestAnimationFrame(() => {
    pendingFrame = 0;
    draw();
  });
}

function draw() {
  const [plane, product, pen] = [currentPlane(), shownProduct(), canvas.getContext("2d", { alpha: false })];
  if (!plane || !product || !pen) return;
  const [width, height] = [plane.canvas.width, plane.canvas.height].map((side) =>
    Math.round(side * devicePixelRatio),
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  Object.assign(pen, { fillStyle: BACK, font: "12px system-ui, sans-serif", textBaseline: "middle" });
  pen.fillRect(0, 0, width, height);
  drawAxes(pen, plane);
  const grid = heldGrid(product);
  if (!grid) return;

  pen.save();
  pen.beginPath();
  pen.rect(0, 0, plane.width, plane.height);
  pen.clip();
  for (const layer of [drawUnknownDepth, drawResting, drawQuotes, drawGaps, drawTrades])
    layer(pen, plane, grid);
  pen.restore();
  drawVolume(pen, plane, grid);
  const tags = drawBestPrices(pen, plane, grid).concat(pointer?.y ?? []);
  if (grid.quotes.some(Boolean) || grid.trades.some(Boolean)) drawPriceLabels(pen, plane, tags);
  if (grid.quotes.some(Boolean)) drawColourScale(pen, grid);
  if (view.at) drawCursor(pen, plane, plane.x(timeOf(view.at)), null);
  drawPointer(pen, plane, grid);
}

/**
 * Tags those at the right edge, and returns their heights.
 * @param {CanvasRenderingContext2D} pen @param {Plane} plane @param {Grid} grid
 */
function drawBestPrices(pen, plane, grid) {
  const [bid, ask] = grid.quotes.slice(0, Math.max(0, columnAt(grid, plane.to) + 1)).findLast(Boolean) ?? [];
  if (!bid || !ask || ask < plane.low || bid > plane.high) return [];
  const middle = plane.y((bid + ask) / 2);
  const heights = [Math.max(plane.y(bid), middle + 8), Math.min(plane.y(ask), middle - 8)];
  [bid, ask].forEach((price, side) => drawPriceTag(pen, plane, heights[side], figure(price), SIDES[side]));
  return heights;
}

/** @param {CanvasRenderingContext2D} pen @param {Plane} plane @param {Grid} grid */
function drawPointer(pen, plane, grid) {
  if (!pointer || pointer.x > plane.width || pointer.y > plane.volumeBottom) return showText(readout, "");
  const { x, y } = pointer;
  const price = y < plane.height ? plane.price(y) : null;
  drawCursor(pen, plane, x, y);
  if (price !== null) drawPriceTag(pen, plane, y, figure(Math.round(price / grid.tick) * grid.tick), INK);
  showText(readout, describe(grid, plane.time(x), price));
  // Above the pointer where there is room, since a finger hides what is below.
  const [width, height, away] = [readout.offsetWidth, readout.offsetHeight, 18];
  const left = x + away + width < plane.width ? x + away : x - away - width;
  const top = y > height + away ? y - away - height : y + away;
  readout.style.translate = `${clamp(left, 0, plane.canvas.width - width)}px ${top}px`;
}
