// Makes, runs and collects one function after another, and gives the thread the name of each.
import process from "node:process";

function run(name) {
  const made = (0, eval)(`(function ${name}() {
    let number = 0;
    for (let step = 0; step < 20000; step++) number = (number * 31 + step) | 0;
    return number;
  })`);
  process.title = name;
  for (const end = Date.now() + 20; Date.now() < end; ) made();
  process.title = "node";
}

for (let round = 1000; round < 1100; round++) {
  run(`made_${round}`);
  globalThis.gc();
}
