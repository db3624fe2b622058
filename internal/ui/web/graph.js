// Draws a topology's graph, with its rates and back-pressure.

import { h, svg } from "./dom.js";
import * as format from "./format.js";
import { hrefOf } from "./parts.js";
import { componentOf } from "./rates.js";

/** @import {Box, Component, Edge, Layout, Route, Task, Topology} from "./types.js" */
/** @import {Rates} from "./rates.js" */
/** @typedef {{component: Component, tasks: Task[], rates: Rates[]}} Reading */

/** The shares of time held back from which an edge is amber, and red. */
const pressure = { warn: 0.1, bad: 0.5 };
/** The share of its size to which the graph shrinks before it scrolls. */
const leastScale = 0.6;

/** @param {Reading} reading @param {(rates: Rates) => number} of */
const total = ({ rates }, of) => (rates.length ? rates.reduce((sum, r) => sum + of(r), 0) : undefined);

/** @param {Reading} reading @param {(rates: Rates) => number} of */
const worst = ({ rates }, of) => Math.max(0, ...rates.map(of));

/** @param {Topology} topology @param {Layout} layout @param {Map<string, Rates>} rates @param {number} room is the width to fit into. */
export function graph(topology, { boxes, routes, width, height }, rates, room) {
  const tasks = Map.groupBy(topology.tasks ?? [], componentOf);
  const readings = Object.fromEntries(topology.graph.components.map((component) => {
    const own = tasks.get(component.name) ?? [];
    return [component.name, { component, tasks: own, rates: own.flatMap((t) => rates.get(t.name) ?? []) }];
  }));
  const scale = Math.min(1, Math.max(leastScale, room / width));
  const drawn = (routes ?? []).map((route, i) => drawEdge(topology.graph.edges[i], route, readings[topology.graph.edges[i].from]));
  return h("div", { class: "graph" },
    svg("svg", { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * scale), height: Math.ceil(height * scale), "aria-label": "The topology's graph" },
      svg("marker", { id: "arrow", viewBox: "0 0 8 10", refX: 8, refY: 5, markerWidth: 8, markerHeight: 10, markerUnits: "userSpaceOnUse", orient: "auto" }, svg("path", { d: "M0,0L8,5L0,10z" })),
      drawn.map((d) => d.line), drawn.map((d) => d.label),
      topology.graph.components.map((c, i) => drawComponent(topology, readings[c.name], boxes[i]))));
}

/** A task's waiting is laid to the edges that it is blocked on, or if none is known, to all. @param {Edge} edge @param {Reading} source */
function heldBack(edge, source) {
  const blockers = source.tasks.flatMap((t) => t.blocked_on?.split("/")[0] ?? []);
  return blockers.length && !blockers.includes(edge.to) ? 0 : worst(source, (r) => r.held);
}

/** @param {Edge} edge @param {Route} route @param {Reading} source */
function drawEdge(edge, { path, label }, source) {
  const rate = total(source, (r) => r.streams.get(edge.stream) ?? 0);
  const held = heldBack(edge, source);
  const tone = held >= pressure.bad ? "bad" : held >= pressure.warn ? "warn" : rate ? "flowing" : "";
  const grouping = edge.fields?.length ? `by ${format.visible(edge.fields.join(", "))}` : edge.grouping;
  const caption = held >= pressure.warn ? `held back ${format.percent(held)}` : edge.stream === "default" ? grouping : edge.stream;
  return {
    line: svg("g", { class: `edge ${tone}` }, svg("path", { d: path, "marker-end": "url(#arrow)" }), svg("path", { d: path, class: rate ? "flow moving" : "flow" })),
    label: svg("g", { class: `label ${tone}`, transform: `translate(${label.x},${label.y})` },
      svg("title", {}, `${edge.from} → ${edge.to}: stream ${edge.stream}, ${grouping}, held back ${format.percent(held)}`),
      svg("rect", { width: label.width, height: label.height, rx: 8 }),
      svg("text", { x: label.width / 2, y: 15, class: "rate" }, format.rate(rate)),
      svg("text", { x: label.width / 2, y: 28, class: "caption" }, format.clip(caption, 14))),
  };
}

/** What each kind of component is called, and its icon, which is 16 pixels square. */
const kinds = {
  spout: { icon: "M8 2v8M4.5 6.5 8 10l3.5-3.5M2.5 11v2.5h11V11", text: "spout" },
  bolt: { icon: "M9 1.5 3.5 9H8l-1 5.5L12.5 7H8z", text: "bolt" },
  stateful: { icon: "M3 4c0-2.7 10-2.7 10 0S3 6.7 3 4v8c0 2.7 10 2.7 10 0V4M3 8c0 2.7 10 2.7 10 0", text: "bolt with state" },
  sink: { icon: "M6 8h8M10.5 4.5 14 8l-3.5 3.5M5 2.5H2.5v11H5", text: "sink" },
};

/** @param {Topology} topology @param {Reading} reading @param {Box} box */
function drawComponent(topology, reading, { x, y, width, height }) {
  const { component, tasks } = reading;
  const kind = component.spout ? "spout" : component.state === "held" ? "sink" : component.state ? "stateful" : "bolt";
  const busy = worst(reading, (r) => r.busy);
  const failed = tasks.reduce((sum, t) => sum + t.failed, 0);
  const down = topology.state !== "killed" && (tasks.length < component.parallelism || tasks.some((t) => !topology.workers[t.slot]?.ready));
  const trouble = down ? "down" : failed > 0 && `${format.compact(failed)} failed`;
  const [left, right] = [12, width - 12];
  return svg("a", { href: hrefOf(topology.name, "tasks"), class: `component ${kind} ${down ? "down" : ""}`, transform: `translate(${x},${y})` },
    svg("title", {}, `${component.name}: ${format.plural(component.parallelism, "task")}`),
    svg("rect", { width, height, rx: 10, class: "box" }),
    svg("rect", { x: left, y: 12, width: 30, height: 30, rx: 8, class: "tile" }),
    svg("path", { d: kinds[kind].icon, transform: `translate(${left + 7},19)`, class: "icon" }),
    svg("text", { x: left + 39, y: 25, class: "name" }, format.clip(component.name, 15)),
    svg("text", { x: left + 39, y: 40, class: "caption" }, `${component.spout ?? ""} ${kinds[kind].text} ×${component.parallelism}`),
    svg("text", { x: left, y: 68, class: "rate" }, format.rate(total(reading, (r) => (component.spout ? r.emitted : r.executed)))),
    svg("text", { x: right, y: 68, class: trouble ? "end caption bad" : "end caption" }, trouble || (!component.spout && `${format.percent(busy)} busy`)),
    !component.spout && [
      svg("rect", { x: left, y: 76, width: right - left, height: 4, rx: 2, class: "track" }),
      svg("rect", { x: left, y: 76, width: (right - left) * busy, height: 4, rx: 2, class: busy > 0.9 ? "load bad" : "load" }),
    ]);
}
