// The limits card: what is used, and live changes to the policy.
import { card, h } from "./dom.js";
import { action, form, isAdmin, usageBars } from "./parts.js";
import { call, inQueue } from "./state.js";

const EDITABLE = ["rate", "burst", "quotas"];

async function patch(change) {
  await call("PATCH", inQueue("/policy"), change);
  return "Applied on every worker.";
}

function words(value) {
  if (Array.isArray(value)) return value.map((item) => item.limit ?? words(item)).join(", ") || "none";
  return typeof value === "object" ? JSON.stringify(value) : String(value ?? "none");
}

function override({ base, live }, key) {
  if (!(key in live)) return false;
  const undo = action("Undo", "PATCH", inQueue("/policy"), { body: { [key]: null }, id: `undo-${key}`, style: ".link" });
  const what = EDITABLE.includes(key) ? "Overrides" : `${key}: ${words(live[key])} overrides`;
  return h("p.override", { id: `override-${key}` }, `${what} the config file's ${words(base[key])}. `, undo);
}

function field(id, label, value, placeholder, change) {
  const input = h("input", { name: "value", value: value ?? "", placeholder, disabled: !isAdmin(), autocomplete: "off" });
  return form(id, ({ value }) => patch(change(value.trim())), h("label", h("span", label), input), isAdmin() && h("button", "Set"));
}

// A merge patch replaces a list whole. An emptied field drops its quota.
function quotaFields(quotas) {
  const withLimit = (i, limit) => ({ quotas: quotas.toSpliced(i, 1, ...(limit ? [{ ...quotas[i], limit }] : [])) });
  const label = (q) => ["Quota", q.window === "fixed" && "fixed", q.count === "jobs" && "of jobs", q.up_to && `up to ${q.up_to}`].filter(Boolean).join(" ");
  return [
    ...quotas.map((quota, i) => field(`quota-${i}`, label(quota), quota.limit, "empty removes it", (limit) => withLimit(i, limit))),
    isAdmin() && field("quota-new", "New quota", "", "such as 5000/day", (limit) => withLimit(quotas.length, limit)),
  ];
}

export function limitsCard({ policy, limits, at }) {
  const { effective, live } = policy;
  return card(
    "limits",
    "Limits",
    null,
    h("div", usageBars(limits, at)),
    field("rate", "Rate", effective.rate, "unlimited", (rate) => ({ rate: rate || "unlimited" })),
    override(policy, "rate"),
    field("burst", "Burst", effective.burst, "1", (burst) => ({ burst: burst || 1 })),
    override(policy, "burst"),
    quotaFields(effective.quotas ?? []),
    override(policy, "quotas"),
    Object.keys(live).map((key) => !EDITABLE.includes(key) && override(policy, key)),
  );
}
