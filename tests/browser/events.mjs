// Uses a.html, which has several events and waits, and checks the shares that cases.json lists.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { drawn, press, tableRows, withPage } from "./page.mjs";

/** @type {{event: string, hasWaits: boolean, window: string[], shares: Record<string, number>}[]} */
const cases = JSON.parse(readFileSync("cases.json", "utf8"));

await withPage("a.html", async (page, url) => {
  for (const { event, hasWaits, window, shares } of cases) {
    await page.goto(url);
    await drawn(page);
    await page.selectOption("#event", { label: event });
    assert(!(await page.isChecked("#state-sleeping")));
    await page.setChecked("#state-sleeping", hasWaits);
    for (const [at, end] of ["#from", "#to"].entries()) {
      await page.fill(end, window[at]);
      await page.evaluate(() => dispatchEvent(new Event("resize")));
      await drawn(page);
      assert.equal(await page.inputValue(end), window[at], "a redraw has wiped what was typed");
      await press(page, end, "Enter");
    }
    const selected = await page.innerText("#chosen");
    assert.equal(selected.includes("of a CPU"), event === "cpu-clock" || event === "cycles", selected);
    for (const [leaf, share] of Object.entries(shares)) {
      await page.fill("#search", leaf);
      await page.click("#view-flame");
      await drawn(page);
      const inGraph = parseFloat(await page.innerText("#matched"));
      const [row] = await tableRows(page, "functions");
      for (const shown of [inGraph, Number(row.self_pct)]) {
        assert(Math.abs(shown - share) < 0.011, `${event} ${window}: ${leaf} has ${shown}%, not ${share}%`);
      }
    }
    for (const view of ["cpu", "process-stack", "samples"]) {
      await tableRows(page, view);
      assert.equal(await page.innerText("#chosen"), selected);
    }
  }
});
