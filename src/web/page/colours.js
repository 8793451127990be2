// The chart's colours. `boardd plot` has the same.

export const BACK = "#0c0e16";
export const PANEL = "#131724";
export const LINE = "#272d42";
export const INK = "#d6dae4";
export const DIM = "#939bb1";
export const WARNING = "#f0be50";
export const GAP = "#453f3a";
export const STRIPE = "#3a3e4c";
/** Bids and buys, then asks and sells. */
export const SIDES = ["#3cdc82", "#ff5468"];

/** From no size to the largest. */
const RAMP = [
  [12, 14, 22],
  [20, 44, 98],
  [30, 104, 184],
  [112, 192, 232],
  [250, 222, 110],
  [255, 255, 244],
];
const GAMMA = 0.55;

/** Red, green and blue. @param {number} share Of the brightest size. */
export function heatColour(share) {
  const place = Math.min(share, 1) ** GAMMA * (RAMP.length - 1);
  const below = Math.min(Math.floor(place), RAMP.length - 2);
  return RAMP[below].map((from, channel) =>
    Math.round(from + (RAMP[below + 1][channel] - from) * (place - below)),
  );
}
