// Where times and prices lie on the canvas, in CSS pixels.

const TIME_AXIS_HEIGHT = 24;
const VOLUME_SHARE = 0.15;
const DIGIT_WIDTH = 7;

export class Plane {
  /**
   * @param {{width: number, height: number}} canvas
   * @param {{from: number, to: number}} times
   * @param {[number, number]} prices
   */
  constructor(canvas, { from, to }, [low, high]) {
    this.from = from;
    this.to = to;
    this.low = low;
    this.high = high;
    this.canvas = canvas;
    /** Of the heatmap. The price axis is to its right, and the volume below it. */
    this.width = canvas.width - 10 * DIGIT_WIDTH - 6;
    this.volumeBottom = canvas.height - TIME_AXIS_HEIGHT;
    this.height = Math.round(this.volumeBottom * (1 - VOLUME_SHARE));
  }

  /** @param {number} time */
  x(time) {
    return ((time - this.from) / (this.to - this.from)) * this.width;
  }

  /** @param {number} price */
  y(price) {
    return ((this.high - price) / (this.high - this.low)) * this.height;
  }

  /** @param {number} x */
  time(x) {
    return this.from + (x / this.width) * (this.to - this.from);
  }

  /** @param {number} y */
  price(y) {
    return this.high - (y / this.height) * (this.high - this.low);
  }
}
