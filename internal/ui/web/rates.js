// Turns tasks' counters into rates, by comparing recent statuses.

/** @import {Task, Topology} from "./types.js" */

/**
 * Rates are per second. Busy is the share of the time spent working, and held the
 * share spent waiting for those downstream.
 * @typedef {{executed: number, emitted: number, streams: Map<string, number>, busy: number, held: number}} Rates
 */

/** How many statuses a rate spans. */
const span = 4;

/** @param {Task} task */
export const componentOf = (task) => task.name.split("/")[0];

/** Returns a function that takes each status of a topology, and gives the rates of the tasks it has seen twice. */
export function rateMeter() {
  /** @type {Map<string, {at: number, task: Task, process: string}[]>} */
  const seen = new Map();
  return (/** @type {Topology} */ topology) => {
    const at = performance.now() / 1000;
    /** @type {Map<string, Rates>} */
    const rates = new Map();
    for (const task of topology.tasks ?? []) {
      const worker = topology.workers?.[task.slot];
      if (!worker?.pid) continue;
      const process = `${worker.node} ${worker.pid} ${worker.rewinds}`; // Counters start again with each.
      const past = (seen.get(task.name) ?? []).filter((p) => p.process === process).slice(1 - span);
      seen.set(task.name, [...past, { at, task, process }]);
      if (!past.length || at - past[0].at < 0.5) continue;
      const per = (/** @type {(task: Task) => number} */ of) => Math.max(0, of(task) - of(past[0].task)) / (at - past[0].at);
      const sent = (/** @type {string} */ stream) => per((t) => new Map(Object.entries(t.streams ?? {})).get(stream) ?? 0);
      rates.set(task.name, {
        executed: per((t) => t.executed),
        emitted: per((t) => t.emitted),
        streams: new Map(Object.keys(task.streams ?? {}).map((stream) => [stream, sent(stream)])),
        busy: Math.min(1, per((t) => t.busy_seconds - t.waited_seconds)),
        held: Math.min(1, per((t) => t.waited_seconds)),
      });
    }
    return rates;
  };
}
