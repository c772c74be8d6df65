// The reward curve. It returns a function from a pointer's position to a step.

function drawCurve(svg, points, now, visits) {
  const { width, height, left } = svg.getBoundingClientRect();
  const rewards = points.map(([, reward]) => reward);
  const low = Math.min(0, ...rewards), high = Math.max(0, ...rewards) || Number(low === 0);
  const first = points[0][0], last = points.at(-1)[0], span = last - first || 1;
  const x = (step) => 44 + ((step - first) / span) * (width - 56);
  const y = (reward) => 20 + ((high - reward) / (high - low)) * (height - 42);
  const rewardAt = new Map(points);
  const dot = (step, r) => shape("circle", { cx: x(step), cy: y(rewardAt.get(step) ?? low), r });
  svg.replaceChildren(
    ...[low, (low + high) / 2, high].flatMap((reward) => [
      shape("line", { class: "grid", x1: 44, x2: width - 12, y1: y(reward), y2: y(reward) }),
      shape("text", { x: 38, y: y(reward) + 4, "text-anchor": "end" }, number(reward, 2)),
    ]),
    shape("text", { x: 44, y: 12 }, "mean reward"),
    shape("text", { x: 44, y: height - 5 }, `step ${first}`),
    shape("text", { x: width - 12, y: height - 5, "text-anchor": "end" }, `step ${last}`),
    shape("polyline", { class: "reward", points: points.map(([s, r]) => [x(s), y(r)]).join(" ") }),
    shape("line", { class: "now", x1: x(now), x2: x(now), y1: 16, y2: height - 20 }),
    ...visits.map((step) => dot(step, 3.5)),
    dot(now, 5),
  );
  return (clientX) => first + ((clientX - left - 44) / (width - 56)) * span;
}
