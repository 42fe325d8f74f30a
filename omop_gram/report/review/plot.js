// The local distribution over a candidate's reference, both drawn from their deciles.
const PLOT = { width: 320, height: 76, top: 16, base: 58, slices: 48 };

function shape(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

function figure(value) {
  return Number(value.toPrecision(3)).toLocaleString("en", { maximumSignificantDigits: 3 });
}

// A tenth of the results lies between each two deciles. The outer tenths get a tail as long as two such gaps.
function density(deciles, position) {
  const at = deciles.map(position);
  const edges = [at[0] - 2 * (at[1] - at[0]), ...at, at[8] + 2 * (at[8] - at[7])];
  const shareBelow = (x) => edges.slice(1).reduce((sum, high, i) => {
    const low = edges[i];
    return sum + (x >= high ? 1 : x <= low ? 0 : (x - low) / (high - low));
  }, 0);
  const step = PLOT.width / PLOT.slices;
  const slices = Array.from({ length: PLOT.slices }, (_, i) => shareBelow((i + 1) * step) - shareBelow(i * step));
  const smooth = slices.map((_, i) => [1, 4, 6, 4, 1].reduce((sum, weight, j) => sum + weight * (slices[i + j - 2] ?? 0), 0));
  const peak = Math.max(...smooth);
  const points = smooth.map((height, i) => `${(i + 0.5) * step},${PLOT.base - (height / peak) * (PLOT.base - PLOT.top)}`);
  return `M${step / 2},${PLOT.base} L${points.join(" ")} L${PLOT.width - step / 2},${PLOT.base}Z`;
}

function plot({ deciles: local, normal, withheld }, reference) {
  const svg = shape("svg", { width: PLOT.width, height: local || reference ? PLOT.height : 20, role: "img" });
  const label = (x, y, text, attributes) => svg.append(shape("text", { x, y, ...attributes }, text));
  label(0, 10, local ? `here: median ${figure(local[4])}` : withheld ? "too few patients to show" : "no numbers here", { class: "local-label" });
  label(PLOT.width, 10, reference ? `reference: median ${figure(reference[4])}` : "no reference", { "text-anchor": "end" });
  const values = [...(local ?? []), ...(reference ?? [])];
  if (!values.length) return svg;

  // Skewed tests, and a unit that is off by a factor, are only legible on a log scale.
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const logarithmic = least > 0 && most > 10 * least;
  const [forward, back] = logarithmic ? [Math.log, Math.exp] : [(x) => x, (x) => x];
  const span = forward(most) - forward(least);
  const position = (value) => PLOT.width * (span ? 0.2 + (0.6 * (forward(value) - forward(least))) / span : 0.5);
  const valueAt = (share) => back(forward(least) + share * span);

  if (reference) svg.append(shape("path", { d: density(reference, position), class: "reference" }));
  if (local) svg.append(shape("path", { d: density(local, position), class: "local" }));
  svg.append(shape("line", { x1: 0, x2: PLOT.width, y1: PLOT.base, y2: PLOT.base, class: "axis" }));
  if (normal && span) {
    const [x1, x2] = normal.map((value) => Math.min(PLOT.width, Math.max(0, position(value) || 0)));
    svg.append(shape("line", { x1, x2, y1: PLOT.base + 2, y2: PLOT.base + 2, class: "normal" }));
    label(0, PLOT.height - 2, "normal", { class: "normal-label" });
  }
  for (const share of span ? [0, 0.5, 1] : [0]) {
    label(position(valueAt(share)), PLOT.height - 2, figure(valueAt(share)), { "text-anchor": "middle" });
  }
  if (logarithmic) label(PLOT.width, PLOT.height - 2, "log", { "text-anchor": "end" });
  return svg;
}
