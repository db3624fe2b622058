// The cluster's page.

import { get, poll } from "./api.js";
import { h, patch } from "./dom.js";
import { eventList } from "./events.js";
import * as format from "./format.js";
import { badge, card, failure, hrefOf, muted, stats, table } from "./parts.js";

/** @import {Member, Page, Status} from "./types.js" */

/** @param {AbortSignal} signal @returns {Page} */
export function clusterPage(signal) {
  const [summary, events] = [h("div", { class: "stack" }), h("div")];
  poll(signal, async () => patch(events, eventList((await get("/v1/events", signal)) ?? [], 50)), (error) => patch(events, card("Events", failure(error))));
  return { element: h("div", { class: "stack" }, summary, events), show: (status) => patch(summary, describe(status)) };
}

/** @param {Member} node */
const stateOf = (node) => (!node.alive ? "down" : node.draining ? "draining" : node.ready ? "ready" : "catching up");

/** @param {Status} status */
function describe(status) {
  const members = status.nodes ?? [];
  const running = status.topologies.filter((t) => t.state !== "killed");
  const logs = running.flatMap((t) => (t.logs ?? []).map((log) => ({ ...log, topology: t.name })));
  const workers = running.flatMap((t) => t.workers ?? []);
  /** @type {(label: string, good: number, all: number) => [string, import("./dom.js").Child, string]} */
  const share = (label, good, all) => [label, [good, muted(` of ${all}`)], good < all ? "warn" : ""];
  const alive = (/** @type {string} */ label, /** @type {string} */ role) => {
    const nodes = members.filter((n) => n.roles.includes(role));
    return share(label, nodes.filter((n) => n.alive).length, nodes.length);
  };
  return [
    h("header", {}, h("h1", {}, "Cluster"), muted(status.cluster)),
    stats([
      status.stale || !status.leader ? ["Leader", "none", "bad"] : ["Leader", h("span", { id: "leader" }, status.leader)],
      alive("Masters up", "master"),
      alive("Worker nodes up", "worker"),
      share("Workers ready", workers.filter((w) => w.ready).length, workers.length),
      share(`Logs with ${status.copies === 1 ? "their copy" : `all ${status.copies} copies`}`, logs.filter((l) => l.copies >= status.copies).length, logs.length),
    ]),
    card("Topologies", table(status.topologies, "None yet. Deploy one with spate submit.", [
      ["Name", (t) => h("a", { href: hrefOf(t.name) }, t.name)],
      ["Health", (t) => t.health && badge(t.health)],
      ["State", (t) => t.state],
      ["Submitted", (t) => format.clock(t.submitted)],
      ["Workers", (t) => `${(t.workers ?? []).filter((w) => w.ready).length} of ${t.slots}`, "number"],
      ["Accepted", (t) => format.count(t.ledger.accepted), "number"],
      ["In flight", (t) => format.count(t.ledger.in_flight), "number"],
      ["Dead-lettered", (t) => format.count(t.ledger.dead_lettered), "number"],
    ])),
    card("Nodes", table(members, "No node has joined.", [
      ["Name", (n) => [h("b", {}, n.name), " ", !status.stale && n.name === status.leader && badge("leader")]],
      ["State", (n) => badge(stateOf(n))],
      ["Roles", (n) => n.roles.join(", ")],
      ["Address", (n) => n.addr],
      ["Version", (n) => [format.clip(n.version, 24), " ", muted(n.platform)]],
      ["Workers", (n) => workers.filter((w) => w.node === n.name).length, "number"],
      ["Log copies", (n) => logs.filter((l) => l.keepers?.includes(n.name)).length, "number"],
    ])),
    card("Copies of spout logs", table(logs, "No topology has a log.", [
      ["Topology", (l) => l.topology],
      ["Task", (l) => l.task],
      ["Live copies", (l) => badge(`${l.copies} of ${status.copies}`, l.copies >= status.copies ? "good" : l.copies ? "warn" : "bad")],
      ["Kept on", (l) => l.keepers?.join(", ")],
      ["Segments", (l) => l.segments, "number"],
    ])),
  ];
}
