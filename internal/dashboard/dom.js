// Views are functions from state to elements. Text only ever becomes text nodes.

const SVG_TAGS = new Set(["svg", "path", "line", "text"]);
const EVENTS = ["onclick", "onsubmit"];

// h("td.number", {title: "…"}, children). False and missing values are left out.
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (EVENTS.includes(name)) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...content.flat(2).filter((child) => child !== false && child != null));
  return element;
}

// Makes an element like another in place, so that focus, typing and selection
// survive each refresh. Elements with different ids are never taken for each other.
export function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of EVENTS) old[name] = fresh[name];

  const children = [...fresh.childNodes];
  const ids = new Set(children.map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  children.forEach((child, i) => {
    const current = old.childNodes[i];
    if (!current || (child.id && child.id !== current.id)) old.insertBefore(child, current ?? null);
    else morph(current, child);
  });
  while (old.childNodes.length > children.length) old.lastChild.remove();
}

export function table(headings, rows) {
  const head = headings.map((text) => h(text.startsWith("#") ? "th.number" : "th", text.replace("#", "")));
  return h("div.scroll", h("table", h("thead", h("tr", head)), h("tbody", rows)));
}

export function card(id, title, tools, ...content) {
  return h("section.card", { id }, h("div.row", h("h2", title), h("div.tools", tools)), ...content);
}
