// Times the page in Chromium, and prints the median and the most.
//   node page.js first-picture|age URL

import { setTimeout as sleep } from "node:timers/promises";
import { launch, open, says } from "../../tests/node/browser/chromium.js";

const [measure, url] = process.argv.slice(2);

/** From the request for the page to the first heatmap on its canvas, with nothing cached. */
async function firstPicture(browser) {
  const times = [];
  for (let run = 0; run < 5; run++) {
    const page = await open(browser, "desktop", "about:blank");
    await page.addInitScript(() => {
      const { prototype } = globalThis.CanvasRenderingContext2D;
      const { drawImage } = prototype;
      prototype.drawImage = function (...parts) {
        drawImage.apply(this, parts);
        globalThis.firstPicture ??= performance.now();
      };
    });
    await page.goto(url);
    times.push(await (await page.waitForFunction(() => globalThis.firstPicture)).jsonValue());
    await page.close();
  }
  return times;
}

/** How long ago the message was received that the live ladder shows. It comes with the heatmap's last column. */
async function age(browser) {
  const [page, times] = [await open(browser, "desktop", url), []];
  await says(page, "#badge", /LIVE/);
  await sleep(3000);
  for (let look = 0; look < 500; look++) {
    times.push(
      await page.$eval(
        "#ladder-time",
        (heading) => Date.now() - Date.parse(heading.textContent.replace(" ", "T")),
      ),
    );
    await sleep(70);
  }
  return times;
}

const browser = await launch();
const times = (await (measure === "age" ? age : firstPicture)(browser)).sort((one, other) => one - other);
await browser.close();
console.log([times[times.length >> 1], times.at(-1)].map((time) => `${Math.round(time)} ms`).join(" | "));
