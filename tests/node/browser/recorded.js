// The page on a recording that has a wall of 500 among its bids, and a gap.
//   node recorded.js URL WALL_PRICE BOARDD [ITS_ARGUMENTS...]

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFile } from "node:fs/promises";
import { SCREENS, assertFits, eventually, ladder, launch, open, says } from "./chromium.js";

const [url, wall, program, ...options] = process.argv.slice(2);
const boardd = (...command) =>
  execFileSync(program, [...options, ...command], { encoding: "utf8", maxBuffer: 1e9, stdio: "pipe" });
const address = (page) => Object.fromEntries(new URL(page.url()).searchParams);
const spanOf = ({ from, to }) => Date.parse(to) - Date.parse(from);
const micros = boardd("export", "book", "FX_BTC_JPY")
  .split("\n")
  .slice(1, -1)
  .map((row) => row.split(",")[2]);
const messages = [...new Set(micros)];

function ladderEqualsTheCommand(page) {
  return eventually(async () => {
    const { bids, asks } = JSON.parse(
      boardd("book", "FX_BTC_JPY", "--json", "--depth", "50", "--at", address(page).at),
    );
    assert.deepEqual(await ladder(page), { bids, asks });
  });
}

async function typedTimesAndStepsGiveTheirBooks(page, screen) {
  const time = new Date(Number(messages[80].slice(0, 13)));
  const typed = time.toLocaleString("sv", { timeZone: SCREENS[screen].timezoneId });
  await page.fill("#jump", screen === "phone" ? typed.slice(11).replaceAll(":", "：") : typed);
  await page.press("#jump", "Enter");
  await says(page, "#ladder-time", new RegExp(`^${typed}.000$`));
  await ladderEqualsTheCommand(page);
  assert.ok((await page.locator("#trade-rows tr").count()) > 0);

  await page.fill("#jump", messages[80]);
  await page.click("#go");
  await says(page, "#ladder-time", new RegExp(`\\.${messages[80].slice(10)}9$`));
  const visited = [];
  for (const direction of ["next", "next", "previous"]) {
    const before = await page.innerText("#ladder-time");
    await (screen === "phone"
      ? page.tap(`#${direction}`)
      : page.keyboard.press(direction === "next" ? "ArrowRight" : "ArrowLeft"));
    await eventually(async () => assert.notEqual(await page.innerText("#ladder-time"), before));
    visited.push(await page.innerText("#ladder-time"));
    await ladderEqualsTheCommand(page);
  }
  assert.ok(visited[0] < visited[1] && visited[2] === visited[0], visited.join());

  await page.selectOption("#speed", "5");
  await page.click("#play");
  await eventually(() => assert.ok(Date.parse(address(page).at) > time.getTime() + 2000));
  await page.click("#play");
  await page.fill("#jump", "2021-02-30");
  await page.click("#go");
  assert.ok(await page.$eval("#jump", (field) => field.validationMessage.includes("09:30")));
}

async function theWallIsDrawnAtItsPrice(page, screen) {
  const from = Number(messages[20].slice(0, 13));
  const times = `from=${new Date(from).toISOString()}&to=${new Date(from + 20_000).toISOString()}`;
  await page.goto(`${url}?${times}&low=${wall - 1000}&high=${Number(wall) + 1000}`);
  // The row in which most pixels have the brightest colour.
  const y = await eventually(async () => {
    const rows = await page.$eval("#canvas", (canvas) => {
      const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d", {
        willReadFrequently: true,
      });
      copy.drawImage(canvas, 0, 0);
      const pixels = new Uint32Array(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer);
      const row = (y) => pixels.subarray(y * canvas.width, (y + 1) * canvas.width);
      return Array.from(
        { length: canvas.height },
        (_, y) => row(y).filter((pixel) => pixel === 0xfff4ffff).length / canvas.width,
      );
    });
    const most = Math.max(...rows);
    assert.ok(most > 0.6, `the brightest row has ${most}`);
    return (rows.indexOf(most) + rows.lastIndexOf(most) + 1) / 2 / (SCREENS[screen].deviceScaleFactor ?? 1);
  });
  const box = await page.locator("#canvas").boundingBox();
  await (screen === "phone"
    ? page.touchscreen.tap(box.x + 150, box.y + y)
    : page.mouse.click(box.x + 150, box.y + y));
  await says(page, "#readout", new RegExp(`${Number(wall).toLocaleString("en")}\\n\\S+ +50\\d\\n`));
  await ladderEqualsTheCommand(page);
}

async function pinch(page, y) {
  const touch = await page.context().newCDPSession(page);
  const fingers = (apart) => [
    { x: 150 - apart, y, id: 0 },
    { x: 150 + apart, y, id: 1 },
  ];
  await touch.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints: fingers(40) });
  await touch.send("Input.dispatchTouchEvent", { type: "touchMove", touchPoints: fingers(120) });
  await touch.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
}

async function zoomReloadAndBackKeepTheView(page, screen) {
  await page.reload();
  await ladderEqualsTheCommand(page);
  const [before, box] = [address(page), await page.locator("#canvas").boundingBox()];
  await page.mouse.move(box.x + 150, box.y + 200);
  await (screen === "phone" ? pinch(page, box.y + 200) : page.mouse.wheel(0, -500));
  await eventually(() => assert.ok(spanOf(address(page)) < spanOf(before) / 2));
  await page.waitForLoadState("networkidle");
  const zoomed = address(page);
  await page.reload();
  await ladderEqualsTheCommand(page);
  assert.deepEqual(address(page), zoomed);
  assert.equal(await page.$eval("#span", (list) => list.value), String(spanOf(zoomed)));

  await page.mouse.move(box.x + 200, box.y + 150);
  await page.mouse.down();
  await page.mouse.move(box.x + 120, box.y + 220, { steps: 3 });
  await page.mouse.up();
  await eventually(() =>
    assert.ok(address(page).from > zoomed.from && Number(address(page).low) > Number(zoomed.low)),
  );
  await eventually(async () => {
    if (spanOf(address(page)) !== spanOf(before)) await page.goBack();
    assert.deepEqual(address(page), before);
  });
  await eventually(async () => assert.equal(await page.$eval("#span", (list) => list.value), "20000"));
}

async function theViewIsDownloaded(page) {
  await page.click("[popovertarget=downloads]");
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#downloads a")]);
  const { from, to } = address(page);
  assert.equal(
    await readFile(await download.path(), "utf8"),
    boardd("export", "book", "FX_BTC_JPY", "--from", from, "--to", to),
  );
  await page.keyboard.press("Escape");
}

async function aGapLeadsToItsPlace(page) {
  await page.click("#to-health");
  await says(page, "#verdict", /boardd is not running/);
  const card = page.locator(".card", { hasText: /FX_BTC_JPY (board|板)/ });
  await card.locator("summary").click();
  await assertFits(page);
  await card.locator("a").first().click();
  await page.waitForSelector("#ladder tr.bid");
  await page.press("#canvas", "Enter");
  await says(page, "#ladder-note", /an imported capture breaks off|取り込んだ記録の途切れ/);
  assert.deepEqual(await ladder(page), { bids: [], asks: [] });
}

const browser = await launch();
try {
  for (const screen of Object.keys(SCREENS)) {
    const page = await open(browser, screen, url);
    await says(page, "#notice", screen === "phone" ? /記録が止まっている/ : /The recorder is not running/);
    await says(page, "#ladder-note", /not live|ライブではありません/);
    await assertFits(page);
    await typedTimesAndStepsGiveTheirBooks(page, screen);
    await theWallIsDrawnAtItsPrice(page, screen);
    await zoomReloadAndBackKeepTheView(page, screen);
    await theViewIsDownloaded(page);
    await aGapLeadsToItsPlace(page);
    await page.click("#to-language");
    await says(page, "#to-health", screen === "phone" ? /Health/ : /状態/);
    assert.deepEqual(page.complaints, []);
    await page.close();
  }
} finally {
  await browser.close();
}
