// The tabs that show the user's own data: tuples, state and dead letters.

import { redrive } from "./actions.js";
import { lines, parseExact, pathOf, request, rows } from "./api.js";
import { h, patch, submitting } from "./dom.js";
import * as format from "./format.js";
import { card, empty, failure, field, muted, records, table } from "./parts.js";

/** @import {Letter, Tab} from "./types.js" */
/** @import {Child} from "./dom.js" */

const sampleSize = 100;
const rowsShown = 1000;

/**
 * A card whose form runs one query at a time: at once, and again when it changes.
 * @param {string} title @param {Child} controls @param {AbortSignal} signal
 * @param {(signal: AbortSignal, show: (...result: Child[]) => void) => Promise<void>} query
 */
function inquiry(title, controls, signal, query) {
  const result = h("div", { class: "result" });
  let latest = new AbortController();
  function run() {
    latest.abort();
    latest = new AbortController();
    const own = AbortSignal.any([signal, latest.signal]);
    const show = (/** @type {Child[]} */ ...children) => void (own.aborted || patch(result, children));
    show(empty("Loading…"));
    query(own, show).catch((error) => show(failure(error)));
  }
  run();
  const onchange = (/** @type {Event} */ event) => event.target instanceof HTMLSelectElement && run();
  return { element: card(title, h("form", { class: "controls", onsubmit: submitting(run), onchange }, controls), result), run };
}

/** @param {string} name @param {string[]} options */
const select = (name, options) => h("select", { name }, options.map((text) => h("option", {}, text)));

/** @param {Child[]} text */
const footnote = (...text) => h("p", { class: "footnote" }, muted(text));

/** Takes the next tuples of a stream, and hangs up. @type {Tab} */
export function sampleTab(topology, signal) {
  const streams = topology.graph.components.flatMap((c) => (c.streams ?? []).map((s) => ({ component: c.name, stream: s.name })));
  const choice = select("stream", streams.map((s) => (s.stream === "default" ? s.component : `${s.component}: ${s.stream}`)));
  return inquiry("A sample of a stream", [field("Stream", choice), h("button", { class: "primary" }, "Sample again")], signal, async (own, show) => {
    const { component, stream } = streams[choice.selectedIndex];
    const reply = await request(`${pathOf(topology, "streams", component)}?${new URLSearchParams({ stream, rate: String(sampleSize) })}`, own);
    const tuples = [];
    let event = "";
    for await (const some of lines(reply)) {
      for (const line of some) {
        if (line.startsWith("event: ")) event = line.slice("event: ".length);
        if (line.startsWith("data: ") && event === "tuple" && tuples.length < sampleSize) tuples.push(parseExact(line.slice("data: ".length)));
      }
      if (tuples.length === sampleSize) break;
      show(footnote(`Listening: ${tuples.length} of ${sampleSize} tuples`), records(tuples, "Nothing has been emitted yet."));
    }
    show(footnote(`${format.plural(tuples.length, "tuple")}, taken at ${format.clock(Date.now())}`), records(tuples, "The stream has ended."));
  });
}

/** Looks up keys, or the top rows, of a bolt's managed state. @type {Tab} */
export function stateTab(topology, signal) {
  const bolts = topology.graph.components.filter((c) => c.state === "keyed" || c.state === "keyless");
  if (!bolts.length) return { element: card("State", empty("No bolt of this topology has managed state.")) };
  const bolt = select("bolt", bolts.map((c) => c.name));
  const keys = [h("input", { name: "key", placeholder: "every key" })];
  const more = h("button", { type: "button", title: "Add a field of the key", onclick: () => {
    keys.push(h("input", { name: "key" }));
    more.before(field(`Key's field ${keys.length}`, keys[keys.length - 1]));
  } }, "+");
  const top = h("input", { name: "top", type: "number", min: 1, max: rowsShown, placeholder: "all" });
  const by = h("input", { name: "by", placeholder: "value" });
  const controls = [field("Bolt", bolt), field("Key", keys[0]), more, field("Top", top), field("By", by), h("button", { class: "primary" }, "Look up")];
  return inquiry("State", controls, signal, async (own, show) => {
    const given = [...keys.slice(0, keys.findLastIndex((key) => key.value) + 1), ...(top.value ? [top, by].filter((input) => input.value) : [])];
    const reply = await request(`${pathOf(topology, "state", bolt.value)}?${new URLSearchParams(given.map((input) => [input.name, input.value]))}`, own);
    const { found, more } = await rows(reply, rowsShown);
    const asOf = reply.headers.get("Spate-As-Of");
    show(footnote(more && "The first ", format.plural(found.length, "row"), asOf && `, as of the checkpoint at ${format.clock(asOf)}`), records(found, "No key matches."));
  });
}

/** @type {Tab} */
export function lettersTab(topology, signal) {
  const kind = select("kind", ["Dead letters", "Late records"]);
  const again = h("button", { type: "button", class: "primary", disabled: true, onclick: () => redrive(topology).then(tab.run) }, "Redrive");
  const tab = inquiry("Tuples that were set aside", [field("Show", kind), h("button", {}, "Refresh"), again], signal, async (own, show) => {
    const late = kind.selectedIndex === 1;
    const { found, more } = await rows(await request(`${pathOf(topology, "dead-letters")}?late=${late}`, own), rowsShown);
    again.disabled = late || !found.length;
    show(more && footnote(`These are the oldest ${format.count(rowsShown)}. spate dead-letters lists them all.`),
      table(/** @type {Letter[]} */ (found), "There are none.", [
        ["Time", (l) => format.clock(l.time)],
        ["Task", (l) => h("b", {}, `${l.component}/${l.task}`)],
        ["Attempts", (l) => l.attempts, "number"],
        ["Error", (l) => format.value(l.error), "text"],
        ["Tuple", (l) => format.value(l.tuple), "text"],
      ]));
  });
  return tab;
}
