// The card that looks up one job or tenant.
import { card, h } from "./dom.js";
import { count, relative, span, tenantName } from "./format.js";
import { action, badge, form, holdText, isAdmin, usageBars } from "./parts.js";
import { load, named, state } from "./state.js";

export function lookupLink(kind, name, label = name) {
  const onclick = () => {
    state.found = { kind, name };
    document.getElementById("lookup").scrollIntoView({ block: "nearest" });
    load();
  };
  return h("button.link.name", { type: "button", onclick, title: label }, label);
}

function facts(entries) {
  return h("dl", Object.entries(entries).filter(([, value]) => value).flatMap(([term, value]) => [h("dt", term), h("dd", value)]));
}

const json = (value) => value !== undefined && h("pre", JSON.stringify(value, null, 2));

function waitText({ kind, scope, limit, reason, until }, now) {
  const plain = { turn: "its turn", worker: "a free worker", schedule: "its start time", backoff: "its next retry" }[kind];
  return (plain ?? [scope, kind, limit].filter(Boolean).join(" ")) + (reason ? ` (${reason})` : "") + (until ? `, lifts ${relative(until, now)}` : "");
}

function jobView(job, now) {
  const pending = job.state === "waiting" || job.state === "scheduled";
  const reveal = () => ((state.found.payload = true), load());
  return [
    facts({
      Job: job.id,
      State: job.state,
      "Waiting for": job.waiting_for && waitText(job.waiting_for, now),
      Starts: job.eta && `about ${relative(job.eta, now)}`,
      Tenant: job.tenant,
      Batch: job.batch,
      Kind: `${job.type}, ${job.priority} priority, cost ${job.cost}`,
      Enqueued: relative(job.enqueued_at, now),
      Attempts: String(job.attempts),
      Failures: job.failures && h("ul", job.failures.map((f) => h("li", `${relative(f.at, now)}: ${f.error}`))),
      Result: json(job.result),
      Payload: json(job.payload),
    }),
    h(
      "div.tools",
      isAdmin() && !state.found.payload && (pending || job.state === "dead") && h("button", { id: "show-payload", type: "button", onclick: reveal }, "Show payload"),
      job.state === "dead" && action("Retry", "POST", named("jobs", job.id, "/retry")),
      pending && action("Cancel", "POST", named("jobs", job.id, "/cancel"), { ask: "Cancel this job?" }),
    ),
  ];
}

export function tenantActions({ name, paused, hold }) {
  return [
    hold && action("Clear hold", "DELETE", named("tenants", name, "/hold")),
    action(paused ? "Resume" : "Pause", "POST", named("tenants", name, paused ? "/resume" : "/pause")),
  ];
}

function tenantView(tenant, now) {
  const { waiting, running, dead } = tenant.counts;
  return [
    facts({
      Tenant: tenantName(tenant.name),
      State: badge(tenant),
      Hold: tenant.hold && `${tenant.hold.reason ?? ""} ${holdText(tenant.hold, now)}`,
      Plan: `${tenant.plan ?? "default"}, weight ${tenant.weight}`,
      Rate: tenant.limits.find((limit) => limit.kind === "rate")?.limit,
      Jobs: `${count(waiting)} waiting, ${count(running)} running, ${count(dead)} dead`,
      Drains: waiting && span(tenant.time_to_drain),
    }),
    h("div", usageBars(tenant.limits, now)),
    h("div.tools", tenantActions(tenant)),
  ];
}

export function lookupCard(now) {
  const { kind, value, error } = state.found ?? {};
  const find = (fields) => void (state.found = fields);
  return card(
    "lookup",
    "Look up",
    null,
    form(
      "find",
      find,
      h("input", { name: "name", placeholder: "Job id or tenant", "aria-label": "Job id or tenant", autocomplete: "off", required: true }),
      h("button", { name: "kind", value: "jobs" }, "Job"),
      h("button", { name: "kind", value: "tenants" }, "Tenant"),
    ),
    h("div", value ? (kind === "jobs" ? jobView : tenantView)(value, now) : h("p.quiet", error ?? "See why a job waits and when it will start, or what a tenant has used.")),
  );
}
