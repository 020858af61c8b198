// Uses perf.html, a recording of `split`, and checks what it shows against reports of perf.data.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { drawn, press, startDrag, tableRows, withPage } from "./page.mjs";
/** @import { Page } from "playwright-core" */

/** @typedef {Record<string, string | number>} Row */

const AMOUNTS = ["count", "weight_ms", "weight_pct"];

/**
 * The report for the window and the idle switch that the page has now.
 * @param {Page} page
 * @param {string} flags
 * @returns {Promise<Row[]>}
 */
async function report(page, flags) {
  for (const end of ["from", "to"]) {
    const value = await page.inputValue(`#${end}`);
    if (value) flags += ` --${end} ${value}`;
  }
  if (await page.isChecked("#idle")) flags += " --idle";
  const text = execSync(`perfkit -q report --format json ${flags}`, { encoding: "utf8", maxBuffer: 1e9 });
  return text.trim().split("\n").map((line) => JSON.parse(line));
}

/** @type {(rows: Row[], field: string) => number} */
const total = (rows, field) => rows.reduce((sum, row) => sum + Number(row[field]), 0);

/**
 * Checks that a row of the page is the sum of some rows of a report, but for rounding.
 * @param {Record<string, string>} shown
 * @param {Row[]} rows
 * @param {string[]} fields
 */
function assertSum(shown, rows, fields) {
  for (const field of fields) {
    const error = Math.abs(Number(shown[field].replaceAll(",", "")) - total(rows, field));
    const rounding = field.endsWith("count") ? 0 : 0.0051 + 0.0005 * rows.length;
    assert(error <= rounding, `${field} of ${JSON.stringify(shown)} is ${total(rows, field)} in the report`);
  }
}

/** @param {Page} page */
async function compareTables(page) {
  for (const view of ["cpu", "cpu-stack", "process", "process-stack"]) {
    const [shown, rows] = [await tableRows(page, view), await report(page, `--view ${view}`)];
    assert(shown.length > 0, `${view} is empty`);
    /** @type {Record<string, string>[]} */
    const path = [];
    for (const line of shown) {
      path.splice(Number(line.level) - 1, Infinity, line);
      const [group, ...frames] = path;
      const prefix = frames.map(({ name }) => `${name.replaceAll(";", ":")};`).join("");
      const inGroup = (/** @type {Row} */ row) =>
        group.pid ? `${row.process} ${row.pid}` === `${group.name} ${group.pid}` : `CPU ${row.cpu}` === group.name;
      assertSum(line, rows.filter((row) => inGroup(row) && `${row.stack};`.startsWith(prefix)), AMOUNTS);
    }
  }
  const functions = await report(page, "--view functions");
  for (const line of await tableRows(page, "functions")) {
    const same = functions.filter((row) => row.function === line.function && (row.module ?? "") === line.module);
    assertSum(line, same, ["self_count", "total_count", "self_pct", "total_pct"]);
  }
  const samples = await report(page, "--view samples");
  (await tableRows(page, "samples")).forEach((line, at) => assertSum(line, [samples[at]], ["tid", "weight_pct"]));
}

await withPage("perf.html", async (page, url) => {
  await page.goto(url);
  await drawn(page);
  assert.match(await page.innerText("#health"), /\d+ lost.*\d+ truncated/s);
  await compareTables(page);

  await (await startDrag(page, 0.1))(0.7);
  await page.mouse.up();
  await press(page, "#idle", "Space");
  const from = Number(await page.inputValue("#from"));
  assert(from > 0 && Number(await page.inputValue("#to")) > from);
  await compareTables(page);
  await press(page, "#track", "ArrowRight");
  assert(Number(await page.inputValue("#from")) > from);

  await press(page, "#track", "1");
  const stacks = await report(page, "--view flame");
  const heavy = stacks.filter(({ stack }) => `${stack};`.includes(";heavy;"));
  await page.fill("#search", "^heavy$");
  await drawn(page);
  const [share, count] = (await page.innerText("#matched")).replaceAll(",", "").match(/[\d.]+/g) ?? [];
  assert(heavy.length > 0 && Number(count) === total(heavy, "count"));
  assert(Math.abs(Number(share) - (100 * total(heavy, "weight_ms")) / total(stacks, "weight_ms")) < 0.01);

  await page.click("#flame-canvas", { position: { x: 600, y: 28 } });
  await drawn(page);
  assert(await page.isVisible("#unzoom"));
  const [name, facts] = [await page.innerText("#flame-name"), await page.innerText("#flame-facts")];
  const zoomed = stacks.filter((row) => row.process === name && facts.endsWith(`pid ${row.pid}`));
  assert.equal(parseInt(facts.replaceAll(",", "")), total(zoomed, "count"));
  assert.equal(await page.$eval("#flame-cursor", (it) => it.style.left), "0px");
  await press(page, "#flame-canvas", "Escape");
  assert.equal(await page.innerText("#flame-name"), "all");

  await page.goto(url.replace(/perf\.html$/, "opened.html"));
  await drawn(page);
  assert.equal(await page.getAttribute("#view-process", "aria-selected"), "true");
  assert.equal(await page.inputValue("#from"), "0.1");
  const [only, ...others] = await tableRows(page, "process");
  assert.deepEqual(others, []);
  assertSum(only, await report(page, "--view process --comm split"), AMOUNTS);
});
