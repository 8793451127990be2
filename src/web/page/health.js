// The second view: the recorder's health, and what is covered.

import { find, link, make } from "./dom.js";
import { bytes, figure, percent } from "./numbers.js";
import { recorder } from "./recorder.js";
import { ask } from "./server.js";
import { MINUTE, SECOND, duration, toSecond } from "./times.js";
import { addressOf } from "./view.js";
import { cause, fill, words } from "./words.js";

/** @import { Gap } from "./grid.js" */
/**
 * @typedef {object} Status
 * @property {boolean} healthy
 * @property {boolean} maintenance
 * @property {string[]} problems
 * @property {{topic: string, text: string}[]} findings
 * @property {{topic: string, text: string, from: string, to: string | null}[]} troubles
 * @property {string | null} down_since
 * @property {{covered: number, gaps: number, restarts: number} | null} last_day
 * @property {number} archive_bytes
 * @property {number} disk_free_bytes
 * @property {number | null} disk_days_left
 * @property {Daemon | null} daemon
 *
 * @typedef {object} Daemon
 * @property {string} version
 * @property {number} uptime_secs
 * @property {{links: {name: string, connected: boolean}[]}} feed
 * @property {{lag_ms: number, error: string | null} | null} influx
 *
 * @typedef {object} Coverage
 * @property {string} product
 * @property {string} dataset
 * @property {number} from
 * @property {number} to
 * @property {number} covered
 * @property {number} unconfirmed
 * @property {string[]} parts
 * @property {number} gap_count
 * @property {Gap[]} gaps The latest.
 */

const verdict = find("verdict", HTMLElement);
const coverage = find("coverage", HTMLElement);

export async function loadHealth() {
  showStatus(await (await ask("api/status")).json());
  /** @type {Coverage[]} */
  const streams = await (await ask("view/coverage")).json();
  // It would take the focus, or fold the list, from someone who is reading it.
  if (coverage.querySelector("details[open], :focus")) return;
  coverage.replaceChildren(make("h2", "", words.coverage), ...streams.map(streamCard));
}

/** @param {{topic: string, text: string}} finding */
function worded({ topic, text }) {
  return words.topics[topic] ? `${words.topics[topic]}: ${text}` : text;
}

/** @param {Status} status */
function showStatus(status) {
  const title = !status.healthy ? words.unhealthy : status.maintenance ? words.inMaintenance : words.healthy;
  const findings = status.findings.map((found) =>
    make("p", status.problems.includes(found.text) ? "bad" : "warn", worded(found)),
  );
  const list = facts(status).flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]);
  const troubles = status.troubles.toReversed().map((trouble) => {
    const from = Date.parse(trouble.from);
    const length = trouble.to ? duration(Date.parse(trouble.to) - from) : words.ongoing;
    return make("li", "", make("span", "dim", `${toSecond(from)} (${length}) `), worded(trouble));
  });
  verdict.replaceChildren(
    make("h2", status.healthy ? "good" : "bad", title),
    make("div", "card", ...findings, make("dl", "facts", ...list)),
  );
  if (troubles.length > 0)
    verdict.append(make("h2", "", words.troubles), make("div", "card", make("ul", "", ...troubles)));
}

/** @param {Status} status */
function facts({ daemon, down_since, last_day, archive_bytes, disk_free_bytes, disk_days_left }) {
  /** @type {[string, string | Node][]} */
  const facts = [];
  if (down_since) facts.push([words.recorder, fill(words.downSince, toSecond(Date.parse(down_since)))]);
  if (daemon)
    facts.push([words.recorder, fill(words.upFor, daemon.version, duration(daemon.uptime_secs * SECOND))]);
  if (last_day)
    facts.push([
      words.lastDay,
      fill(words.lastDayText, percent(last_day.covered), last_day.gaps, last_day.restarts),
    ]);
  for (const { name, connected } of daemon?.feed.links ?? []) {
    facts.push([name, connected ? make("span", "good", words.linkUp) : make("span", "bad", words.linkDown)]);
  }
  if (daemon?.influx) {
    const { error, lag_ms } = daemon.influx;
    facts.push([
      "InfluxDB",
      error ? make("span", "bad", words.influxFailing) : fill(words.influxLag, duration(lag_ms)),
    ]);
  }
  facts.push([words.archive, bytes(archive_bytes)]);
  if (disk_days_left !== null)
    facts.push([words.disk, fill(words.diskText, bytes(disk_free_bytes), figure(disk_days_left))]);
  return facts;
}

/** @param {Coverage} stream */
function streamCard(stream) {
  const shares = [fill(words.covered, percent(stream.covered))];
  if (stream.unconfirmed > 0) shares.push(fill(words.unconfirmed, percent(stream.unconfirmed)));
  const name = `${stream.product} ${words.datasets[stream.dataset] ?? stream.dataset}`;
  const card = make(
    "div",
    "card",
    make("div", "spread", make("strong", "", name), make("span", "", shares.join(", "))),
    make("div", "bar", ...stream.parts.map((part) => make("span", part))),
    make("div", "spread dim", make("span", "", toSecond(stream.from)), make("span", "", toSecond(stream.to))),
  );
  if (stream.gap_count === 0) return card;
  const list = make("ul", "", ...stream.gaps.toReversed().map((gap) => gapItem(stream.product, gap)));
  if (stream.gap_count > stream.gaps.length) list.append(make("li", "dim", words.moreGaps));
  card.append(make("details", "", make("summary", "", fill(words.gaps, figure(stream.gap_count))), list));
  return card;
}

/** @param {string} product @param {Gap} gap */
function gapItem(product, [from, to, reason]) {
  const span = Math.round(Math.max(3 * (to - from), MINUTE));
  const place = addressOf({
    isHealth: false,
    product,
    span,
    end: Math.round((from + to + span) / 2),
    prices: null,
    at: null,
  });
  const hasBoard = recorder.products.some(({ name }) => name === product);
  return make(
    "li",
    "",
    hasBoard ? link(place, toSecond(from)) : toSecond(from),
    `, ${duration(to - from)}: ${cause(reason)}`,
  );
}
