// Spends the milliseconds of its argument in one chain of calls.
import { argv } from "node:process";

function inner(number) {
  for (let step = 0; step < 100_000; step++) number = (number * 31 + step) | 0;
  return number;
}

function outer(milliseconds) {
  let number = 0;
  for (const end = Date.now() + milliseconds; Date.now() < end; ) number = inner(number);
  return number;
}

outer(Number(argv[2]));
