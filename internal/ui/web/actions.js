// The changes that can be made to a topology. Each is confirmed first.

import { change, pathOf } from "./api.js";
import { h, patch, submitting } from "./dom.js";
import * as format from "./format.js";
import { failure, field, notice } from "./parts.js";

/** @import {Topology} from "./types.js" */

/**
 * Opens a dialog, and resolves when it has closed. It stays open to show a failure, or a drain that ran out of time.
 * @param {string} verb @param {Topology} t @param {import("./dom.js").Child} body @param {() => Promise<{pending?: string[]}>} act
 */
function confirm(verb, t, body, act) {
  const outcome = h("div", { role: "alert" });
  const go = h("button", { class: verb === "Kill" ? "danger" : "primary" }, verb);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const onsubmit = submitting(async () => {
    go.disabled = true;
    cancel.textContent = "Close";
    patch(outcome, notice("info", "Working…"));
    try {
      const { pending } = await act();
      if (!pending?.length) return dialog.close();
      patch(outcome, notice("warn", `Done, but time ran out while waiting for: ${format.visible(pending.join("; "))}`));
    } catch (error) {
      patch(outcome, failure(error));
      go.disabled = false;
    }
    if (!dialog.open) document.body.appendChild(dialog).showModal();
  });
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": `${verb} ${t.name}` },
    h("form", { class: "stack", onsubmit }, h("h2", {}, `${verb} ${t.name}?`), body, outcome, h("div", { class: "actions" }, cancel, go)));
  document.body.appendChild(dialog).showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.remove())));
}

/** @param {string} text */
const p = (text) => h("p", {}, text);

/** @param {Topology} t */
const activate = (t) => confirm("Activate", t, p("Its spouts take records again."), () => change(pathOf(t, "activate"), {}));

/** @param {Topology} t */
const deactivate = (t) =>
  confirm("Deactivate", t, p("Its spouts pause, and the records in flight are finished. Its workers keep running."), () => change(pathOf(t, "deactivate"), {}));

/** @param {Topology} t */
export const redrive = (t) =>
  confirm("Redrive", t, p("Every dead letter is queued again, for the bolt that it failed in."), () => change(pathOf(t, "dead-letters", "redrive"), {}));

/** Sends only the numbers that were changed. @param {Topology} t */
function rebalance(t) {
  const number = (/** @type {string} */ name, /** @type {number} */ value) => h("input", { name, value, type: "number", min: 1, required: true });
  const changed = (/** @type {HTMLInputElement} */ input) => input.value !== input.defaultValue;
  const workers = number("workers", t.slots);
  const bolts = t.graph.components.filter((c) => !c.spout).map((c) => number(c.name, c.parallelism));
  return confirm("Rebalance", t, [
    p("Its workers are spread over the live nodes. State follows its keys."),
    h("div", { class: "fields" }, field("Workers", workers), bolts.map((input) => field(`Tasks of ${input.name}`, input))),
  ], () => change(pathOf(t, "rebalance"), {
    workers: changed(workers) ? workers.valueAsNumber : undefined,
    tasks: Object.fromEntries(bolts.filter(changed).map((input) => [input.name, input.valueAsNumber])),
  }));
}

/** @param {Topology} t */
function kill(t) {
  const purge = h("input", { type: "checkbox" });
  /** @type {HTMLInputElement} */
  const name = h("input", { name: "name", autocomplete: "off", required: true, oninput: () => name.setCustomValidity(name.value === t.name ? "" : `Type ${t.name}`) });
  return confirm("Kill", t, [
    p("It drains, and its workers stop. Its state, logs and dead letters are kept for the next submit."),
    field("Type its name to confirm", name),
    h("label", { class: "check" }, purge, "Purge: delete those too, for good"),
  ], () => change(pathOf(t, "kill"), { purge: purge.checked }));
}

/** The buttons that suit a topology's state. @param {Topology} t */
export function actions(t) {
  const button = (/** @type {string} */ text, /** @type {(t: Topology) => unknown} */ act) => h("button", { onclick: () => act(t) }, text);
  return h("div", { class: "actions" },
    t.state === "active" && button("Deactivate", deactivate),
    t.state === "inactive" && button("Activate", activate),
    (t.state === "active" || t.state === "inactive") && button("Rebalance", rebalance),
    button("Kill", kill));
}
