// Turns tasks' counters into rates, by comparing recent statuses.

/** @import {Status, Task, Topology} from "./types.js" */

/**
 * Rates are per second. Busy is the share of the time spent working, and held the
 * share spent waiting for those downstream.
 * @typedef {{executed: number, emitted: number, streams: Map<string, number>, busy: number, held: number}} Rates
 */

/** The seconds that a rate should span, and the least and most that it may. */
const span = { usual: 3, least: 0.5, most: 30 };

/** Holds the recent statuses, oldest first. @type {{at: number, status: Status}[]} */
let recent = [];

/** Notes a status that has just come. @param {Status} status */
export function record(status) {
  const at = performance.now() / 1000;
  recent = [...recent, { at, status }].filter((r, i, all) => at - r.at < span.most && at - (all[i + 1]?.at ?? at) < span.usual);
}

/** @param {Task} task */
export const componentOf = (task) => task.name.split("/")[0];

/** Names the run of a task's counters, which start again with each. @param {Topology} topology @param {Task} task */
function runOf(topology, task) {
  const worker = topology.workers?.[task.slot];
  return `${task.name} ${worker?.node} ${worker?.pid} ${worker?.rewinds}`;
}

/** Gives the rates of the tasks that were seen before. @param {Topology} topology is from the latest status. */
export function ratesOf(topology) {
  /** @type {Map<string, {at: number, task: Task}>} */
  const first = new Map();
  for (const { at, status } of recent.toReversed()) {
    const then = status.topologies.find((t) => t.id === topology.id);
    then?.tasks?.forEach((task) => first.set(runOf(then, task), { at, task }));
  }
  const now = recent.at(-1)?.at ?? 0;
  /** @type {Map<string, Rates>} */
  const rates = new Map();
  for (const task of topology.tasks ?? []) {
    const past = first.get(runOf(topology, task));
    if (!past || now - past.at < span.least) continue;
    const per = (/** @type {(task: Task) => number} */ of) => Math.max(0, of(task) - of(past.task)) / (now - past.at);
    const sent = (/** @type {string} */ stream) => per((t) => new Map(Object.entries(t.streams ?? {})).get(stream) ?? 0);
    const streams = new Map(Object.keys(task.streams ?? {}).map((stream) => [stream, sent(stream)]));
    rates.set(task.name, {
      executed: per((t) => t.executed),
      emitted: [...streams.values()].reduce((sum, n) => sum + n, 0),
      streams,
      busy: Math.min(1, per((t) => t.busy_seconds - t.waited_seconds)),
      held: Math.min(1, per((t) => t.waited_seconds)),
    });
  }
  return rates;
}
