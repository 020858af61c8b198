// Spends the milliseconds of its argument in one chain of calls, which passes through a builtin.
// Three quarters are in `heavy`. With a second argument it prints its own backtrace first.
import { argv } from "node:process";

function spin(number, steps) {
  for (let step = 0; step < steps; step++) number = (number * 31 + step) | 0;
  return number;
}

function heavy(number) {
  return spin(number, 30_000) + 1;
}

function light(number) {
  return spin(number, 10_000) + 1;
}

let wantsBacktrace = argv.length > 3;

function größe(price) {
  if (wantsBacktrace) console.log(new Error().stack);
  wantsBacktrace = false;
  return heavy(price) + light(price);
}

class Cart {
  prices = new Map([[1, 2]]);

  total() {
    this.prices.forEach(größe);
  }
}

function main(milliseconds) {
  const cart = new Cart();
  let rounds = 0;
  for (const end = Date.now() + milliseconds; Date.now() < end; rounds++) cart.total();
  console.log("speed", (rounds * 1000) / milliseconds);
}

main(300);
console.log("warm 1");
main(Number(argv[2]));
