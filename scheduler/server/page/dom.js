// Builds DOM elements. Strings always become text nodes, so they cannot inject markup.

/** Creates an element. Children may be nested in arrays, and null, false and "" are left out. */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** Replaces the children of `parent`, but keeps unchanged children and the keyboard focus. */
export function show(parent, ...children) {
  const fresh = [...h("div", {}, children).childNodes];
  const old = [...parent.childNodes];
  const focused = parent.contains(document.activeElement) && document.activeElement;
  fresh.forEach((child, at) => {
    if (!old[at]) parent.append(child);
    else if (!old[at].isEqualNode(child)) old[at].replaceWith(child);
  });
  old.slice(fresh.length).forEach((child) => child.remove());
  if (focused && !focused.isConnected) {
    const twin = [...parent.querySelectorAll("a, button")].find(
      (each) => each.textContent === focused.textContent,
    );
    (twin ?? parent).focus({ preventScroll: true });
  }
}

export const quiet = (...text) => h("span", { class: "quiet" }, text);
export const note = (...text) => h("p", { class: "quiet" }, text);
export const heading = (title, aside) => h("h2", {}, title, " ", quiet(aside));
export const row = (...items) => h("div", { class: "row" }, items);
export const tags = (texts) => row(texts.map((text) => h("span", { class: "tag" }, text)));
export const more = (count, what) =>
  count > 0 && note(`and ${count.toLocaleString("en")} more ${what}`);

/** Renders a time, with its date unless that is today. */
export function time(iso) {
  const at = new Date(iso);
  const isToday = at.toDateString() === new Date().toDateString();
  return h("time", { datetime: iso }, isToday ? at.toLocaleTimeString() : at.toLocaleString());
}

export function table(columns, rows, attributes = {}) {
  const head = h("tr", {}, columns.map((column) => h("th", { scope: "col" }, column)));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell))));
  return rows.length > 0 && h("table", attributes, h("thead", {}, head), h("tbody", {}, body));
}

/** Renders a bar. `held` is a second share, which is drawn after the first. */
export function bar(share, label, held = 0) {
  const fills = [share, held].map((size, isHeld) => {
    const fill = h("span", { class: isHeld && "kept" });
    fill.style.width = `${100 * Math.max(0, Math.min(size || 0, 1))}%`;
    return (!isHeld || size > 0) && fill;
  });
  return h("span", { class: "bar" }, h("span", { class: "track" }, fills), h("span", {}, label));
}

export function titled(name, tone, state, aside) {
  const words = row(name && h("strong", {}, name), h("span", { class: tone }, state));
  return h("div", { class: "spread" }, words, aside);
}

export function listing(title, { count, items, error }, render) {
  if (error) return [heading(title), h("p", { class: "bad" }, error)];
  return [
    heading(title, count.toLocaleString("en")),
    count ? items.map((each) => h("div", { class: "item" }, render(each))) : note("None."),
    more(count - items.length, `${title.toLowerCase()}; search to find them`),
  ];
}
