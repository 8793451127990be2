// Runs a scenario in Chromium, on a desktop and on a phone. Whatever reaches the console fails it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

export const SCREENS = {
  desktop: { viewport: { width: 1360, height: 800 }, locale: "en-US", timezoneId: "America/New_York" },
  phone: {
    viewport: { width: 375, height: 740 },
    locale: "ja-JP",
    timezoneId: "Asia/Tokyo",
    deviceScaleFactor: 2,
    hasTouch: true,
    isMobile: true,
  },
};

export function launch() {
  const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath });
}

/** The page gets `complaints`: the console's lines, and requests to anywhere but `url`. */
export async function open(browser, screen, url, options = {}) {
  const page = await (await browser.newContext({ ...SCREENS[screen], ...options })).newPage();
  page.setDefaultTimeout(60_000);
  page.complaints = [];
  page.on("console", (line) => page.complaints.push(line.text()));
  page.on("pageerror", (error) => page.complaints.push(error.stack));
  page.on(
    "request",
    (request) => request.url().startsWith(new URL(url).origin) || page.complaints.push(request.url()),
  );
  await page.goto(url);
  return page;
}

/** Retries a check until it passes. The limit ends a test that has failed, and measures nothing. */
export async function eventually(check) {
  for (const deadline = Date.now() + 60_000; ; await sleep(100)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export function says(page, selector, pattern) {
  return eventually(async () => assert.match(await page.innerText(selector), pattern));
}

/** The ladder as `book --json` has it. */
export function ladder(page) {
  const side = (name) =>
    page.$$eval(`#ladder tr.${name}`, (rows) =>
      rows.map((row) => [0, 1].map((cell) => Number(row.cells[cell].textContent.replaceAll(",", "")))),
    );
  return Promise.all([side("bid"), side("ask")]).then(([bids, asks]) => ({ bids, asks: asks.reverse() }));
}

export async function assertFits(page) {
  assert.ok(
    await page.evaluate(() => document.documentElement.scrollWidth <= screen.width),
    "it scrolls sideways",
  );
}
