// A topology's page: its heading, its diagnosis and its tabs.

import { actions } from "./actions.js";
import { get, pathOf, poll } from "./api.js";
import { lettersTab, sampleTab, stateTab } from "./data.js";
import { h, patch } from "./dom.js";
import * as format from "./format.js";
import { logsTab } from "./logs.js";
import { overviewTab } from "./overview.js";
import { badge, empty, hrefOf, muted, notice } from "./parts.js";
import { checkpointsTab, errorsTab, tasksTab } from "./tasks.js";

/** @import {Diagnosis, Page, Tab} from "./types.js" */

/** @type {[path: string, title: string, make: Tab][]} */
const tabs = [
  ["overview", "Overview", overviewTab],
  ["tasks", "Tasks", tasksTab],
  ["errors", "Errors", errorsTab],
  ["logs", "Logs", logsTab],
  ["checkpoints", "Checkpoints", checkpointsTab],
  ["sample", "Sample", sampleTab],
  ["state", "State", stateTab],
  ["dead-letters", "Dead letters", lettersTab],
];

/** Sets what is between backticks as code. @param {string} text */
const withCode = (text) => format.visible(text).split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));

/** @param {string} name @param {string | undefined} path @param {AbortSignal} signal @returns {Page} */
export function topologyPage(name, path, signal) {
  const chosen = tabs.find((tab) => tab[0] === path) ?? tabs[0];
  const [header, findings, body] = [h("header"), h("div", { class: "stack", role: "status" }), h("div")];
  const nav = h("nav", { class: "tabs" }, tabs.map((tab) => h("a", { href: hrefOf(name, tab[0]), "aria-current": tab === chosen && "page" }, tab[1])));
  poll(signal, async () => {
    /** @type {Diagnosis} */
    const diagnosis = await get(pathOf({ name }, "why"), signal);
    patch(findings, (diagnosis.findings ?? []).map((f) =>
      notice(f.health === "stalled" ? "bad" : "warn", h("b", {}, format.visible(f.problem)), "; ", withCode(f.remedy), ".")));
  }, () => patch(findings)); // The status says what is wrong.

  /** @type {ReturnType<Tab> | undefined} */
  let tab;
  let made = { of: "", life: new AbortController() };
  return {
    element: h("div", { class: "stack" }, header, nav, findings, body),
    show(status) {
      const t = status.topologies.find((t) => t.name === name);
      // An upgrade may bring other components, and for a pipeline file does so with the same code.
      const of = JSON.stringify(t && [t.id, t.code, t.graph.components.map((c) => [c.name, c.streams, c.state]), t.graph.edges]) ?? "none";
      if (of !== made.of) {
        made.life.abort();
        made = { of, life: new AbortController() };
        tab = t && chosen[2](t, AbortSignal.any([signal, made.life.signal]));
        body.replaceChildren(tab?.element ?? empty("The cluster has no topology of this name."));
      }
      patch(header, h("h1", {}, format.visible(name)), t && [
        t.health && badge(t.health),
        t.state !== "active" && badge(t.state),
        t.upgrade && t.upgrade.state !== "kept" && h("span", { title: t.upgrade.reason }, badge(t.upgrade.state)),
        muted(`${format.plural(t.slots, "worker")} · submitted ${format.clock(t.submitted)}`),
        actions(t),
      ]);
      if (t) tab?.show?.(t, status);
    },
  };
}
