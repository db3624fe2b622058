async () => { // Runs in the UI's page, and returns the labels of a task's edges when one of them holds it back.
  const { graph } = await import("/ui/graph.js");
  const box = { x: 0, y: 0, width: 100, height: 50 };
  const drawn = graph({
    name: "t",
    workers: [{ ready: true }],
    tasks: [{ name: "in/0", slot: 0, failed: 0, blocked_on: "slow/0" }],
    graph: {
      components: ["in", "slow", "fast"].map((name) => ({ name, parallelism: 1 })),
      edges: ["slow", "fast"].map((to) => ({ from: "in", to, stream: "default", grouping: "shuffle" })),
    },
  }, { ...box, boxes: [box, box, box], routes: [box, box].map((label) => ({ path: "M0,0", label })) },
  new Map([["in/0", { executed: 0, emitted: 1500, streams: new Map([["default", 1500]]), busy: 0, held: 0.8 }]]), 1000);
  return [...drawn.querySelectorAll(".label")].map((l) => [l.classList[1], ...[...l.querySelectorAll("text")].map((t) => t.textContent)].join(" ")).join(", ");
}
