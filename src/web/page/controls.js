// The buttons and fields under the chart, and the keys.

import { canvas, currentPlane } from "./chart.js";
import { find, link, make, row } from "./dom.js";
import { panPrice, panTime, showInstant, showLatest, zoomPrice, zoomTime } from "./moves.js";
import { pause, playOrPause, step } from "./player.js";
import { now, shownProduct } from "./recorder.js";
import { addressFor } from "./server.js";
import { DAY, HOUR, MINUTE, SECOND, duration, instantOf, parseTyped, toSecond } from "./times.js";
import { change, followsLatest, view } from "./view.js";
import { fill, words } from "./words.js";

const SPANS = [SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY];

const spans = find("span", HTMLSelectElement);
const jump = find("jump", HTMLInputElement);
const help = find("help", HTMLDivElement);
const downloads = find("downloads", HTMLDivElement);
/** Stands for a span that is none of the listed. */
const otherSpan = Object.assign(new Option(), { hidden: true });

const fit = () => change({ prices: null });

/** @type {Record<string, () => void>} */
const BUTTONS = {
  previous: () => step(-1),
  next: () => step(1),
  play: playOrPause,
  live: goLive,
  "zoom-in": () => zoomTime(1 / 2),
  "zoom-out": () => zoomTime(2),
  fit,
  go: goToTyped,
};

/** @type {Record<string, (() => void) | undefined>} */
const KEYS = {
  ArrowLeft: BUTTONS.previous,
  ArrowRight: BUTTONS.next,
  ShiftArrowLeft: () => panTime(-1 / 4),
  ShiftArrowRight: () => panTime(1 / 4),
  ArrowUp: () => panPrice(1 / 5),
  ArrowDown: () => panPrice(-1 / 5),
  ShiftArrowUp: () => zoomPrice(2 / 3),
  ShiftArrowDown: () => zoomPrice(3 / 2),
  "+": BUTTONS["zoom-in"],
  "=": BUTTONS["zoom-in"],
  "-": BUTTONS["zoom-out"],
  " ": playOrPause,
  Enter: showMiddle,
  l: goLive,
  f: fit,
  g: () => jump.select(),
  "?": () => help.togglePopover(),
};

function goLive() {
  pause();
  showLatest();
}

function showMiddle() {
  const plane = currentPlane();
  if (plane) showInstant(instantOf((plane.from + plane.to) / 2));
}

function goToTyped() {
  const plane = currentPlane();
  const instant = plane && parseTyped(jump.value, now(), Math.min(plane.to, now()));
  jump.setCustomValidity(instant ? "" : words.badTime);
  if (!jump.reportValidity() || !instant) return;
  showInstant(instant);
  // The arrow keys then step, and a phone's keyboard goes away.
  canvas.focus();
}

/** @param {KeyboardEvent} event */
function pressKey(event) {
  const { key, target } = event;
  const isWithin = (/** @type {string} */ selector) => target instanceof Element && target.matches(selector);
  const isTaken =
    isWithin("input, select") ||
    (isWithin("button, a") && [" ", "Enter"].includes(key)) ||
    (isWithin("[role=region]") && ["ArrowUp", "ArrowDown"].includes(key));
  const action =
    KEYS[
      key.startsWith("Arrow") && event.shiftKey ? `Shift${key}` : key.length > 1 ? key : key.toLowerCase()
    ];
  if (!action || isTaken || view.isHealth || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

function listDownloads() {
  const [plane, product] = [currentPlane(), shownProduct()];
  if (!plane || !product) return;
  const range = { from: instantOf(plane.from), to: instantOf(plane.to) };
  const kinds = { book: words.exportBook, snapshots: words.exportSnapshots, trades: words.exportTrades };
  const rows = Object.entries(kinds).map(([kind, text]) => {
    const path = `api/export/${kind}/${encodeURIComponent(product.name)}`;
    const links = ["CSV", "Parquet"].map((format) =>
      link(addressFor(`${path}.${format.toLowerCase()}`, range), format),
    );
    return row("", [text, ...links.map((link) => Object.assign(link, { download: "" }))]);
  });
  const title = fill(words.downloadTitle, toSecond(plane.from), toSecond(plane.to));
  downloads.replaceChildren(make("h2", "", title), make("table", "", ...rows));
}

export function listenToControls() {
  for (const [id, action] of Object.entries(BUTTONS))
    find(id, HTMLButtonElement).addEventListener("click", action);
  spans.append(otherSpan, ...SPANS.map((span) => new Option(duration(span), String(span))));
  spans.addEventListener("change", () => {
    const plane = currentPlane();
    if (plane) zoomTime(Number(spans.value) / (plane.to - plane.from));
  });
  jump.addEventListener("input", () => jump.setCustomValidity(""));
  jump.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && goToTyped());
  downloads.addEventListener("beforetoggle", listDownloads);
  help.append(
    make("h2", "", words.help),
    make("table", "", ...words.helpRows.map((cells) => row("", cells))),
  );
  addEventListener("keydown", pressKey);
}

/** Has the controls show the view. */
export function showControls() {
  const plane = currentPlane();
  if (!plane) return;
  const span = plane.to - plane.from;
  // Any change would close the list while someone is choosing.
  if (spans.value !== String(span)) {
    Object.assign(otherSpan, { text: duration(span), value: SPANS.includes(span) ? "" : String(span) });
    spans.value = String(span);
  }
  find("fit", HTMLButtonElement).ariaPressed = String(view.prices === null);
  find("live", HTMLButtonElement).ariaPressed = String(followsLatest());
}
