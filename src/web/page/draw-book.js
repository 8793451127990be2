// Draws the book: resting size, unknown depth, the best prices and the gaps.

import { BACK, DIM, GAP, INK, PANEL, SIDES, STRIPE, heatColour } from "./colours.js";
import { priceEdges, sizeOf, timeOfColumn } from "./grid.js";
import { figure, roughFigure } from "./numbers.js";
import { cause, fill, words } from "./words.js";

/** @import { Grid } from "./grid.js" */
/** @import { Plane } from "./plane.js" */
/** @typedef {CanvasRenderingContext2D} Pen */

const STRIPE_PIXELS = 8;

/** @type {WeakMap<Grid, OffscreenCanvas>} */
const images = new WeakMap();

/** A pixel for each cell, clear where nothing rests. @param {Grid} grid */
function imageOf(grid) {
  const columns = grid.quotes.length;
  const image = new ImageData(columns, grid.rows);
  const [pixels, colours] = [new Uint32Array(image.data.buffer), new Uint32Array(2 ** 16)];
  grid.cells.forEach((cell, index) => {
    if (!cell) return;
    if (!colours[cell]) {
      const [red, green, blue] = heatColour(sizeOf(cell) / grid.brightest);
      colours[cell] = red | (green << 8) | (blue << 16) | (255 << 24);
    }
    pixels[(grid.rows - 1 - (index % grid.rows)) * columns + Math.floor(index / grid.rows)] = colours[cell];
  });
  const canvas = new OffscreenCanvas(columns, grid.rows);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/** @param {Pen} pen @param {Plane} plane @param {Grid} grid */
export function drawResting(pen, plane, grid) {
  const image = images.get(grid) ?? imageOf(grid);
  images.set(grid, image);
  const [left, right] = [0, grid.quotes.length].map((column) => plane.x(timeOfColumn(grid, column)));
  const [bottom, top] = priceEdges(grid).map((price) => plane.y(price));
  pen.imageSmoothingEnabled = false;
  pen.drawImage(image, left, top, right - left, bottom - top);
}

/** @param {Pen} pen @param {Plane} plane @param {Grid} grid */
export function drawUnknownDepth(pen, plane, grid) {
  const tile = new OffscreenCanvas(STRIPE_PIXELS, STRIPE_PIXELS);
  const tilePen = tile.getContext("2d");
  if (!tilePen) return;
  tilePen.fillStyle = STRIPE;
  for (let x = 0; x < STRIPE_PIXELS; x++) tilePen.fillRect(x, STRIPE_PIXELS - 1 - x, 1.5, 1.5);
  pen.fillStyle = pen.createPattern(tile, "repeat") ?? STRIPE;
  grid.quotes.forEach((quote, column) => {
    if (!quote) return;
    const [, , bidCut, askCut] = quote;
    const [left, right] = [column, column + 1].map((edge) => Math.round(plane.x(timeOfColumn(grid, edge))));
    if (askCut !== null && askCut < plane.high) pen.fillRect(left, 0, right - left, plane.y(askCut));
    if (bidCut !== null && bidCut > plane.low)
      pen.fillRect(left, plane.y(bidCut), right - left, plane.height - plane.y(bidCut));
  });
}

/** @param {Pen} pen @param {Plane} plane @param {Grid} grid */
export function drawQuotes(pen, plane, grid) {
  SIDES.forEach((colour, side) => {
    pen.beginPath();
    grid.quotes.forEach((quote, column) => {
      const price = quote?.[side];
      if (!price) return;
      const [left, y] = [plane.x(timeOfColumn(grid, column)), plane.y(price)];
      if (grid.quotes[column - 1]?.[side]) pen.lineTo(left, y);
      else pen.moveTo(left, y);
      pen.lineTo(plane.x(timeOfColumn(grid, column + 1)), y);
    });
    // A dark edge keeps the line clear of bright cells.
    Object.assign(pen, { lineWidth: 3.5, strokeStyle: `${BACK}b0` }).stroke();
    Object.assign(pen, { lineWidth: 1.5, strokeStyle: colour }).stroke();
  });
}

/** @param {Pen} pen @param {Plane} plane @param {Grid} grid */
export function drawGaps(pen, plane, grid) {
  for (const [from, to, reason] of grid.gaps) {
    const [left, right] = [Math.max(plane.x(from), -1), Math.min(plane.x(to), plane.width + 1)];
    if (right <= left) continue;
    // The time before the first recording is no loss.
    pen.fillStyle = reason === "not_recorded" ? PANEL : GAP;
    pen.fillRect(left, 0, Math.max(right - left, 1), plane.height);
    if (right - left < 16) continue;
    const text = fill(words.gap, cause(reason));
    pen.save();
    pen.translate((left + right) / 2, plane.height / 2);
    if (pen.measureText(text).width > right - left - 12) pen.rotate(-Math.PI / 2);
    Object.assign(pen, { fillStyle: INK, textAlign: "center" });
    pen.fillText(text, 0, 0);
    pen.restore();
  }
}

/** @param {Pen} pen @param {Grid} grid */
export function drawColourScale(pen, grid) {
  const [title, left, top] = [fill(words.resting, figure(grid.tick)), 14, 14];
  const width = Math.ceil(Math.max(130, pen.measureText(title).width));
  pen.fillStyle = `${PANEL}f0`;
  pen.beginPath();
  pen.roundRect(left - 8, top - 8, width + 16, 50, 6);
  pen.fill();
  for (let x = 0; x < width; x++) {
    pen.fillStyle = `rgb(${heatColour(x / width).join(" ")})`;
    pen.fillRect(left + x, top + 15, 1.5, 7);
  }
  Object.assign(pen, { fillStyle: DIM, textAlign: "left" });
  pen.fillText(title, left, top + 4);
  pen.fillText("0", left, top + 32);
  pen.textAlign = "right";
  pen.fillText(`${roughFigure(grid.brightest)}+`, left + width, top + 32);
}
