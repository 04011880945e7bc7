// The page of one queue.
import { card, h, table } from "./dom.js";
import { count, rate, relative, span, tenantName } from "./format.js";
import { lookupCard, lookupLink, tenantActions } from "./lookup.js";
import { action, badge, figure, holdText } from "./parts.js";
import { actualRate, plot } from "./plot.js";
import { limitsCard } from "./policy.js";
import { inQueue, load, named, state } from "./state.js";

export function figures(queue) {
  const { waiting, dead } = queue.counts;
  const limit = queue.effective_rate;
  return [
    figure(limit ? `of ${rate(limit)}` : limit === 0 ? "stopped" : "no limit", actualRate(queue.name)),
    figure("waiting", count(waiting)),
    figure("to drain", waiting ? span(queue.time_to_drain) : "–"),
    figure("dead", count(dead), dead ? ".bad" : ""),
  ];
}

function holdBanner({ hold, at }) {
  return (
    hold &&
    h(
      `div.banner.${hold.probing ? "bad" : "warn"}`,
      { id: "hold" },
      h("div", hold.reason && h("strong", hold.reason), h("div", holdText(hold, at))),
      action("Clear hold", "DELETE", inQueue("/hold"), { id: "clear-hold" }),
    )
  );
}

function tenantsCard(tenants, queue) {
  const row = (tenant) =>
    h(
      "tr",
      h("td", lookupLink("tenants", tenant.name, tenantName(tenant.name))),
      h("td", badge(tenant)),
      h("td.number", count(tenant.counts.waiting)),
      h("td.number", span(tenant.time_to_drain)),
      h("td", h("div.tools", tenantActions(tenant))),
    );
  const note = `${count(queue.tenants)} with jobs waiting` + (queue.held_tenants ? `, ${count(queue.held_tenants)} held` : "");
  // Sorted by name, so that a row does not move from under the pointer.
  const rows = tenants.slice(0, 8).sort((a, b) => a.name.localeCompare(b.name)).map(row);
  return card("tenants", "Busiest tenants", h("span.quiet", note), rows.length ? table(["Tenant", "State", "#Waiting", "#To drain", ""], rows) : h("p.quiet", "No job is waiting."));
}

function batchRow({ name, counts, cancelling, time_to_finish }) {
  const left = counts.waiting + counts.scheduled + counts.running;
  const parts = Object.entries({ ...counts, waiting: left, scheduled: 0, running: 0 }).filter(([, n]) => n);
  const total = Object.values(counts).reduce((a, b) => a + b);
  return h(
    "tr",
    h("td.wrap", name),
    h("td.wide", h("progress", { max: total || 1, value: total - left, "aria-label": "Ended" }), h("div.quiet", parts.map(([what, n]) => `${count(n)} ${what}`).join(", "))),
    h("td.number", cancelling ? "cancelling" : left ? span(time_to_finish) : "ended"),
    h(
      "td",
      h(
        "div.tools",
        counts.dead > 0 && action("Retry dead", "POST", named("batches", name, "/retry")),
        left > 0 && !cancelling && action("Cancel", "POST", named("batches", name, "/cancel"), { ask: `Cancel ${count(left)} jobs of ${name}?` }),
      ),
    ),
  );
}

function deadCard({ jobs, next }, queue) {
  const row = (job) =>
    h(
      "tr",
      h("td", lookupLink("jobs", job.id)),
      h("td.wrap", job.tenant),
      h("td.wide.wrap", job.last_error, job.failures?.some((f) => f.maybe_taken) && h("div.quiet", "It may have been delivered.")),
      h("td.number", relative(job.ended_at, queue.at)),
      h("td", h("div.tools", action("Retry", "POST", named("jobs", job.id, "/retry"), { style: ".retry" }), action("Delete", "DELETE", named("jobs", job.id), { ask: `Delete ${job.id} for good?` }))),
    );
  const page = (label, cursor) => h("button.link", { type: "button", onclick: () => ((state.deadCursor = cursor), load()) }, label);
  const all = count(queue.counts.dead);
  return card(
    "dead",
    "Dead jobs",
    queue.counts.dead > 0 && action(`Retry all ${all}`, "POST", inQueue("/dead/retry"), { body: {}, ask: `Send ${all} dead jobs again?` }),
    jobs.length ? table(["Job", "Tenant", "Error", "#Died", ""], jobs.map(row)) : h("p.quiet", "None."),
    h("div.tools", state.deadCursor !== "" && page("Newest", ""), next && page("Older", next)),
  );
}

export function queuePage({ queue, tenants, batches, dead }) {
  const { running, scheduled, done, waiting } = queue.counts;
  const legend = [h("span.key.actual", "actual"), h("span.key.limit", "limit")];
  return h(
    "main",
    { id: `queue-${queue.name}` },
    h(
      "div.row",
      h("h1", queue.name, badge(queue)),
      h("div.tools", h("span.quiet", `${queue.workers} worker${queue.workers === 1 ? "" : "s"}`), action(queue.paused ? "Resume" : "Pause", "POST", inQueue(queue.paused ? "/resume" : "/pause"), { id: queue.paused ? "resume" : "pause" })),
    ),
    holdBanner(queue),
    h("div.card.figures", { id: "figures" }, figures(queue), figure("oldest wait", waiting ? span(queue.oldest_wait) : "–"), figure("running", count(running)), figure("scheduled", count(scheduled)), figure("done", count(done))),
    h("div.columns", { id: "columns" }, h("div", card("plot", "Rate across all workers", legend, plot(queue, "large")), tenantsCard(tenants, queue)), h("div", limitsCard(queue), lookupCard(queue.at))),
    batches.length > 0 && card("batches", "Batches", null, table(["Batch", "Progress", "#To finish", ""], batches.map(batchRow))),
    deadCard(dead, queue),
  );
}
