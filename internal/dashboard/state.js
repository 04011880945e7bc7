// What the page knows, and the calls that change it.

export const WINDOW_MS = 120_000;

export const state = {
  signedOut: false,
  role: null,
  queues: null, // the overview's
  detail: null, // the open queue's: {queue, tenants, batches, dead}
  found: null, // what was looked up: {kind, name, payload, value or error}
  deadCursor: "",
  samples: new Map(), // by queue name: [{at, started, limit}]
  outage: null,
  notice: null,
};

export const openQueue = () => location.hash.slice(2);

export async function call(method, path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`v1/queues${path}`, {
    method,
    body: body && JSON.stringify(body),
    headers: token ? { Authorization: `Bearer ${token}` } : {},
  });
  state.signedOut = response.status === 401;
  const answer = response.status === 204 ? null : await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

export const inQueue = (path = "") => `/${encodeURIComponent(openQueue())}${path}`;

// The name goes in the query, where even "" and ".." stay what they are.
export const named = (kind, name, action = "") => inQueue(`/${kind}/-${action}?name=${encodeURIComponent(name)}`);

function sample(queue) {
  const at = Date.parse(queue.at);
  const kept = (state.samples.get(queue.name) ?? []).filter((s) => s.at > at - WINDOW_MS - 5000 && s.started <= queue.started);
  if (!kept.length || at - kept.at(-1).at > 500) kept.push({ at, started: queue.started, limit: queue.effective_rate });
  state.samples.set(queue.name, kept);
}

async function lookUp(found) {
  try {
    found.value = await call("GET", named(found.kind, found.name) + (found.payload ? "&payload=true" : ""));
    found.error = null;
  } catch (error) {
    [found.value, found.error] = [null, error.message];
  }
}

export async function load() {
  try {
    if (!openQueue() || !state.role) {
      ({ queues: state.queues, role: state.role } = await call("GET", ""));
      state.queues.forEach((entry) => entry.status && sample(entry.status));
    }
    if (openQueue()) {
      const paths = ["", "/tenants", "/batches", `/jobs?state=dead&limit=10&cursor=${state.deadCursor}`];
      const [queue, { tenants }, { batches }, dead] = await Promise.all(paths.map((path) => call("GET", inQueue(path))));
      if (state.found) await lookUp(state.found);
      sample(queue);
      state.detail = { queue, tenants, batches, dead };
    }
    state.outage = null;
  } catch (error) {
    state.outage = error instanceof TypeError ? "The worker does not answer." : error.message;
  }
  dispatchEvent(new Event("loaded"));
}

// Runs a change, says what came of it, and reloads. Returns whether it worked.
export async function act(change) {
  let worked = false;
  try {
    const text = await change();
    [state.notice, worked] = [text ? { text, at: Date.now() } : null, true];
  } catch (error) {
    state.notice = { text: error.message, failed: true, at: Date.now() };
  }
  await load();
  return worked;
}
