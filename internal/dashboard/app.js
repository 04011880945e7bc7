// The frame of the page: signing in, the list of queues, and refreshing.
import { h, morph } from "./dom.js";
import { badge, form } from "./parts.js";
import { plot } from "./plot.js";
import { figures, queuePage } from "./queue.js";
import { call, load, openQueue, state } from "./state.js";

const REFRESH_MS = 1000;
const NOTICE_MS = 8000;

async function signIn({ token }) {
  if (!/^[!-~]+$/.test(token.trim())) throw new Error("That is not a token.");
  sessionStorage.setItem("token", token.trim());
  await call("GET", "").catch((error) => {
    throw state.signedOut ? new Error("That token is not valid.") : error;
  });
}

function signOut() {
  sessionStorage.clear();
  location.reload();
}

function signInPage() {
  const input = h("input", { type: "password", name: "token", "aria-label": "Token", placeholder: "Token", required: true, autofocus: true });
  return h("main.narrow", { id: "sign-in-page" }, h("section.card", h("h1", "Sign in"), h("p.quiet", "Use one of the tokens in the worker's config."), form("sign-in", signIn, input, h("button", "Sign in"))));
}

function overview(queues) {
  const tile = ({ name, status }) =>
    h("a.card.tile", { href: `#/${name}` }, h("h2", name, status && badge(status)), status && [h("div.figures", figures(status)), plot(status)]);
  return h("main", { id: "overview" }, h("h1", "Queues"), h("div.tiles", queues.length ? queues.map(tile) : h("p.quiet", "No worker has declared a queue yet.")));
}

function page() {
  if (state.signedOut) return signInPage();
  if (!openQueue()) return state.queues && overview(state.queues);
  return state.detail?.queue.name === openQueue() && queuePage(state.detail);
}

function render() {
  const { notice, outage, signedOut } = state;
  document.title = openQueue() ? `${openQueue()} · Spillway` : "Spillway";
  const links = signedOut ? [] : (state.queues ?? []).map(({ name }) => h("a", { href: `#/${name}`, "aria-current": name === openQueue() && "page" }, name));
  const body = h(
    "body",
    h(
      "header",
      h("a.home", { href: "#/" }, h("img", { src: "icon.svg", alt: "" }), "Spillway"),
      h("nav", links),
      !signedOut && sessionStorage.getItem("token") && h("button.link", { type: "button", onclick: signOut }, "Sign out"),
    ),
    !signedOut && outage && h("div.banner.bad", { id: "outage", role: "alert" }, `Not up to date: ${outage}`),
    page(),
    notice && Date.now() - notice.at < NOTICE_MS && h(`div.notice.${notice.failed ? "bad" : "good"}`, { id: "notice", role: "status" }, notice.text),
  );
  morph(document.body, body);
}

addEventListener("loaded", render);
addEventListener("hashchange", () => {
  Object.assign(state, { found: null, deadCursor: "", notice: null });
  load();
});

for (;;) {
  if (!document.hidden && !state.signedOut) await load();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
