// The tabs that show a topology's status in detail.

import { h, patch } from "./dom.js";
import * as format from "./format.js";
import { badge, card, meter, muted, stats, table } from "./parts.js";
import { ratesOf } from "./rates.js";

/** @import {Checkpoint, Failure, Slot, Tab, Task, Topology} from "./types.js" */

/** How many checkpoints their tab remembers. */
const checkpointsKept = 20;

/** @param {(topology: Topology) => import("./dom.js").Child} draw */
function redrawn(draw) {
  const element = h("div", { class: "stack" });
  return { element, show: (/** @type {Topology} */ t) => patch(element, draw(t)) };
}

/** @param {Slot | undefined} w */
const workerState = (w) => (!w?.node ? "unplaced" : w.ready ? "ready" : w.pid ? "starting" : "down");

/** @param {Task} task @param {Slot | undefined} worker */
function taskState(task, worker) {
  if (!worker?.ready) return badge(workerState(worker));
  if (task.finished) return badge("finished");
  if (task.spout?.stalled) return [badge("stalled"), " ", muted(format.visible(task.spout.stalled))];
  if (task.spout?.paused) return badge("paused");
  return task.blocked_on ? [badge("held back"), muted(` by ${task.blocked_on}`)] : badge("running");
}

/** @type {Tab} */
export const tasksTab = () => redrawn((t) => {
  const rates = ratesOf(t);
  const metrics = (t.tasks ?? []).flatMap((k) => (k.metrics ?? []).map((m) => ({ task: k.name, ...m })));
  return [
    card("Tasks", table(t.tasks, "No task is running.", [
      ["Task", (k) => h("b", {}, k.name)],
      ["State", (k) => taskState(k, t.workers[k.slot])],
      ["Worker", (k) => [k.slot, muted(` on ${t.workers[k.slot]?.node || "no node"}`)]],
      ["In", (k) => !k.spout && format.rate(rates.get(k.name)?.executed), "number"],
      ["Out", (k) => format.rate(rates.get(k.name)?.emitted), "number"],
      ["Executed", (k) => !k.spout && format.count(k.executed), "number"],
      ["Failed", (k) => format.count(k.failed), "number"],
      ["Busy", (k) => !k.spout && meter(rates.get(k.name)?.busy, "busy")],
      ["Held back", (k) => meter(rates.get(k.name)?.held, "held")],
      ["Watermark", (k) => (k.idle ? "idle" : k.watermark && format.clock(k.watermark))],
      ["Hot key", (k) => k.hot_key && `${format.visible(format.clip(k.hot_key, 40))} (${format.percent(k.hot_share ?? 0)})`],
    ])),
    card("Workers", table(t.workers, "It has no workers.", [
      ["Worker", (w) => h("b", {}, w.slot)],
      ["State", (w) => badge(workerState(w))],
      ["Node", (w) => w.node],
      ["Process", (w) => w.pid || "", "number"],
      ["Restarts", (w) => w.restarts, "number"],
      ["Rewinds", (w) => w.rewinds ?? 0, "number"],
    ])),
    metrics.length > 0 && card("The tasks' own metrics", table(metrics, "", [
      ["Task", (m) => h("b", {}, m.task)],
      ["Metric", (m) => format.visible(m.name)],
      ["Value", (m) => format.count(m.value), "number"],
    ])),
  ];
});

/** @type {Tab} */
export const errorsTab = () => redrawn((t) => {
  /** @type {(Partial<Failure> & {where: string})[]} */
  const errors = [
    ...(t.tasks ?? []).map((k) => ({ where: k.name, ...k.error })),
    ...(t.workers ?? []).flatMap((w) => [{ where: `worker ${w.slot} rewound`, ...w.rewound }, { where: `worker ${w.slot} ended`, message: w.last_exit }]),
  ];
  return card("The latest error of each task and worker", table(errors.filter((e) => e.message), "There have been none. Tuples that a bolt rejected are under Dead letters.", [
    ["Where", (e) => h("b", {}, e.where)],
    ["Time", (e) => e.time && format.clock(e.time)],
    ["Error", (e) => [
      h("pre", {}, format.visible(e.message ?? "")),
      e.stack && h("details", {}, h("summary", {}, "Stack"), h("pre", {}, format.visible(e.stack))),
    ], "wide"],
  ]));
});

/** @type {Tab} */
export function checkpointsTab() {
  /** @type {Checkpoint[]} */
  let seen = [];
  const took = (/** @type {Checkpoint | undefined} */ c) => (c?.seconds ? format.seconds(c.seconds) : "–");
  return redrawn((t) => {
    const latest = t.checkpoint;
    if (latest && latest.time !== seen[0]?.time) seen = [latest, ...seen].slice(0, checkpointsKept);
    const tasks = t.tasks ?? [];
    return [
      stats([["Latest", latest ? format.clock(latest.time) : "none yet"], ["Took", took(latest)], ["Managed state", format.bytes(latest?.bytes ?? 0)]]),
      card("Spouts", table(tasks.flatMap((k) => (k.spout ? { name: k.name, ...k.spout } : [])), "No spout is running.", [
        ["Task", (s) => h("b", {}, s.name)],
        ["Accepted", (s) => format.count(s.accepted), "number"],
        ["Committed", (s) => format.count(s.committed), "number"],
        ["Replayed", (s) => format.count(s.replayed), "number"],
      ])),
      card("State", table(tasks.filter((k) => k.state_bytes), "No task has managed state.", [
        ["Task", (k) => h("b", {}, k.name)],
        ["Size", (k) => format.bytes(k.state_bytes ?? 0), "number"],
      ])),
      card("Seen since this page opened", table(seen, "Nothing has been committed.", [
        ["Time", (c) => format.clock(c.time)],
        ["Took", took, "number"],
        ["Size", (c) => format.bytes(c.bytes), "number"],
      ])),
    ];
  });
}
