// Starts the page, and keeps its parts in step with the view and the recorder.

import { canvas, currentPlane, redraw } from "./chart.js";
import { listenToControls, showControls } from "./controls.js";
import { find } from "./dom.js";
import { listenToGestures } from "./gestures.js";
import { loadHealth } from "./health.js";
import { loadLadder } from "./ladder.js";
import { load } from "./loader.js";
import { report, showNotice } from "./notice.js";
import { askRecorder, isBeingRecorded, recorder, shownProduct } from "./recorder.js";
import { oneAtATime } from "./server.js";
import { addressOf, change, onChange, view } from "./view.js";
import { language, translatePage } from "./words.js";

/** The recorder commits once a second. */
const POLL_EVERY = 400;
/** Without a commit, a gap may still be growing, or a request have failed. */
const REFRESH_EVERY = 3000;

const products = find("product", HTMLSelectElement);
const tabs = [find("to-board", HTMLAnchorElement), find("to-health", HTMLAnchorElement)];
let lastRefresh = 0;

const refreshChart = oneAtATime(async () => {
  const [product, plane] = [shownProduct(), currentPlane()];
  if (product && plane) await load(product, plane).then(redraw);
}, report("chart"));

const refreshLadder = oneAtATime(async () => {
  const product = shownProduct();
  if (product && !view.isHealth) await loadLadder(product);
}, report("ladder"));

const refreshHealth = oneAtATime(async () => (view.isHealth ? loadHealth() : undefined), report("health"));

function showHeader() {
  const [names, shown] = [recorder.products.map(({ name }) => name), shownProduct()?.name];
  if (names.join() !== [...products.options].map(({ value }) => value).join()) {
    products.replaceChildren(...names.map((name) => new Option(name, name)));
  }
  if (products.value !== shown) products.value = shown ?? "";
  products.hidden = names.length === 0;
  tabs.forEach((tab, index) => {
    tab.href = addressOf({ isHealth: index === 1 });
    tab.ariaCurrent = view.isHealth === (index === 1) ? "page" : null;
  });
  find("to-language", HTMLAnchorElement).href = addressOf({}, language === "ja" ? "en" : "ja");
  document.title = shown ? `${shown} · boardd` : "boardd";
}

function refresh() {
  lastRefresh = performance.now();
  find("board", HTMLElement).hidden = view.isHealth || !shownProduct();
  find("health", HTMLElement).hidden = !view.isHealth;
  showHeader();
  showNotice();
  showControls();
  redraw();
  if (recorder.isReachable) [refreshChart, refreshLadder, refreshHealth].forEach((task) => task());
}

/** A tab that nobody sees asks for nothing. */
async function poll() {
  for (;;) {
    const state = () =>
      JSON.stringify([recorder.isReachable, recorder.isRunning, view.isHealth || shownProduct()]);
    const before = state();
    if (!document.hidden) {
      await askRecorder();
      if (state() !== before || performance.now() - lastRefresh > REFRESH_EVERY || lastRefresh === 0)
        refresh();
    }
    const product = shownProduct();
    const isBusy = product && isBeingRecorded(product) && recorder.isReachable && !view.isHealth;
    await new Promise((resolve) => setTimeout(resolve, isBusy ? POLL_EVERY : 3 * POLL_EVERY));
  }
}

translatePage();
listenToControls();
listenToGestures();
onChange(refresh);
products.addEventListener("change", () => change({ product: products.value, prices: null }));
tabs.forEach((tab, index) => {
  tab.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    change({ isHealth: index === 1 });
  });
});
new ResizeObserver(() => recorder.isKnown && refresh()).observe(canvas);
// These go by the clock, so nothing stays marked as live while a request hangs or a phone sleeps.
setInterval(showNotice, POLL_EVERY);
document.addEventListener("visibilitychange", showNotice);
poll();
