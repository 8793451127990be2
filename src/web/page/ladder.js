// The book at one instant, and the trades before it.

import { find, make, row, showText } from "./dom.js";
import { alike, figure } from "./numbers.js";
import { isLive } from "./recorder.js";
import { ask } from "./server.js";
import { exactly, instantOf, toMillisecond } from "./times.js";
import { view } from "./view.js";
import { cause, fill, words } from "./words.js";

/** @import { Product } from "./recorder.js" */
/**
 * @typedef {[price: number, size: number]} Level
 * @typedef {object} Ladder
 * @property {string} time
 * @property {{bids: Level[], asks: Level[]} | null} book
 * @property {string | null} reason
 * @property {(number | null)[]} cuts
 * @property {[time: number, taker: string, price: number, size: number][]} trades
 */

const heading = find("ladder-time", HTMLHeadingElement);
const note = find("ladder-note", HTMLParagraphElement);
const scroller = find("ladder-scroll", HTMLDivElement);
const levelRows = find("ladder-rows", HTMLTableSectionElement);
const tradeRows = find("trade-rows", HTMLTableSectionElement);
/** What is shown, so that it is not asked for again. */
let shownKey = "";
/** How far the viewer has scrolled from the spread. */
let scrolled = 0;
let centre = 0;

/**
 * @param {Product} product @param {string | null} at @param {number} [step] -1 or 1, for the message next to it.
 * @returns {Promise<Ladder>}
 */
export async function askLadder(product, at, step) {
  return (await ask(`view/ladder/${encodeURIComponent(product.name)}`, { at, step })).json();
}

/** @param {Product} product */
export async function loadLadder(product) {
  const isOld = view.at === null && !isLive(product);
  const key = JSON.stringify([product.name, view.at ?? [product.to, isOld]]);
  if (key === shownKey) return;
  const ladder = await (isOld
    ? askLadder(product, instantOf(product.to + 1), -1)
    : askLadder(product, view.at));
  shownKey = ladder.book || ladder.reason ? key : "";
  heading.textContent = exactly(ladder.time);
  const absence = ladder.reason ? fill(words.gap, cause(ladder.reason)) : words.notYet;
  showText(note, !ladder.book ? absence : isOld ? words.notLive : "");
  showLevels(ladder);
  showTrades(ladder);
}

/** @param {Ladder} ladder */
function showLevels({ book, cuts }) {
  if (levelRows.rows.length > 0) scrolled = scroller.scrollTop - centre;
  if (!book) return levelRows.replaceChildren();
  const levels = [...book.bids, ...book.asks];
  const [price, size] = [0, 1].map((field) => alike(levels.map((level) => level[field])));
  const largest = Math.max(...levels.map((level) => level[1]));
  const [bids, asks] = [book.bids, book.asks].map((side, index) => {
    let total = 0;
    return side.flatMap((level) => {
      total += level[1];
      const line = row(index === 0 ? "bid" : "ask", [price(level[0]), size(level[1]), total.toFixed(3)]);
      line.style.setProperty("--share", `${(100 * level[1]) / largest}%`);
      return level[0] === cuts[index] ? [line, between(words.unknownDepth)] : [line];
    });
  });
  const [bid, ask] = [book.bids[0]?.[0], book.asks[0]?.[0]];
  const spread = between(
    bid && ask
      ? `${words.spread} ${price(ask - bid)} (${((2e4 * (ask - bid)) / (ask + bid)).toFixed(1)} bp)`
      : "",
  );
  levelRows.replaceChildren(...asks.reverse(), spread, ...bids);
  const wanted = spread.offsetTop - (scroller.clientHeight - spread.offsetHeight) / 2 + scrolled;
  scroller.scrollTop = wanted;
  centre = scroller.scrollTop - scrolled;
}

/** @param {string} text */
function between(text) {
  return make("tr", "between", Object.assign(make("td", "", text), { colSpan: 3 }));
}

/** @param {Ladder} ladder */
function showTrades({ trades }) {
  const price = alike(trades.map((trade) => trade[2]));
  const rows = trades.map(([time, taker, paid, size]) =>
    row(taker, [toMillisecond(time).slice(11), price(paid), figure(size)]),
  );
  tradeRows.replaceChildren(...rows);
}
