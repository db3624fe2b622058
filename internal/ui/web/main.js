// Logs in, draws the frame, and keeps the page that the address names up to date.

import { poll, refused, serving, status, token } from "./api.js";
import { clusterPage } from "./cluster.js";
import { h, patch, submitting } from "./dom.js";
import * as format from "./format.js";
import { failure, field, hrefOf, muted, notice } from "./parts.js";
import { record } from "./rates.js";
import { topologyPage } from "./topology.js";

/** @import {Status} from "./types.js" */

const [side, banner, content] = [h("aside"), h("div", { id: "banner", role: "alert" }), h("div")];
const frame = [side, h("main", { class: "stack" }, banner, content)];
const brand = () => h("a", { class: "brand", href: "#/" }, h("img", { src: "logo.svg", alt: "" }), "Spate");

let visit = new AbortController();
/** @type {Status | undefined} */
let known;

function route() {
  visit.abort();
  visit = new AbortController();
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    token.set(given);
    history.replaceState(null, "", "#/");
  }
  if (!token.get()) return login();

  const { signal } = visit;
  const [, section, name, tab] = location.hash.split("/"); // Names need no escaping.
  const topology = section === "topologies" ? name : undefined;
  const page = topology ? topologyPage(topology, tab, signal) : clusterPage(signal);
  document.title = `${topology ?? "Cluster"} · Spate`;
  if (!side.isConnected) document.body.replaceChildren(...frame);
  content.replaceChildren(page.element);
  const show = () => {
    patch(side, sidebar(topology));
    if (known) page.show?.(known);
  };
  show();
  poll(signal, async () => {
    known = await status(signal);
    record(known);
    document.body.classList.remove("offline");
    patch(banner, known.stale && notice("warn", "The cluster has no leader. Topologies can be watched, but not changed, until a majority of the masters elects one."));
    show();
  }, (error) => {
    if (refused(error, "unauthorized", "forbidden")) return login(error);
    document.body.classList.add("offline");
    patch(banner, notice("bad", `No node answers, so this is out of date. Still trying. (${format.reason(error)})`));
  });
}

/** @param {unknown} [error] */
function login(error) {
  visit.abort();
  token.clear();
  known = undefined;
  const secret = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" });
  const onsubmit = submitting(() => {
    token.set(secret.value.trim());
    route();
  });
  document.body.replaceChildren(h("form", { class: "card login stack", onsubmit }, brand(),
    h("p", {}, "Open the link that ", h("code", {}, "spate ui"), " prints, or paste a token with the scope read or admin."),
    field("Token", secret), error !== undefined && failure(error), h("button", { class: "primary" }, "Log in")));
  secret.focus();
}

/** @param {string | undefined} chosen */
function sidebar(chosen) {
  const origin = serving();
  const node = known?.nodes?.find((n) => origin.endsWith(`//${n.addr}`));
  return [
    brand(),
    h("nav", {},
      h("a", { href: "#/", "aria-current": !chosen && "page" }, "Cluster"),
      h("h2", {}, "Topologies"),
      known?.topologies.map((t) => h("a", { href: hrefOf(t.name), "aria-current": t.name === chosen && "page" }, h("i", { class: `dot ${t.health}`, title: t.health }), t.name))),
    h("footer", {},
      node && muted("Answered by ", h("span", { id: "serving" }, node.name)),
      h("div", { class: "actions" }, h("button", { onclick: switchTheme }, "Theme"), h("button", { onclick: () => login() }, "Log out"))),
  ];
}

/** Switches between light and dark. Until then, the system chooses. */
function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
addEventListener("hashchange", route);
route();
