// Shows a chart that the node has drawn, with the values under the pointer.

import { h, patch, svg } from "./dom.js";
import { receipt } from "./events.js";
import * as format from "./format.js";

/** @import {Past, Sample} from "./types.js" */
/** @typedef {{name: string, of: (sample: Sample) => number | undefined}} Series */

/** @param {string} time */
const seconds = (time) => Date.parse(time) / 1000;

/**
 * The legend gives the values under the pointer, or else the latest.
 * @param {string} title @param {(n: number) => string} unit @param {Series[]} series
 */
export function chart(title, unit, series) {
  /** @type {Past | undefined} */
  let past;
  /** @type {Sample | undefined} */
  let latest;
  /** @type {number | undefined} */
  let pointer;
  const point = (/** @type {number | undefined} */ x) => {
    pointer = x;
    draw();
  };
  /** @type {HTMLElement} */
  const element = h("section", {
    class: "card chart",
    onpointermove: (/** @type {PointerEvent} */ event) => point((event.clientX - element.getBoundingClientRect().left) / element.clientWidth),
    onpointerleave: () => point(undefined),
  });

  /** @param {Past} past */
  function picture({ charts, samples, events, from, to, width, height }) {
    const { shapes, plot } = charts[title];
    const x = (/** @type {string} */ time) => plot.left + ((seconds(time) - from) / (to - from)) * (plot.right - plot.left);
    const chosen = pointer === undefined ? undefined : (samples.find((s) => x(s.time) >= width * (pointer ?? 0)) ?? samples.at(-1));
    const near = 3; // A short failover is too narrow to point at.
    const lost = chosen && events?.findLast(({ receipt: r }) => r && x(r.last_seen) - near <= x(chosen.time) && !(r.resumed && x(r.resumed) + near < x(chosen.time)))?.receipt;
    return {
      chosen,
      drawn: svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
        svg("title", {}, lost && `Lost ${lost.died.join(", ")}. ${receipt(lost)}`),
        shapes.map((s) => (s.path ? svg("path", { class: s.class, d: s.path }) : svg("text", { class: s.class, x: s.x, y: s.y }, s.text))),
        chosen && svg("path", { class: "cursor", d: `M${x(chosen.time)},${plot.top}V${plot.bottom}` })),
    };
  }

  function draw() {
    const { chosen, drawn } = past ? picture(past) : {};
    const legend = series.map((s, i) => {
      const sample = chosen ?? latest;
      const n = sample && s.of(sample);
      return h("span", { class: `key s${i}` }, `${s.name} `, h("b", {}, n === undefined ? "–" : unit(n)));
    });
    patch(element, h("h2", {}, chosen ? format.clock(chosen.time) : title, h("span", { class: "legend" }, legend)), drawn);
  }

  draw();
  return {
    element,
    show(/** @type {Past | undefined} */ newPast, /** @type {Sample | undefined} */ newLatest) {
      [past, latest] = [newPast, newLatest];
      draw();
    },
  };
}
