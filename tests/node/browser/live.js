// The page behind its password, as a recorder starts and stops and then the server goes.
// It prints what it wants to happen next.
//   node live.js URL PASSWORD

import assert from "node:assert/strict";
import { SCREENS, assertFits, eventually, ladder, launch, open, says } from "./chromium.js";

const [url, password] = process.argv.slice(2);
const browser = await launch();
try {
  const httpCredentials = { username: "anyone", password };
  const pages = await Promise.all(
    Object.keys(SCREENS).map((screen) => open(browser, screen, url, { httpCredentials })),
  );
  const onEach = (check) => Promise.all(pages.map(check));
  await onEach((page) => says(page, "#notice", /No board has been recorded|板はまだ記録されていません/));

  console.log("start the recorder");
  await onEach(async (page) => {
    await says(page, "#badge", /LIVE|ライブ/);
    const picture = () => page.$eval("#canvas", (canvas) => canvas.toDataURL());
    for (let change = 0; change < 3; change++) {
      const [book, drawn] = [await ladder(page), await picture()];
      await eventually(async () => assert.notDeepEqual(await ladder(page), book));
      await eventually(async () => assert.notEqual(await picture(), drawn));
    }
    await eventually(async () => assert.ok(await page.isHidden("#notice")));
    await assertFits(page);
    await page.click("#previous");
    await says(page, "#badge", /HISTORY|過去/);
    await page.click("#live");
    await says(page, "#badge", /LIVE|ライブ/);
    await page.click("#to-health");
    await says(page, "#verdict", /Healthy|正常/);
    // The name of a stream that the test has put into the archive.
    await says(page, "#coverage", /<img src=x>/);
    await page.goBack();
  });

  console.log("silence the exchange");
  await onEach((page) => says(page, "#badge", /NO DATA|受信なし/));
  console.log("stop the recorder");
  await onEach(async (page) => {
    await says(page, "#notice", /The recorder is not running|記録が止まっている/);
    await says(page, "#ladder-note", /not live|ライブではありません/);
    assert.deepEqual(page.complaints, []);
  });
  console.log("stop the server");
  await onEach((page) => says(page, "#notice", /connection to boardd is lost|接続が切れました/));
} finally {
  await browser.close();
}
