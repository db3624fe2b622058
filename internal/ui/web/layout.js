// Lays a graph out in columns, from its spouts on the left.

/** @import {Edge, Graph} from "./types.js" */

export const box = { width: 184, height: 88 };
const gap = { x: 132, y: 24 };
const laneHeight = 24;
const margin = 28;

/**
 * A Spot is a component, or a lane kept clear for an edge that passes through its
 * column. Its x is its left side and its y its middle.
 * @typedef {{x: number, y: number, height: number, sources: Spot[]}} Spot
 * @typedef {{edge: Edge, path: string, label: {x: number, y: number}}} Route
 */

/** Puts each component one column after the last of its sources. @param {Graph} graph @param {Edge[]} forward */
function depths(graph, forward) {
  const depth = Object.fromEntries(graph.components.map((c) => [c.name, 0]));
  for (let round = 0, moved = true; moved && round < graph.components.length; round++) {
    moved = false;
    for (const { from, to } of forward) {
      if (depth[to] <= depth[from]) [depth[to], moved] = [depth[from] + 1, true];
    }
  }
  return depth;
}

/** Puts a column's spots level with their sources, as far as they can be without touching. @param {Spot[]} column */
function stack(column) {
  const mean = (/** @type {number[]} */ list) => list.reduce((a, b) => a + b, 0) / (list.length || 1);
  const wanted = (/** @type {Spot} */ spot) => mean(spot.sources.map((s) => s.y));
  let bottom = -Infinity;
  for (const spot of column.sort((a, b) => wanted(a) - wanted(b))) {
    spot.y = Math.max(wanted(spot), bottom + gap.y + spot.height / 2);
    bottom = spot.y + spot.height / 2;
  }
  const drift = mean(column.map((spot) => spot.y - wanted(spot)));
  for (const spot of column) spot.y -= drift;
}

/** @param {Graph} graph */
export function layout(graph) {
  const edges = graph.edges ?? [];
  const forward = edges.filter((e) => !e.back);
  const depth = depths(graph, forward);
  /** @type {Spot[][]} */
  const columns = [];
  const place = (/** @type {number} */ column, /** @type {number} */ height) => {
    /** @type {Spot} */
    const spot = { x: margin + column * (box.width + gap.x), y: 0, height, sources: [] };
    (columns[column] ??= []).push(spot);
    return spot;
  };
  const spots = Object.fromEntries(graph.components.map((c) => [c.name, place(depth[c.name], box.height)]));
  const chains = forward.map(({ from, to }) => {
    const lanes = Array.from({ length: Math.max(0, depth[to] - depth[from] - 1) }, (_, i) => place(depth[from] + 1 + i, laneHeight));
    const chain = [spots[from], ...lanes, spots[to]];
    chain.slice(1).forEach((spot, i) => spot.sources.push(chain[i]));
    return chain;
  });
  columns.forEach(stack);
  const all = columns.flat();
  const top = Math.min(...all.map((s) => s.y - s.height / 2));
  for (const spot of all) spot.y += margin - top;
  let bottom = Math.max(...all.map((s) => s.y + s.height / 2));

  /** @type {Route[]} */
  const routes = chains.map((chain, i) => {
    const edge = forward[i];
    const twins = forward.filter((e) => e.from === edge.from && e.to === edge.to);
    const shift = chain.length > 2 ? 0 : (twins.indexOf(edge) - (twins.length - 1) / 2) * Math.min(40, (box.height - 16) / (twins.length - 1));
    let path = `M${chain[0].x + box.width},${chain[0].y + shift}`;
    chain.slice(1).forEach((spot, j) => {
      const bend = spot.x - gap.x / 2;
      path += `H${spot.x - gap.x}C${bend},${chain[j].y + shift} ${bend},${spot.y + shift} ${spot.x},${spot.y + shift}`;
    });
    const label = chain.length > 2 ? { x: chain[1].x + box.width / 2, y: chain[1].y } : { x: chain[1].x - gap.x / 2, y: (chain[0].y + chain[1].y) / 2 + shift };
    return { edge, path, label };
  });
  for (const edge of edges.filter((e) => e.back)) { // These go round, beneath everything.
    const [from, to] = [spots[edge.from], spots[edge.to]];
    const [right, left, lower] = [from.x + box.width + 16, to.x - 20, box.height / 3];
    bottom += 44;
    routes.push({ edge, path: `M${right - 16},${from.y + lower}H${right}V${bottom}H${left}V${to.y + lower}H${to.x}`, label: { x: (left + right) / 2, y: bottom } });
  }
  return { spots, routes, width: columns.length * (box.width + gap.x) - gap.x + 2 * margin, height: bottom + margin };
}
