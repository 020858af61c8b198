// Calls C that calls back, in a worker thread, for the milliseconds of its argument.
import { writeSync } from "node:fs";
import { createRequire } from "node:module";
import { argv, cwd } from "node:process";
import { Worker, isMainThread, workerData } from "node:worker_threads";

const bridge = createRequire(import.meta.url)(`${cwd()}/bridge.node`);

function up() {
  let number = 0;
  for (let step = 0; step < 100_000; step++) number = (number * 31 + step) | 0;
  return number;
}

function cross(milliseconds) {
  for (const end = Date.now() + milliseconds; Date.now() < end; ) bridge.down(up);
}

if (isMainThread) new Worker(new URL(import.meta.url), { workerData: Number(argv[2]) });
else {
  cross(300);
  writeSync(1, "warm 1\n");
  cross(workerData);
}
