// Pieces that several views share.
import { h } from "./dom.js";
import { count, rate, relative } from "./format.js";
import { act, call, state } from "./state.js";

export const isAdmin = () => state.role === "admin";

// A button for admins that makes one call. `ask` has it confirmed first.
export function action(label, method, path, { body, ask, id, style = "" } = {}) {
  const run = async () => {
    const answer = await call(method, path, body);
    return answer?.jobs != null && `${count(answer.jobs)} jobs${answer.more ? " so far; do it again for the rest" : ""}.`;
  };
  return isAdmin() && h(`button${style}`, { id, type: "button", onclick: () => (!ask || confirm(ask)) && act(run) }, label);
}

// A form whose fields go to `submit`, and which is reset if that works.
export function form(id, submit, ...content) {
  const onsubmit = async (event) => {
    event.preventDefault();
    const { target, submitter } = event;
    if (await act(() => submit(Object.fromEntries(new FormData(target, submitter))))) target.reset();
  };
  return h("form", { id, onsubmit }, ...content);
}

const HOLDS = { throttled: "Throttled", broken: "Account broken", failing: "Provider failing", warm_up: "Warming up" };

export function badge(scope) {
  const { waiting, running, scheduled } = scope.counts;
  if (scope.paused) return h("span.badge.warn", "Paused");
  if (scope.hold) return h(`span.badge.${scope.hold.probing ? "bad" : "warn"}`, HOLDS[scope.hold.kind]);
  if (scope.workers === 0) return h("span.badge.bad", "No workers");
  if (waiting && scope.limits.some((l) => l.kind === "quota" && l.remaining === 0)) return h("span.badge.warn", "Quota used up");
  if (waiting + running) return scope.workers ? h("span.badge.good", "Active") : h("span.badge", "Waiting");
  return h("span.badge", scheduled ? "Scheduled" : "Idle");
}

export function holdText(hold, now) {
  const next = hold.until && relative(hold.until, now);
  if (hold.probing) return `Only probes go out${next ? `, the next ${next}` : ""}. Jobs keep their retries.`;
  return next ? `Sending resumes ${next}, at ${rate(hold.per_second)}.` : `Sending at ${rate(hold.per_second)}, and climbing back.`;
}

export function usageBars(limits, now) {
  return limits
    .filter((limit) => limit.kind !== "rate")
    .map(({ kind, limit, size, used, resets_at }) =>
      h(
        "div.usage",
        h("div.row", h("span", kind === "quota" ? limit : kind), h("span.quiet", `${count(used)} of ${count(size)}`, used > 0 && resets_at && `, all free ${relative(resets_at, now)}`)),
        h(used >= size * 0.9 ? "progress.full" : "progress", { max: size, value: used, "aria-label": `${kind} ${limit}` }),
      ),
    );
}

export function figure(label, value, style = "") {
  return h(`div.figure${style}`, h("strong", value), h("span.quiet", label));
}
