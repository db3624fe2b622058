// Draws a topology's graph, with its rates and back-pressure.

import { h, svg } from "./dom.js";
import * as format from "./format.js";
import { box, layout } from "./layout.js";
import { hrefOf } from "./parts.js";
import { componentOf } from "./rates.js";

/** @import {Component, Edge, Task, Topology} from "./types.js" */
/** @import {Rates} from "./rates.js" */
/** @import {Route, Spot} from "./layout.js" */
/** @typedef {{component: Component, tasks: Task[], rates: Rates[]}} Reading */

/** The shares of time held back from which an edge is amber, and red. */
const pressure = { warn: 0.1, bad: 0.5 };
/** The share of its size to which the graph shrinks before it scrolls. */
const leastScale = 0.6;

/** @param {Reading} reading @param {(rates: Rates) => number} of */
const total = ({ rates }, of) => (rates.length ? rates.reduce((sum, r) => sum + of(r), 0) : undefined);

/** @param {Reading} reading @param {(rates: Rates) => number} of */
const worst = ({ rates }, of) => Math.max(0, ...rates.map(of));

/** @param {Topology} topology @param {Map<string, Rates>} rates @param {number} room is the width to fit into. */
export function graph(topology, rates, room) {
  const tasks = Map.groupBy(topology.tasks ?? [], componentOf);
  const readings = Object.fromEntries(topology.graph.components.map((component) => {
    const own = tasks.get(component.name) ?? [];
    return [component.name, { component, tasks: own, rates: own.flatMap((t) => rates.get(t.name) ?? []) }];
  }));
  const { spots, routes, width, height } = layout(topology.graph);
  const scale = Math.min(1, Math.max(leastScale, room / width));
  const drawn = routes.map((route) => drawEdge(route, readings[route.edge.from]));
  return h("div", { class: "graph" },
    svg("svg", { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * scale), height: Math.ceil(height * scale), "aria-label": "The topology's graph" },
      drawn.map((d) => d.line), drawn.map((d) => d.label),
      Object.values(readings).map((reading) => drawComponent(topology, reading, spots[reading.component.name]))));
}

/** A task's waiting is laid to the edges that it is blocked on, or if none is known, to all. @param {Edge} edge @param {Reading} source */
function heldBack(edge, source) {
  const blockers = source.tasks.flatMap((t) => t.blocked_on?.split("/")[0] ?? []);
  return blockers.length && !blockers.includes(edge.to) ? 0 : worst(source, (r) => r.held);
}

/** @param {Route} route @param {Reading} source */
function drawEdge({ edge, path, label }, source) {
  const rate = total(source, (r) => r.streams.get(edge.stream) ?? 0);
  const held = heldBack(edge, source);
  const tone = held >= pressure.bad ? "bad" : held >= pressure.warn ? "warn" : rate ? "flowing" : "";
  const grouping = edge.fields?.length ? `by ${format.visible(edge.fields.join(", "))}` : edge.grouping;
  const caption = held >= pressure.warn ? `held back ${format.percent(held)}` : edge.stream === "default" ? grouping : edge.stream;
  return {
    line: svg("g", { class: `edge ${tone}` }, svg("path", { d: path }), svg("path", { d: path, class: rate ? "flow moving" : "flow" })),
    label: svg("g", { class: `label ${tone}`, transform: `translate(${label.x},${label.y})` },
      svg("title", {}, `${edge.from} → ${edge.to}: stream ${edge.stream}, ${grouping}, held back ${format.percent(held)}`),
      svg("rect", { x: -44, y: -17, width: 88, height: 34, rx: 8 }),
      svg("text", { y: -2, class: "rate" }, format.rate(rate)),
      svg("text", { y: 11, class: "caption" }, format.clip(caption, 14))),
  };
}

/** @param {Topology} topology @param {Reading} reading @param {Spot} spot */
function drawComponent(topology, reading, spot) {
  const { component, tasks } = reading;
  const kind = component.spout ? `${component.spout} spout` : component.state === "held" ? "sink" : component.state ? "bolt with state" : "bolt";
  const busy = worst(reading, (r) => r.busy);
  const failed = tasks.reduce((sum, t) => sum + t.failed, 0);
  const down = topology.state !== "killed" && (tasks.length < component.parallelism || tasks.some((t) => !topology.workers[t.slot]?.ready));
  const [left, right] = [14, box.width - 14];
  return svg("a", { href: hrefOf(topology.name, "tasks"), class: `component ${component.spout ? "spout" : ""} ${down ? "down" : ""}`, transform: `translate(${spot.x},${spot.y - box.height / 2})` },
    svg("title", {}, `${component.name}: ${format.plural(component.parallelism, "task")}`),
    svg("rect", { ...box, rx: 10, class: "box" }),
    !component.spout && svg("path", { d: `M-7,${box.height / 2 - 5}l7,5l-7,5z`, class: "arrow" }),
    svg("text", { x: left, y: 24, class: "name" }, format.clip(component.name, 16)),
    svg("text", { x: right, y: 24, class: "end caption" }, `×${component.parallelism}`),
    svg("text", { x: left, y: 41, class: "kind" }, kind),
    (down || failed > 0) && svg("text", { x: right, y: 41, class: "end caption bad" }, down ? "down" : `${format.compact(failed)} failed`),
    svg("text", { x: left, y: 65, class: "rate" }, format.rate(total(reading, (r) => (component.spout ? r.emitted : r.executed)))),
    !component.spout && svg("text", { x: right, y: 65, class: "end caption" }, `${format.percent(busy)} busy`),
    svg("rect", { x: left, y: 73, width: right - left, height: 4, rx: 2, class: component.spout ? "none" : "track" }),
    svg("rect", { x: left, y: 73, width: (right - left) * busy, height: 4, rx: 2, class: busy > 0.9 ? "load bad" : "load" }));
}
