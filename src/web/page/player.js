// Steps the ladder by message, and plays it.

import { currentPlane } from "./chart.js";
import { find } from "./dom.js";
import { askLadder } from "./ladder.js";
import { showInstant, showLatest } from "./moves.js";
import { report } from "./notice.js";
import { isLive, shownProduct } from "./recorder.js";
import { oneAtATime } from "./server.js";
import { instantOf, timeOf } from "./times.js";
import { view } from "./view.js";
import { words } from "./words.js";

const FRAME_EVERY = 100;
/** A key that is held down must not go on stepping for long afterwards. */
const MOST_WAITING_STEPS = 10;

const button = find("play", HTMLButtonElement);
const speed = find("speed", HTMLSelectElement);
let timer = 0;
/** @type {number[]} */
const waitingSteps = [];

const takeSteps = oneAtATime(async () => {
  for (let direction; (direction = waitingSteps.shift());) {
    const [product, plane] = [shownProduct(), currentPlane()];
    if (!product || !plane) return;
    const from = view.at ?? instantOf(view.end === null ? product.to + 1 : (plane.from + plane.to) / 2);
    showInstant((await askLadder(product, from, view.at || view.end ? direction : -1)).time);
  }
}, report("ladder"));

/** @param {number} direction -1 or 1 */
export function step(direction) {
  pause();
  if (waitingSteps.length < MOST_WAITING_STEPS) waitingSteps.push(direction);
  takeSteps();
}

export function pause() {
  clearInterval(timer);
  timer = 0;
  button.textContent = words.play;
}

/** From the ladder's instant, or else from the left edge. */
export function playOrPause() {
  const [product, plane] = [shownProduct(), currentPlane()];
  if (timer || !product || !plane) return pause();
  let [time, last] = [view.at ? timeOf(view.at) : Math.max(plane.from, product.from), performance.now()];
  let shown = view.at;
  button.textContent = words.pause;
  timer = setInterval(() => {
    const current = shownProduct();
    // The viewer has gone elsewhere.
    if (current?.name !== product.name || view.at !== shown || view.isHealth) return pause();
    time += (performance.now() - last) * Number(speed.value);
    last = performance.now();
    if (time < current.to) return showInstant((shown = instantOf(time)), 0.1);
    pause();
    if (isLive(current)) showLatest();
  }, FRAME_EVERY);
}
