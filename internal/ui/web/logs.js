import { lines, pathOf, poll, request } from "./api.js";
import { h, patch } from "./dom.js";
import * as format from "./format.js";
import { card, failure, field, muted } from "./parts.js";

/** @import {LogLine, Tab} from "./types.js" */

const linesKept = 1000;

/** Follows what the workers print. @type {Tab} */
export function logsTab(topology, signal) {
  const [trouble, log] = [h("div"), h("div", { class: "log", tabindex: 0 })];
  const filter = h("input", { type: "search", oninput: () => log.querySelectorAll("div").forEach(sift) });
  const sift = (/** @type {HTMLElement} */ row) => {
    row.hidden = !row.textContent?.toLowerCase().includes(filter.value.toLowerCase());
    return row;
  };
  const draw = (/** @type {LogLine} */ line) =>
    sift(h("div", {}, muted(`${format.clock(line.time)} ${line.node}/${line.slot} `), format.visible(line.text)));

  poll(signal, async () => {
    const reply = await request(`${pathOf(topology, "logs")}?follow=true&tail=${linesKept}`, signal);
    patch(trouble);
    log.replaceChildren(); // Each connection starts with the past lines.
    for await (const some of lines(reply)) {
      const atEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
      log.append(...some.slice(-linesKept).map((line) => draw(JSON.parse(line))));
      while (log.childElementCount > linesKept) log.firstElementChild?.remove();
      if (atEnd) log.scrollTop = log.scrollHeight;
    }
  }, (error) => patch(trouble, failure(error)));
  return { element: card("What the workers print", h("div", { class: "controls" }, field("Lines that contain", filter)), trouble, log) };
}
