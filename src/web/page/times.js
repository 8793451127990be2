// Times in the viewer's zone. A time is a number of milliseconds. An instant is RFC 3339 text,
// because a message's time has more digits than a number holds.

import { language } from "./words.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** @type {[unit: string, length: number][]} */
const UNITS = [
  ["day", DAY],
  ["hour", HOUR],
  ["minute", MINUTE],
  ["second", SECOND],
  ["millisecond", 1],
];

/** @param {number} time */
export function instantOf(time) {
  return new Date(time).toISOString();
}

/** @param {string} instant */
export function timeOf(instant) {
  return Date.parse(instant) + Number(`0.${digitsBeyondMillis(instant) || 0}`);
}

/** @param {string} instant */
function digitsBeyondMillis(instant) {
  return /\.\d{3}(\d+)/.exec(instant)?.[1] ?? "";
}

/** What is added to UTC to get the viewer's time. @param {number} time */
export function zoneOffset(time) {
  return -new Date(time).getTimezoneOffset() * MINUTE;
}

/** `2027-01-04 09:30:15.250` @param {number} time */
export function toMillisecond(time) {
  return instantOf(time + zoneOffset(time))
    .slice(0, -1)
    .replace("T", " ");
}

/** @param {number} time */
export function toSecond(time) {
  return toMillisecond(time).slice(0, -4);
}

/** With every digit. @param {string} instant */
export function exactly(instant) {
  return toMillisecond(Date.parse(instant)) + digitsBeyondMillis(instant);
}

/** Such as `GMT+9`. @param {number} time */
export function zoneName(time) {
  const parts = new Intl.DateTimeFormat(language, { timeZoneName: "short" }).formatToParts(time);
  return parts.find((part) => part.type === "timeZoneName")?.value ?? "";
}

/** In the largest unit that fits. @param {number} length */
export function duration(length) {
  const [unit, size] = UNITS.find(([, size]) => length >= size) ?? ["millisecond", 1];
  return new Intl.NumberFormat(language, { style: "unit", unit, maximumFractionDigits: 1 }).format(
    length / size,
  );
}

/**
 * The instant that someone has typed, or null.
 * @param {string} typed
 * @param {number} now
 * @param {number} shown A time of day alone is on the day of this time.
 */
export function parseTyped(typed, now, shown) {
  const text = typed.normalize("NFKC").trim().toUpperCase().replaceAll("−", "-");
  const ago = /^-\s*(\d{1,4}(?:\.\d+)?)\s*([SMHD])$/.exec(text);
  if (ago) return instantOf(now - Number(ago[1]) * ({ S: SECOND, M: MINUTE, H: HOUR }[ago[2]] ?? DAY));
  // An export's microseconds, which are rounded down.
  if (/^\d{16}$/.test(text)) return instantOf(Number(text.slice(0, 13))).replace("Z", `${text.slice(13)}9Z`);

  const date = /(?:(\d{4})[-/年](\d\d?)[-/月](\d\d?)日?[ T]*)?/.source;
  const clock = /(?:(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?)? *(Z|[+-]\d\d:\d\d)?/.source;
  const found = text && new RegExp(`^${date}${clock}$`).exec(text);
  if (!found || !(found[1] || found[4])) return null;
  const [year, month, day, hour, minute, second] = found
    .slice(1, 7)
    .map((part) => (part ?? "0").padStart(2, "0"));
  const [fraction, zone] = [(found[7] ?? "").padEnd(3, "0"), found[8] ?? ""];
  const onDay = found[1] ? `${year}-${month}-${day}` : toSecond(shown).slice(0, 10);
  const time = Date.parse(`${onDay}T${hour}:${minute}:${second}.${fraction.slice(0, 3)}${zone}`);
  // A browser takes 30 February for a day in March.
  if (Number.isNaN(time) || !instantOf(Date.parse(onDay)).startsWith(onDay)) return null;
  return instantOf(time).replace("Z", `${fraction.slice(3)}Z`);
}
