// Chooses samples and clips them to the window, by the rules of `perfkit report`.

/** @import { Recording } from "./recording.js" */

/** @typedef {{from: number, to: number, idle: boolean, states: string[]}} Filter */
/**
 * @typedef {object} Chosen
 * @property {Recording} data
 * @property {Uint32Array} samples those that count, in time order
 * @property {Float64Array} clipped each one's weight inside the window, by its number
 * @property {number} count
 * @property {number} weight
 * @property {number} whole the weight that is 100%: the window's length, or without times the total
 */
/** @typedef {{frames: Uint32Array, state: number, count: number, weight: number}} StackSum */

/** @type {{samples: Uint32Array, clipped: Float64Array} | undefined} */
let room;

/**
 * The result holds until the next call: fresh memory would cost a drag more than the sums do.
 * @param {Recording} data
 * @param {Filter} filter
 * @returns {Chosen}
 */
export function choose(data, { from, to, idle, states }) {
  const wanted = data.states.map((state) => states.includes(state));
  const { state, idle: isIdle, weight: weights, count: counts, time, span } = data;
  room ??= { samples: new Uint32Array(data.samples), clipped: new Float64Array(data.samples) };
  const { samples, clipped } = room;
  let size = 0;
  let count = 0;
  let weight = 0;
  for (let sample = 0; sample < samples.length; sample++) {
    if (!wanted[state[sample]] || (isIdle[sample] && !idle)) continue;
    let inside = weights[sample];
    if (span) {
      const end = time[sample];
      inside = (end < to ? end : to) - (end - inside > from ? end - inside : from);
      if (inside < 0 || (inside === 0 && weights[sample] > 0)) continue;
    }
    samples[size++] = sample;
    clipped[sample] = inside;
    count += counts[sample];
    weight += inside;
  }
  const whole = data.span ? to - from : weight;
  return { data, samples: samples.subarray(0, size), clipped, count, weight, whole };
}

/**
 * Divides the chosen samples by the value of a column. Empty parts are left out.
 * @param {Chosen} chosen
 * @param {Uint32Array} column
 * @param {number} values how many distinct values the column has
 */
export function divide({ data, samples, clipped }, column, values) {
  const { count } = data;
  const next = new Uint32Array(values + 1);
  const [counts, weights] = [new Float64Array(values), new Float64Array(values)];
  for (let at = 0; at < samples.length; at++) {
    const sample = samples[at];
    next[column[sample] + 1]++;
    counts[column[sample]] += count[sample];
    weights[column[sample]] += clipped[sample];
  }
  const sorted = new Uint32Array(samples.length);
  const parts = [];
  for (let id = 0; id < values; id++) {
    next[id + 1] += next[id];
    const own = sorted.subarray(next[id], next[id + 1]);
    if (own.length) parts.push({ id, samples: own, count: counts[id], weight: weights[id] });
  }
  for (let at = 0; at < samples.length; at++) sorted[next[column[samples[at]]]++] = samples[at];
  return parts;
}

/** For each stack and state, its place among the sums being made, from 1. All 0 between calls. */
let sumPlaces = new Uint32Array(0);

/**
 * Adds up the samples that have the same stack and state.
 * @param {Chosen} chosen
 * @param {Uint32Array} samples
 */
export function sumStacks({ data, clipped }, samples) {
  const states = data.states.length;
  const { state: stateOf, stack, count } = data;
  if (sumPlaces.length < data.stacks * states) sumPlaces = new Uint32Array(data.stacks * states);
  /** @type {StackSum[]} */
  const sums = [];
  const keys = [];
  for (let at = 0; at < samples.length; at++) {
    const sample = samples[at];
    const state = stateOf[sample];
    const key = stack[sample] * states + state;
    if (!sumPlaces[key]) {
      sumPlaces[key] = sums.push({ frames: data.frames[stack[sample]], state, count: 0, weight: 0 });
      keys.push(key);
    }
    const sum = sums[sumPlaces[key] - 1];
    sum.count += count[sample];
    sum.weight += clipped[sample];
  }
  for (const key of keys) sumPlaces[key] = 0;
  return sums;
}
