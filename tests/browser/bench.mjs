// Prints, as JSON, the milliseconds that a viewer takes to open and to follow each step of a drag.

import { drawn, startDrag, withPage } from "./page.mjs";

await withPage(process.argv[2], async (page, url) => {
  /** @param {() => Promise<unknown>} action */
  const timed = async (action) => {
    const start = performance.now();
    await action();
    await drawn(page);
    // The frame after the one that changed the page comes once that one is painted.
    await page.evaluate(() => new Promise(requestAnimationFrame));
    return performance.now() - start;
  };
  const open = await timed(() => page.goto(url));
  /** @type {[string, number[]][]} */
  const drags = [];
  for (const tab of await page.getByRole("tab").all()) {
    await timed(() => tab.click());
    const moveTo = await startDrag(page, 0.02);
    const steps = [];
    for (let step = 0; step < 9; step++) steps.push(await timed(() => moveTo(0.8 + step / 50)));
    await page.mouse.up();
    drags.push([await tab.innerText(), steps]);
  }
  console.log(JSON.stringify({ open, drags }));
});
