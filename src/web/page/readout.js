// What is under the pointer, in words.

import { columnAt, sizeOf } from "./grid.js";
import { figure, roughFigure } from "./numbers.js";
import { SECOND, toMillisecond, toSecond } from "./times.js";
import { cause, fill, words } from "./words.js";

/** @import { Grid } from "./grid.js" */

/** @param {Grid} grid @param {number} time @param {number | null} price Null over the volume. */
export function describe(grid, time, price) {
  const lines = [grid.step < SECOND ? toMillisecond(time) : toSecond(time)];
  const column = columnAt(grid, time);
  const [quote, flow] = [grid.quotes[column], grid.trades[column]];
  const gap = grid.gaps.find(([from, to]) => from <= time && time < to);
  const row = price === null ? -1 : Math.round((price - grid.low) / grid.tick);
  const hasRow = row >= 0 && row < grid.rows;
  const middle = grid.low + row * grid.tick;
  if (hasRow) lines.push(`${words.price}  ${figure(middle)}`);
  if (gap) {
    lines.push(fill(words.gap, cause(gap[2])));
  } else if (quote) {
    const [bid, ask, bidCut, askCut] = quote;
    if (hasRow) {
      const size = sizeOf(grid.cells[column * grid.rows + row]);
      const isUnknown = middle < (bidCut ?? -Infinity) || middle > (askCut ?? Infinity);
      if (size > 0 || !isUnknown) lines.push(`${words.size}  ${isUnknown ? "≥ " : ""}${roughFigure(size)}`);
      if (isUnknown) lines.push(words.unknownDepth);
    }
    if (ask !== null) lines.push(`${words.ask}  ${figure(ask)}`);
    if (bid !== null) lines.push(`${words.bid}  ${figure(bid)}`);
  }
  if (flow) lines.push(`${words.bought}  ${roughFigure(flow[0])}   ${words.sold}  ${roughFigure(flow[1])}`);
  return lines.join("\n");
}
