// Draws series against time.

import { h, patch, svg } from "./dom.js";
import * as format from "./format.js";

/** @import {Sample} from "./types.js" */
/** @typedef {{name: string, of: (sample: Sample) => number | undefined}} Series */
/** @typedef {{from: number, to: number, text: string}} Mark */

const height = 156;
const pad = { left: 56, right: 14, top: 14, bottom: 26 };
/** A line breaks where samples are further apart than this, in ms. */
const longestStep = 5000;

/** Returns a round step, of which at most four reach most. @param {number} most */
function stepFor(most) {
  const power = 10 ** Math.floor(Math.log10(most / 4));
  return power * ([1, 2, 5].find((m) => 4 * m * power >= most) ?? 10);
}

/** @param {Sample} sample */
const timeOf = (sample) => Date.parse(sample.time);

/**
 * The legend gives the values under the pointer, or else the latest.
 * @param {string} title @param {(n: number) => string} unit @param {Series[]} series
 */
export function chart(title, unit, series) {
  /** @type {Sample[]} */
  let samples = [];
  /** @type {Mark[]} */
  let marks = [];
  /** @type {number | undefined} */
  let pointer;
  const point = (/** @type {number | undefined} */ x) => {
    pointer = x;
    draw();
  };
  /** @type {HTMLElement} */
  const element = h("section", {
    class: "card chart",
    onpointermove: (/** @type {PointerEvent} */ event) => point(event.clientX - element.getBoundingClientRect().left),
    onpointerleave: () => point(undefined),
  });

  function draw() {
    const width = element.clientWidth || 360;
    const [right, floor] = [width - pad.right, height - pad.bottom];
    const end = samples.length ? timeOf(samples[samples.length - 1]) : Date.now();
    const start = Math.min(end - 30_000, samples.length ? timeOf(samples[0]) : end);
    const most = Math.max(0, ...series.flatMap((s) => samples.map((sample) => s.of(sample) ?? 0))) || 4;
    const step = stepFor(most);
    const steps = Math.ceil(most / step);
    const x = (/** @type {number} */ time) => Math.round(10 * (pad.left + Math.min(1, Math.max(0, (time - start) / (end - start))) * (right - pad.left))) / 10;
    const y = (/** @type {number} */ n) => Math.round(10 * (floor - (n / (steps * step)) * (floor - pad.top))) / 10;
    const chosen = samples.find((sample) => pointer !== undefined && x(timeOf(sample)) >= pointer) ?? samples.at(-1);
    const every = 1000 * ([10, 15, 30, 60, 120].find((s) => (s * 1000 * (right - pad.left)) / (end - start) > 70) ?? 300);
    const times = Array.from({ length: Math.floor((end - start) / every) + 1 }, (_, i) => (Math.floor(end / every) - i) * every);

    const lines = series.map((s, i) => {
      /** @type {[number, number][][]} */
      const runs = [];
      let last = -Infinity;
      for (const sample of samples) {
        const [time, n] = [timeOf(sample), s.of(sample)];
        if (n === undefined) continue;
        if (time - last > longestStep) runs.push([]);
        runs[runs.length - 1].push([x(time), y(n)]);
        last = time;
      }
      return svg("g", { class: `series s${i}` },
        i === 0 && svg("path", { class: "area", d: runs.map((run) => `M${run[0][0]},${floor}L${run.join("L")}V${floor}Z`).join("") }),
        svg("path", { class: "line", d: runs.map((run) => `M${run.join("L")}h0`).join("") }));
    });
    const legend = series.map((s, i) => {
      const n = chosen && s.of(chosen);
      return h("span", { class: `key s${i}` }, `${s.name} `, h("b", {}, n === undefined ? "–" : unit(n)));
    });
    const cursor = pointer !== undefined && chosen && timeOf(chosen);
    patch(element,
      h("h2", {}, cursor ? format.clock(cursor) : title, h("span", { class: "legend" }, legend)),
      svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
        Array.from({ length: steps + 1 }, (_, i) => svg("g", {},
          svg("path", { class: "grid", d: `M${pad.left},${y(i * step)}H${right}` }),
          svg("text", { x: pad.left - 8, y: y(i * step) + 4, class: "end" }, unit(i * step)))),
        times.filter((time) => time >= start && x(time) < right - 12).map((time) => svg("text", { x: x(time), y: height - 9, class: "middle" }, format.clock(time).slice(-8))),
        lines.reverse(),
        marks.filter((mark) => mark.to >= start).map((mark) => svg("g", { class: "mark" },
          svg("title", {}, mark.text),
          svg("rect", { x: x(mark.from), y: pad.top, width: Math.max(2, x(mark.to) - x(mark.from)), height: floor - pad.top }),
          svg("text", { x: Math.min(x(mark.from), right - 40), y: pad.top - 4 }, "failover"))),
        cursor && svg("path", { class: "cursor", d: `M${x(cursor)},${pad.top}V${floor}` }) || null));
  }

  draw();
  return {
    element,
    show(/** @type {Sample[]} */ newSamples, /** @type {Mark[]} */ newMarks) {
      [samples, marks] = [newSamples, newMarks];
      draw();
    },
  };
}
