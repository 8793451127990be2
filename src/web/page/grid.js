// The heatmap's data, as boardd sends it.

import { ask } from "./server.js";
import { instantOf } from "./times.js";

/**
 * @typedef {[from: number, to: number, reason: string]} Gap
 * @typedef {[bid: number | null, ask: number | null, bidCut: number | null, askCut: number | null]} Quote
 * @typedef {[bought: number, sold: number, buyPrice: number | null, sellPrice: number | null, low: number, high: number]} Flow
 *
 * @typedef {object} Grid
 * @property {number} start
 * @property {number} step
 * @property {number} low The price in the middle of the first row.
 * @property {number} tick
 * @property {number} rows
 * @property {number} brightest
 * @property {(Quote | null)[]} quotes One for each column. Null where the book is not known.
 * @property {(Flow | null)[]} trades
 * @property {Gap[]} gaps
 * @property {Gap[]} trade_gaps
 * @property {[from: number, to: number][]} unread_trades
 * @property {Uint16Array} cells Column by column.
 */

const STEPS_A_DOUBLING = 512;
const DOUBLINGS_BELOW_ONE = 32;

/**
 * @param {string} product
 * @param {{from: number, to: number, prices: [number, number] | null, columns: number, rows: number}} wanted
 * @returns {Promise<Grid>}
 */
export async function askGrid(product, { from, to, prices, columns, rows }) {
  const parameters = {
    from: instantOf(from),
    to: instantOf(to),
    low: prices?.[0],
    high: prices?.[1],
    columns,
    rows,
  };
  const buffer = await (await ask(`view/heatmap/${encodeURIComponent(product)}`, parameters)).arrayBuffer();
  const headLength = new Uint8Array(buffer).indexOf("\n".charCodeAt(0));
  const head = JSON.parse(new TextDecoder().decode(buffer.slice(0, headLength)));
  return { ...head, cells: new Uint16Array(buffer.slice(headLength + 1)) };
}

/** @param {number} cell */
export function sizeOf(cell) {
  return cell && 2 ** (cell / STEPS_A_DOUBLING - DOUBLINGS_BELOW_ONE);
}

/** @param {Grid} grid @param {number} time */
export function columnAt(grid, time) {
  return Math.floor((time - grid.start) / grid.step);
}

/** @param {Grid} grid @param {number} column */
export function timeOfColumn(grid, column) {
  return grid.start + column * grid.step;
}

/** @param {Grid} grid @returns {[number, number]} */
export function priceEdges({ low, tick, rows }) {
  return [low - tick / 2, low + (rows - 0.5) * tick];
}

/**
 * The grid from `from` on, with `tail` in place of its last columns. Both have the same rows.
 * @param {Grid} grid @param {Grid} tail @param {number} from
 * @returns {Grid}
 */
export function withTail(grid, tail, from) {
  const joint = columnAt(grid, tail.start);
  const first = Math.min(Math.max(0, columnAt(grid, from)), joint);
  const cells = new Uint16Array((joint - first) * grid.rows + tail.cells.length);
  cells.set(grid.cells.subarray(first * grid.rows, joint * grid.rows));
  cells.set(tail.cells, (joint - first) * grid.rows);
  /** @param {Gap[]} earlier @param {Gap[]} later */
  const join = (earlier, later) => {
    /** @type {Gap[]} */
    const gaps = earlier
      .filter(([start]) => start < tail.start)
      .map(([start, end, why]) => [start, Math.min(end, tail.start), why]);
    const last = gaps.at(-1);
    if (!last || last[1] !== later[0]?.[0] || last[2] !== later[0][2]) return [...gaps, ...later];
    last[1] = later[0][1];
    return [...gaps, ...later.slice(1)];
  };
  return {
    ...grid,
    start: timeOfColumn(grid, first),
    cells,
    quotes: [...grid.quotes.slice(first, joint), ...tail.quotes],
    trades: [...grid.trades.slice(first, joint), ...tail.trades],
    gaps: join(grid.gaps, tail.gaps),
    trade_gaps: join(grid.trade_gaps, tail.trade_gaps),
  };
}
