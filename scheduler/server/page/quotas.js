// Renders the tree of quotas, with each quota's use, guarantee and limit.

import { h, heading, more, note, quiet, row } from "./dom.js";
import { counted, number, quantity } from "./format.js";

const MOST_RESOURCES = 6;
const DEEPEST_INDENT = 4;

export function quotas({ count, items, error }) {
  if (error) return [heading("Quotas"), h("p", { class: "bad" }, error)];
  const key = h(
    "span",
    { class: "key", "aria-hidden": "true" },
    [["own", "used"], ["borrowed", "borrowed"], ["promised", "guarantee"]].map(([kind, text]) =>
      h("span", {}, h("i", { class: kind }), text),
    ),
  );
  return [
    h("div", { class: "spread" }, heading("Quotas", number(count)), count > 0 && key),
    count ? items.map(quota) : note("None."),
    more(count - items.length, "quotas; search to find them"),
  ];
}

function quota(each) {
  const { namespace, name, depth, pendingPods, problems, notes, used } = each;
  const title = h(
    "div",
    { class: "team" },
    h("strong", { title: `${namespace}/${name}` }, depth > 0 && quiet("└ "), name),
    row(
      namespace !== name && quiet(`in ${namespace}`),
      pendingPods > 0 && h("span", { class: "warn" }, `${counted(pendingPods, "pod")} pending`),
      !each.lends && quiet("does not lend"),
    ),
  );
  title.style.paddingLeft = `${14 * Math.min(depth, DEEPEST_INDENT)}px`;
  const resources = Object.keys(used);
  const figures = h(
    "div",
    {},
    resources.slice(0, MOST_RESOURCES).map((resource) => gauge(each, resource)),
    more(resources.length - MOST_RESOURCES, "resources"),
    problems.map((text) => h("p", { class: "bad" }, text)),
    notes.map((text) => note(text)),
  );
  return h("div", { class: "item quota", "data-depth": String(depth) }, title, figures);
}

/** The track ends at the limit, or without one at the larger of the use and the guarantee. */
function gauge(quota, resource) {
  const fields = ["used", "guarantee", "max", "borrowed", "pending"];
  const [used, guarantee, max, borrowed, pending] = fields.map((field) => quota[field][resource]);
  const end = Math.max(...[used, guarantee, max].map(quantity)) || 1;
  const span = (kind, size) => {
    const element = h("i", { class: kind });
    element.style.width = `${(100 * size) / end}%`;
    return element;
  };
  const track = h(
    "span",
    { class: "gauge" },
    span("own", quantity(used) - quantity(borrowed)),
    span("borrowed", quantity(borrowed)),
    quantity(guarantee) > 0 && span("promised", quantity(guarantee)),
  );
  const terms = [
    `${guarantee ?? 0} guaranteed`,
    max === undefined ? "no limit" : `limit ${max}`,
    quantity(borrowed) > 0 && `${borrowed} borrowed`,
    quantity(pending) > 0 && `${pending} pending`,
  ];
  const words = row(h("span", {}, `${used} ${resource}`), terms.map((text) => text && quiet(text)));
  return h("div", { class: "figure" }, track, words);
}
