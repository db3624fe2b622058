async () => { // Runs in the UI's page, and returns what it finds wrong.
  const { box, layout } = await import("/ui/layout.js");
  const { graph } = await import("/ui/graph.js");
  const problems = [];

  let seed = 1;
  const random = (n) => (seed = (seed * 48271) % 2147483647) % n;
  for (let round = 0; round < 200; round++) {
    const components = Array.from({ length: 1 + random(12) }, (_, i) => ({ name: `c${i}` }));
    const edges = components.slice(1).flatMap((c, i) => [
      { from: `c${random(i + 1)}`, to: c.name },
      { from: `c${random(i + 1)}`, to: c.name },
      { from: c.name, to: `c${1 + random(i + 1)}`, back: true },
    ].slice(0, 1 + random(3)));
    const { spots, routes, width, height } = layout({ components: components.toReversed(), edges });
    const all = Object.values(spots);
    const checks = {
      "boxes overlap": all.some((a) => all.some((b) => a !== b && Math.abs(a.x - b.x) < box.width && Math.abs(a.y - b.y) < box.height)),
      "a box is out of view": !all.every((s) => s.x >= 0 && s.x + box.width <= width && s.y >= box.height / 2 && s.y + box.height / 2 <= height),
      "an edge is not drawn": routes.filter((r) => !r.path.includes("NaN")).length !== edges.length,
      "an edge runs leftwards": edges.some((e) => !e.back && spots[e.from].x >= spots[e.to].x),
    };
    problems.push(...Object.keys(checks).filter((name) => checks[name]).map((name) => `graph ${round}: ${name}`));
  }

  const drawn = graph({
    name: "t",
    workers: [{ ready: true }],
    tasks: [{ name: "in/0", slot: 0, failed: 0, blocked_on: "slow/0" }],
    graph: {
      components: ["in", "slow", "fast"].map((name) => ({ name, parallelism: 1 })),
      edges: ["slow", "fast"].map((to) => ({ from: "in", to, stream: "default", grouping: "shuffle" })),
    },
  }, new Map([["in/0", { executed: 0, emitted: 1500, streams: new Map([["default", 1500]]), busy: 0, held: 0.8 }]]), 1000);
  const labels = [...drawn.querySelectorAll(".label")].map((l) => [l.classList[1], ...[...l.querySelectorAll("text")].map((t) => t.textContent)].join(" ")).join(", ");
  if (labels !== "bad 1.5K/s held back 80%, flowing 1.5K/s shuffle") problems.push(`the edges of a task that is held back say: ${labels}`);
  return problems.join("\n");
}
