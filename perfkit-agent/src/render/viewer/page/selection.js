// Chooses samples and clips them to the window, by the rules of `perfkit report`.

/** @import { Choice, Recording } from "./recording.js" */

/** @typedef {{from: number, to: number, idle: boolean, states: string[], choice: Choice}} Filter */
/**
 * @typedef {object} Chosen
 * @property {Recording} data
 * @property {Choice} choice
 * @property {Uint32Array} samples those that count, in time order
 * @property {Float64Array} weights each one's whole weight, by its number
 * @property {Float64Array} clipped its weight inside the window
 * @property {Float64Array} counts how many samples it stands for inside the window
 * @property {number} count
 * @property {number} weight
 * @property {number} whole the weight that is 100%: the window's length, or else all the events in it
 * @property {boolean} isUtilization whether 100% is one CPU
 */
/** @typedef {{frames: Uint32Array, state: number, count: number, weight: number}} StackSum */

/** @type {{samples: Uint32Array, clipped: Float64Array, counts: Float64Array} | undefined} */
let room;
/** @type {{choice: Choice, weights: Float64Array} | undefined} */
let weighed;

/**
 * @param {Recording} data
 * @param {Choice} choice
 */
function weightsOf(data, choice) {
  if (weighed?.choice !== choice) {
    const { column, factor } = choice;
    // Without a period, each sample weighs 1.
    const weights = data[column].map((value, at) => (value || (column === "period" ? data.count[at] : 0)) * factor);
    weighed = { choice, weights };
  }
  return weighed.weights;
}

/**
 * The result holds until the next call: fresh memory would cost a drag more than the sums do.
 * @param {Recording} data
 * @param {Filter} filter
 * @returns {Chosen}
 */
export function choose(data, { from, to, idle, states, choice }) {
  const wanted = data.states.map((state) => states.includes(state));
  const { state, idle: isIdle, class: classOf, count: wholeCounts, time, cover, interval, span } = data;
  const { classes, column } = choice;
  const weights = weightsOf(data, choice);
  const amounts = () => new Float64Array(data.samples);
  room ??= { samples: new Uint32Array(data.samples), clipped: amounts(), counts: amounts() };
  const { samples, clipped, counts } = room;
  let [size, count, weight, all] = [0, 0, 0, 0];
  for (let sample = 0; sample < samples.length; sample++) {
    if (!classes[classOf[sample]]) continue;
    let inside = weights[sample];
    let number = wholeCounts[sample];
    const end = time[sample];
    const length = cover[sample];
    if (span && (end > to || end - length < from)) {
      const first = Math.max(0, from - (end - length));
      const last = length - Math.max(0, end - to);
      if (last <= first) continue;
      // An interval's samples may lie anywhere in it. A wait's follow each other, and each that overlaps counts.
      number = interval[sample]
        ? (number * (last - first)) / length
        : Math.ceil((last * number) / length) - Math.floor((first * number) / length);
      inside = column === "count" ? number : (inside * (last - first)) / length;
    }
    all += inside;
    if (!wanted[state[sample]] || (isIdle[sample] && !idle)) continue;
    samples[size++] = sample;
    clipped[sample] = inside;
    counts[sample] = number;
    count += number;
    weight += inside;
  }
  const isUtilization = Boolean(span) && choice.isTime;
  const whole = isUtilization ? to - from : all;
  return { data, choice, samples: samples.subarray(0, size), weights, clipped, counts, count, weight, whole, isUtilization };
}

/**
 * Divides the chosen samples by the value of a column. Empty parts are left out.
 * @param {Pick<Chosen, "samples" | "clipped" | "counts">} chosen
 * @param {Uint32Array} column
 * @param {number} values how many distinct values the column has
 */
export function divide({ samples, clipped, counts: count }, column, values) {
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
export function sumStacks({ data, clipped, counts: count }, samples) {
  const states = data.states.length;
  const { state: stateOf, stack } = data;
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

/**
 * The totals of each CPU or process that has chosen samples, and whether any of those has a frame.
 * @param {Chosen} chosen
 * @param {Uint32Array} column
 * @param {number} values how many distinct values the column has
 */
export function totals({ data, samples, clipped, counts: count }, column, values) {
  const { frames, stack } = data;
  const [counts, weights] = [new Float64Array(values), new Float64Array(values)];
  // 1 once a sample is seen, and 2 once a frame is.
  const seen = new Uint8Array(values);
  for (let at = 0; at < samples.length; at++) {
    const sample = samples[at];
    const id = column[sample];
    counts[id] += count[sample];
    weights[id] += clipped[sample];
    if (seen[id] < 2) seen[id] = frames[stack[sample]].length ? 2 : 1;
  }
  const ids = [...seen.keys()].filter((id) => seen[id]);
  return ids.map((id) => ({ id, count: counts[id], weight: weights[id], hasFrames: seen[id] === 2 }));
}

/**
 * Numbers the distinct combinations of group, stack and state, one group after another.
 * @param {Recording} data
 * @param {Uint32Array} column
 * @param {number} values
 */
function numberCells(data, column, values) {
  const { stack, state } = data;
  const samples = new Uint32Array(data.samples).map((_, sample) => sample);
  const states = data.states.length;
  const latest = new Int32Array(data.stacks * states).fill(-1);
  const cellOf = new Uint32Array(data.samples);
  /** @type {number[]} A sample of each cell. */
  const examples = [];
  /** @type {Map<number, [number, number]>} */
  const ranges = new Map();
  for (const { id, samples: own } of divide({ samples, clipped: data.count, counts: data.count }, column, values)) {
    const first = examples.length;
    for (let at = 0; at < own.length; at++) {
      const key = stack[own[at]] * states + state[own[at]];
      if (latest[key] < first) latest[key] = examples.push(own[at]) - 1;
      cellOf[own[at]] = latest[key];
    }
    ranges.set(id, [first, examples.length]);
  }
  return { cellOf, examples, ranges, amounts: new Float64Array(3 * examples.length) };
}

/** @type {Map<Uint32Array, ReturnType<typeof numberCells>>} */
const cellsByColumn = new Map();

/**
 * Does for any group what `sumStacks` does, after one pass in time order: to gather each group's
 * samples instead would miss the CPU's cache on every one. The result holds until the next call.
 * @param {Chosen} chosen
 * @param {Uint32Array} column
 * @param {number} values
 * @returns {(id: number) => StackSum[]}
 */
export function sumGroups({ data, samples, clipped, counts: count }, column, values) {
  const cells = cellsByColumn.get(column) ?? numberCells(data, column, values);
  cellsByColumn.set(column, cells);
  const { cellOf, examples, ranges, amounts } = cells;
  const { frames, stack, state } = data;
  amounts.fill(0);
  for (let at = 0; at < samples.length; at++) {
    const sample = samples[at];
    const place = 3 * cellOf[sample];
    amounts[place] = 1;
    amounts[place + 1] += count[sample];
    amounts[place + 2] += clipped[sample];
  }
  return (id) => {
    const sums = [];
    const [first, end] = ranges.get(id) ?? [0, 0];
    for (let cell = first; cell < end; cell++) {
      if (!amounts[3 * cell]) continue;
      const sample = examples[cell];
      const [count, weight] = [amounts[3 * cell + 1], amounts[3 * cell + 2]];
      sums.push({ frames: frames[stack[sample]], state: state[sample], count, weight });
    }
    return sums;
  };
}
