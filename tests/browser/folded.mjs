// Uses a.html, made from folded stacks with a hostile name, from the keyboard.

import assert from "node:assert/strict";
import { drawn, press, tableRows, withPage } from "./page.mjs";

const HOSTILE = "</script><img src=x onerror=alert(1)>";

await withPage("a.html", async (page, url) => {
  await page.goto(url);
  await drawn(page);
  assert(await page.isHidden("#timeline"));
  await press(page, "#flame-canvas", "ArrowDown", "ArrowDown", "ArrowDown");
  assert.equal(await page.innerText("#flame-name"), HOSTILE);
  await press(page, "#inverted", "Space");
  await press(page, "#flame-canvas", "ArrowDown", "ArrowRight", "Enter");
  assert.equal(await page.innerText("#flame-name"), "f");
  assert.equal(await page.innerText("#flame-facts"), "1 sample · 25.00% of all");

  const totals = async () => (await tableRows(page, "functions")).map((row) => [row.function, row.total_pct]);
  assert.deepEqual(await totals(), [[HOSTILE, "75.00"], ["f", "25.00"], ["main", "100.00"]]);
  await press(page, "#sort-total_pct", "Enter", "Enter");
  assert.deepEqual(await totals(), [["f", "25.00"], [HOSTILE, "75.00"], ["main", "100.00"]]);
  await page.fill("#search", "alert(");
  assert.deepEqual(await totals(), [[HOSTILE, "75.00"]]);

  await tableRows(page, "samples");
  await press(page, "tr[aria-level]", "ArrowDown", "ArrowRight");
  assert.match(await page.innerText(".detail"), /\nf\nf\nmain$/);
  assert.equal(await page.locator("img").count(), 0);
});
