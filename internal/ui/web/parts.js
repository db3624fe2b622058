// The pieces that pages share.

import { h } from "./dom.js";
import * as format from "./format.js";

/** @import {Child} from "./dom.js" */

/** @type {Record<string, string[]>} */
const tones = {
  good: ["healthy", "ready", "running"],
  warn: ["degraded", "draining", "catching up", "killing", "failover", "rewind", "paused", "held back", "on-trial"],
  bad: ["stalled", "down", "unplaced", "rolled-back"],
  info: ["leader", "starting"],
};

/** @param {string} state @param {string} [tone] */
export const badge = (state, tone = Object.keys(tones).find((t) => tones[t].includes(state))) => h("span", { class: `badge ${tone ?? ""}` }, state);

/** @param {Child} title @param {Child[]} body */
export const card = (title, ...body) => h("section", { class: "card" }, h("h2", {}, title), body);

/** @param {Child[]} text */
export const muted = (...text) => h("span", { class: "muted" }, text);

/** @param {Child[]} text */
export const empty = (...text) => h("p", { class: "empty" }, text);

/** @param {string} tone @param {Child[]} text */
export const notice = (tone, ...text) => h("p", { class: `notice ${tone}` }, text);

/** @param {unknown} error */
export const failure = (error) => notice("bad", format.reason(error));

/** @param {string} label @param {Child} control */
export const field = (label, control) => h("label", {}, muted(label), control);

/** @param {[label: string, figure: Child, tone?: string][]} figures */
export const stats = (figures) =>
  h("dl", { class: "stats" }, figures.map(([label, figure, tone]) => h("div", {}, h("dt", {}, label), h("dd", { class: tone }, figure))));

/** @param {number | undefined} share @param {string} kind */
export const meter = (share, kind) =>
  share === undefined ? "–" : h("span", { class: "meter" }, h("progress", { class: kind, value: share.toFixed(2) }), format.percent(share));

/** @param {string} topology @param {string[]} rest */
export const hrefOf = (topology, ...rest) => ["#/topologies", ...[topology, ...rest].map(encodeURIComponent)].join("/");

/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, kind?: "number" | "text" | "wide"]} Column
 */

/** @template Row @param {Row[] | null} rows @param {string} none @param {Column<Row>[]} columns */
export function table(rows, none, columns) {
  if (!rows?.length) return empty(none);
  const head = h("tr", {}, columns.map(([title, , kind]) => h("th", { class: kind, scope: "col" }, title)));
  const body = rows.map((row) => h("tr", {}, columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)))));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** A table of the user's objects, with a column for each field. @param {Record<string, unknown>[]} objects @param {string} none */
export function records(objects, none) {
  const rows = objects.map((object) => new Map(Object.entries(object)));
  const fields = [...new Set(objects.flatMap(Object.keys))];
  const kind = (/** @type {string} */ name) => (rows.some((row) => typeof row.get(name) === "number") ? "number" : "text");
  return table(rows, none, fields.map((name) => [format.visible(name), (row) => format.value(row.get(name)), kind(name)]));
}
