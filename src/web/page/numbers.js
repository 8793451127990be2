// Numbers as traders read them.

const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 8 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const figure = exact.format;
/** Three digits, which is what a cell of the heatmap holds. */
export const roughFigure = rough.format;

/**
 * Spells all of these with the same number of decimals, so that they line up.
 * @param {number[]} numbers
 */
export function alike(numbers) {
  const places = Math.max(0, ...numbers.map((number) => figure(number).split(".")[1]?.length ?? 0));
  return new Intl.NumberFormat("en", { minimumFractionDigits: places, maximumFractionDigits: places }).format;
}

/** Rounded down, so that 100% means all. @param {number} share */
export function percent(share) {
  return `${(Math.floor(share * 10_000) / 100).toFixed(2)}%`;
}

/** @param {number} count */
export function bytes(count) {
  return count < 2 ** 30 ? `${roughFigure(count / 2 ** 20)} MiB` : `${roughFigure(count / 2 ** 30)} GiB`;
}

/** @param {number} value @param {number} least @param {number} most */
export function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

/** The least of 1, 2 or 5 times a power of ten that is not below `least`. @param {number} least */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((digit) => digit * power >= least) ?? 10);
}
