import { get, pathOf, poll } from "./api.js";
import { chart } from "./chart.js";
import { h, patch } from "./dom.js";
import { eventList, receipt } from "./events.js";
import * as format from "./format.js";
import { graph } from "./graph.js";
import { card, failure, stats } from "./parts.js";
import { ratesOf } from "./rates.js";

/** @import {Happening, Sample, Tab} from "./types.js" */

/** How far back the charts go, in ms. */
const memory = 10 * 60_000;

/** The ledger, the graph, the charts and the events. @type {Tab} */
export function overviewTab(topology, signal) {
  const [ledger, picture, events] = [h("div"), h("section", { class: "card" }), h("div")];
  const charts = [
    chart("Throughput", format.rate, [{ name: "done", of: (s) => s.throughput }, { name: "in", of: (s) => s.accepted }]),
    chart("Latency", format.seconds, [{ name: "p50", of: (s) => s.p50 }, { name: "p99", of: (s) => s.p99 }]),
    chart("Lag", format.compact, [{ name: "records", of: (s) => s.lag }]),
  ];
  /** @type {Sample[]} */
  let samples = [];
  poll(signal, async () => {
    const since = new URLSearchParams(samples.slice(-1).map((s) => ["since", s.time]));
    /** @type {[Sample[] | null, Happening[] | null]} */
    const [fresh, happened] = await Promise.all([
      get(`${pathOf(topology, "history")}?${since}`, signal),
      get(`/v1/events?${new URLSearchParams({ topology: topology.name })}`, signal),
    ]);
    samples.push(...(fresh ?? []));
    const end = Date.parse(samples.at(-1)?.time ?? "");
    samples = samples.filter((s) => end - Date.parse(s.time) <= memory);
    const marks = (happened ?? []).flatMap(({ receipt: r }) =>
      r ? { from: Date.parse(r.last_seen), to: r.resumed ? Date.parse(r.resumed) : end, text: `Lost ${r.died.join(", ")}. ${receipt(r)}` } : []);
    for (const c of charts) c.show(samples, marks);
    patch(events, eventList(happened ?? [], 20));
  }, (error) => patch(events, card("History and events", failure(error))));

  return {
    element: h("div", { class: "stack" }, ledger, picture, h("div", { class: "charts" }, charts.map((c) => c.element)), events),
    show(t) {
      patch(ledger, stats([
        ["Accepted", format.count(t.ledger.accepted)],
        ["Completed", h("span", { id: "completed" }, format.count(t.ledger.completed))],
        ["In flight", format.count(t.ledger.in_flight)],
        ["Dead-lettered", format.count(t.ledger.dead_lettered), t.ledger.dead_lettered ? "warn" : ""],
        ["Late", format.count(t.ledger.late), t.ledger.late ? "warn" : ""],
      ]));
      patch(picture, graph(t, ratesOf(t), picture.clientWidth));
    },
  };
}
