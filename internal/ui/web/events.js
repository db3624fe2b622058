import { h } from "./dom.js";
import * as format from "./format.js";
import { badge, card, hrefOf, table } from "./parts.js";

/** @import {Happening, Receipt} from "./types.js" */

/** @param {Receipt} r */
export function receipt(r) {
  const noticed = format.seconds((Date.parse(r.noticed) - Date.parse(r.last_seen)) / 1000);
  const moves = (r.moved ?? []).map((m) => (m.from === m.to ? `worker ${m.slot} restarted on ${m.to}` : `worker ${m.slot} moved from ${m.from} to ${m.to}`));
  const end = r.resumed ? [`${format.plural(r.replayed, "record")} replayed`, `output paused for ${format.seconds(r.paused_seconds)}`] : ["not yet resumed"];
  return [`Noticed after ${noticed}`, ...moves, ...end].join(" · ");
}

/** Lists the latest events, newest first. @param {Happening[]} events @param {number} most */
export const eventList = (events, most) =>
  card("Events", table(events.slice(-most).reverse(), "Nothing has happened yet.", [
    ["Time", (e) => format.clock(e.time)],
    ["Kind", (e) => badge(e.kind)],
    ["Topology", (e) => e.topology && h("a", { href: hrefOf(e.topology) }, e.topology)],
    ["Event", (e) => [
      format.visible(e.message),
      e.repeats ? ` (${e.repeats + 1} times)` : "",
      e.receipt && h("div", { class: "muted" }, receipt(e.receipt)),
    ], "wide"],
  ]));
