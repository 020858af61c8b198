// Spends the milliseconds of its argument in a regular expression and in WebAssembly, in turns.
import { argv } from "node:process";

// One function, exported as `f`, that counts its argument down to 0.
const body = [0, 0x03, 0x40, 0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x0d, 0, 0x0b, 0x0b];
const sections = [
  [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
  [1, 5, 1, 0x60, 1, 0x7f, 0],
  [3, 2, 1, 0],
  [7, 5, 1, 1, 0x66, 0, 0],
  [10, body.length + 2, 1, body.length, ...body],
];
const { exports } = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(sections.flat())));

function match(end) {
  while (Date.now() < end) /(a+)+b/.test("a".repeat(16));
}

function count(end) {
  while (Date.now() < end) exports.f(1_000_000);
}

for (let turn = 0; turn < Number(argv[2]) / 100; turn++) {
  match(Date.now() + 50);
  count(Date.now() + 50);
  if (turn === 2) console.log("warm 1");
}
