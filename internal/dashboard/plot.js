// The actual rate against the limit. The actual rate is the slope of a total that
// Redis keeps, so it covers every worker.
import { h } from "./dom.js";
import { rate } from "./format.js";
import { state, WINDOW_MS } from "./state.js";

// Averages over enough samples for a slow rate to show as a level, not as spikes.
function points(name) {
  const samples = state.samples.get(name) ?? [];
  return samples.slice(1).map((sample, i) => {
    const back = Math.min(30, Math.ceil(10 / (sample.limit || 10)));
    const from = samples[Math.max(0, i + 1 - back)];
    return { ...sample, actual: ((sample.started - from.started) * 1000) / (sample.at - from.at) };
  });
}

export function actualRate(name) {
  const last = points(name).at(-1);
  return last ? rate(last.actual) : "…";
}

function roundUp(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return unit * [1, 1.2, 1.5, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= n);
}

export function plot(queue, size) {
  const all = points(queue.name);
  const now = Date.parse(queue.at);
  const shown = Math.min(WINDOW_MS, Math.max(30_000, now - (all[0]?.at ?? now)));
  const top = roundUp(1.1 * (Math.max(queue.rate ?? 0, ...all.flatMap((p) => [p.actual, p.limit ?? 0])) || 1));
  const x = (p) => (100 * (1 - (now - p.at) / shown)).toFixed(2);
  const y = (value) => (100 * (1 - value / top)).toFixed(2);
  const line = (key) => all.map((p, i) => (p[key] == null ? "" : `${all[i - 1]?.[key] == null ? "M" : "L"}${x(p)} ${y(p[key])}`)).join("");

  const drawing = h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `Actual rate ${actualRate(queue.name)}` },
    size === "large" && [0, 50].map((at) => h("line.grid", { x1: 0, x2: 100, y1: at, y2: at })),
    h("path.area", { d: all.length ? `${line("actual")}V100H${x(all[0])}Z` : "" }),
    h("path.actual", { d: line("actual") }),
    h("path.limit", { d: line("limit") }),
  );
  if (size !== "large") return h("div.plot", drawing);
  return h(
    "div.plot.large",
    h("div.axis.y", [top, top / 2, 0].map((value) => h("span", rate(value)))),
    drawing,
    h("div.axis.x", h("span", `${Math.round(shown / 1000)} s ago`), h("span", "now")),
  );
}
