
// Draws the charts of a dashboard row when it is opened, from the figures that views/nights.py wrote.
const [WIDTH, HEIGHT] = [600, 100];

function added(parent, name, attributes = {}, text = "") {
  const isSvg = ["svg", "path"].includes(name);
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  Object.entries(attributes).forEach((pair) => element.setAttribute(...pair));
  element.textContent = text;
  return parent.appendChild(element);
}

// Round ends that hold every value and have a round middle, as in plots.axis_ends.
function axisEnds(values) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  const size = Math.max(Math.abs(low), Math.abs(high));
  if (size < 1e-9) return [0, 1];
  const spare = Math.max(0.04 * size - (high - low), 0) / 2;
  [low, high] = [low >= 0 ? Math.max(low - spare, 0) : low - spare, high + spare];
  const step = 10 ** Math.floor(Math.log10((high - low) / 3));
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  return [first * step, (last + ((last - first) % 2)) * step];
}

// Runs of several days stand at their dates, unless two would then share a place. Otherwise they are evenly spaced.
function placeRuns(runs) {
  const span = runs.at(-1).time - runs[0].time;
  const dated = runs.map((run) => (WIDTH * (run.time - runs[0].time)) / span);
  const byDate = span >= 86400 && dated.every((x, at) => at === 0 || x - dated[at - 1] >= 4);
  runs.forEach((run, at) => (run.x = Math.round(byDate ? dated[at] : runs[1] ? (WIDTH * at) / (runs.length - 1) : WIDTH / 2)));
}

function drawChart(parent, runs, [title, unit, ...cells]) {
  const points = runs.map((run, at) => ({ ...run, value: cells[at] ? Number(cells[at]) : null }));
  const measured = points.filter((point) => point.value !== null);
  const [low, high] = axisEnds(measured.map((point) => point.value));
  const place = (point) => `${point.x} ${Math.round((HEIGHT * (high - point.value)) / (high - low))}`;
  const date = (run) => new Date(1000 * run.time).toISOString().slice(0, 16).replace("T", " ");
  const tip = (point) => {
    const value = point.value === null ? "no figure" : `${point.value} ${unit}`.trim();
    const label = [value, point.bad && "failed", point.changed && "setup changed"].filter(Boolean).join(", ");
    return point.name ? label : `${date(point)} UTC: ${label}`;
  };
  const [bad, changed] = [points.filter((point) => point.bad), points.filter((point) => point.changed)];
  const to = `*/index.html#${parent.dataset.case}`;
  const [tips, spots] = [tip, (point) => `${point.x}\t${point.name}`].map((line) => points.map(line).join("\n"));
  const chart = added(parent, "figure", { class: "chart", "data-tips": tips, "data-spots": spots, "data-to": to });
  added(chart, "figcaption", {}, [title, unit].filter(Boolean).join(", "));
  const keys = [bad.length && "■ bad run", changed.length && "┊ changed files or setup"];
  added(chart, "span", { class: "key" }, keys.filter(Boolean).join(" \u2003"));
  const yAxis = added(chart, "div", { class: "y" });
  for (const value of [high, (low + high) / 2, low]) added(yAxis, "span", {}, Number(value.toPrecision(6)));
  const box = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title };
  const svg = added(chart, "svg", box);
  const uprights = (some) => some.map((point) => `M${point.x} 0v${HEIGHT}`).join("");
  const dots = (isBad) => measured.filter((point) => point.bad === isBad).map((point) => `M${place(point)}h.01`).join("");
  const paths = {
    bands: uprights(bad),
    rules: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}h${WIDTH}`).join(""),
    changes: uprights(changed),
    line: `M${measured.map(place).join(" ")}`,
    dots: dots(false),
    marked: dots(true),
  };
  for (const [name, d] of Object.entries(paths)) if (d) added(svg, "path", { class: name, d });
  const xAxis = added(chart, "div", { class: "x" });
  const isOneDay = runs.at(-1).time - runs[0].time < 86400;
  for (const run of new Set([runs[0], runs.at(-1)])) added(xAxis, "span", {}, date(run).slice(0, isOneDay ? 16 : 10));
  addTips(chart);
}

function drawRow(curves) {
  const known = curves.closest("[data-runs]").dataset.runs.split("\n").map((line) => line.split("\t"));
  const [marks, ...metrics] = curves.dataset.figures.split("\n").map((line) => line.split("\t"));
  delete curves.dataset.figures;
  const runs = marks.map((mark) => {
    const [time, name] = known[parseInt(mark)];
    return { time: Number(time), name, bad: mark.includes("!"), changed: mark.includes("*") };
  });
  placeRuns(runs);
  metrics.forEach((metric) => drawChart(curves, runs, metric));
}
document.addEventListener("toggle", (event) => all("[data-figures]", event.target).forEach(drawRow), true);
