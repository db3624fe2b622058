import { drawingOf, get, poll } from "./api.js";
import { chart } from "./chart.js";
import { h, patch } from "./dom.js";
import { eventList } from "./events.js";
import * as format from "./format.js";
import { graph } from "./graph.js";
import { card, failure, stats } from "./parts.js";
import { ratesOf } from "./rates.js";

/** @import {Layout, Past, Tab} from "./types.js" */

/** The ledger, the graph, the charts and the events. @type {Tab} */
export function overviewTab(topology, signal) {
  const [ledger, picture, events] = [h("div"), h("section", { class: "card" }), h("div")];
  const charts = [
    chart("Throughput", format.rate, [{ name: "done", of: (s) => s.throughput }, { name: "in", of: (s) => s.accepted }]),
    chart("Latency", format.seconds, [{ name: "p50", of: (s) => s.p50 }, { name: "p99", of: (s) => s.p99 }]),
    chart("Lag", format.compact, [{ name: "in flight", of: (s) => s.lag }]),
  ];
  /** @type {Layout | undefined} */
  let layout;
  /** @type {Past | undefined} */
  let past;

  function draw() {
    const l = topology.ledger;
    patch(ledger, stats([
      ["Accepted", format.count(l.accepted)],
      ["Completed", h("span", { id: "completed" }, format.count(l.completed))],
      ["In flight", format.count(l.in_flight)],
      ["Dead-lettered", format.count(l.dead_lettered), l.dead_lettered ? "warn" : ""],
      ["Late", format.count(l.late), l.late ? "warn" : ""],
      ["Replayed", format.count((topology.tasks ?? []).reduce((sum, t) => sum + (t.spout?.replayed ?? 0), 0))],
    ]));
    if (layout) patch(picture, graph(topology, layout, ratesOf(topology), picture.clientWidth));
    // The last sample is from another moment than the ledger, and the page must not give two figures for one thing.
    const last = past?.samples.at(-1);
    for (const c of charts) c.show(past, last && { ...last, lag: l.in_flight });
  }

  poll(signal, async () => {
    if (layout) return;
    /** @type {Layout} */
    const given = await get(drawingOf(topology, "layout"), signal);
    // One that does not fit is of a later version, for which this tab is about to be made anew.
    if (given.boxes.length === topology.graph.components.length && (given.routes ?? []).length === (topology.graph.edges ?? []).length) layout = given;
    draw();
  }, (error) => patch(picture, card("Graph", failure(error))));
  poll(signal, async () => {
    await new Promise(requestAnimationFrame); // Until then a new page has no width.
    const asked = new URLSearchParams({ width: `${charts[0].element.clientWidth}`, east: `${-new Date().getTimezoneOffset()}` });
    past = await get(`${drawingOf(topology, "past")}?${asked}`, signal);
    patch(events, eventList(past?.events ?? [], 20));
    draw();
  }, (error) => patch(events, card("History and events", failure(error))));

  return {
    element: h("div", { class: "stack" }, ledger, picture, h("div", { class: "charts" }, charts.map((c) => c.element)), events),
    show(t) {
      topology = t;
      draw();
    },
  };
}
