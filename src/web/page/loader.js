// Keeps the grid in step with the view. Live, it asks for the newest columns only.

import { askGrid, columnAt, priceEdges, timeOfColumn, withTail } from "./grid.js";
import { clamp } from "./numbers.js";
import { isBeingRecorded, now, shownTimes } from "./recorder.js";
import { MINUTE, SECOND } from "./times.js";
import { followsLatest, view } from "./view.js";

/** @import { Grid } from "./grid.js" */
/** @import { Product } from "./recorder.js" */

const MOST_COLUMNS = 1000;
const MOST_ROWS = 400;
/** A missed snapshot can turn this much covered time into a gap. */
const UNSETTLED = 20 * SECOND;
/** All is asked for this often, since a late link or an import can fill any gap. */
const RELOAD_EVERY = MINUTE;
/** The prices are chosen anew once a quote comes this near to an edge, as a share of the height. */
const NEAR_AN_EDGE = 0.04;

/** @type {{product: string, key: string, grid: Grid, loaded: number, updated: number} | null} */
let held = null;

/** @param {Product} product */
export function heldGrid(product) {
  return held?.product === product.name ? held.grid : null;
}

/** @param {Product} product @param {{width: number, height: number}} pixels */
export async function load(product, { width, height }) {
  const [{ from, to, span }, began] = [shownTimes(product), now()];
  const columns = clamp(Math.round(width), 50, MOST_COLUMNS);
  const rows = clamp(Math.round(height / 1.5), 20, MOST_ROWS);
  const isFollowing = followsLatest() && isBeingRecorded(product);
  const key = JSON.stringify([product.name, span, isFollowing || to, view.prices, columns, rows]);
  if (held?.key === key) {
    // What lies well in the past does not change, and a wide column hardly does.
    if (to < held.updated - UNSETTLED || began - held.updated < Math.min(held.grid.step / 20, 10 * SECOND))
      return;
    const longer =
      began - held.loaded < RELOAD_EVERY && (await lengthened(product, held.grid, held.updated, from, to));
    if (longer) {
      held = { ...held, grid: longer, updated: began };
      return;
    }
  }
  const grid = await askGrid(product.name, { from, to, prices: view.prices, columns, rows });
  held = { product: product.name, key, grid, loaded: began, updated: began };
}

/**
 * Null if it is better asked for whole.
 * @param {Product} product @param {Grid} grid @param {number} updated @param {number} from @param {number} to
 */
async function lengthened(product, grid, updated, from, to) {
  const last = columnAt(grid, to - 1);
  const changed = Math.min(columnAt(grid, updated - UNSETTLED), grid.quotes.length, last - 1);
  const first = Math.max(changed, columnAt(grid, from));
  const columns = last + 1 - first;
  if (first < 0 || first > grid.quotes.length || columns > MOST_COLUMNS || !grid.quotes.some(Boolean))
    return null;
  const tail = await askGrid(product.name, {
    from: timeOfColumn(grid, first),
    to: timeOfColumn(grid, last + 1),
    prices: [grid.low, grid.low + (grid.rows - 1) * grid.tick],
    columns,
    rows: grid.rows,
  });
  const [low, high] = priceEdges(grid);
  const margin = (high - low) * NEAR_AN_EDGE;
  const isNearAnEdge = (/** @type {number | null} */ price) =>
    price !== null && (price < low + margin || price > high - margin);
  const hasMovedOut = !view.prices && tail.quotes.some((quote) => quote?.slice(0, 2).some(isNearAnEdge));
  const fits = tail.step === grid.step && tail.rows === grid.rows && tail.tick === grid.tick;
  return fits && !hasMovedOut ? withTail(grid, tail, from) : null;
}
