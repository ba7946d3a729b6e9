// The controls of the heat map, and one node in detail.

import { bar, h, heading, note, quiet, row, table, tags } from "./dom.js";
import { amount, amounts, number, pairs, percent, use } from "./format.js";
import { address, podLink } from "./place.js";

const { compare } = new Intl.Collator("en", { numeric: true });
const share = (node) => (node.allocatable ? node.requested / node.allocatable : -1);

/** From the server's columns, the nodes to draw, in order. */
export function arrange({ names, requested, held, allocatable, cordoned }, { find = "", sort }) {
  const closed = new Set(cordoned);
  const nodes = names
    .map((name, at) => ({
      name,
      requested: requested[at],
      held: held[at],
      allocatable: allocatable[at],
      cordoned: closed.has(at),
    }))
    .filter((node) => node.name.includes(find))
    .sort((a, b) => compare(a.name, b.name));
  return sort === "use" ? nodes.sort((a, b) => share(b) - share(a)) : nodes;
}

export function nodeControls(nodes, { names, resources, resource }, { sort }) {
  const total = (field) => nodes.reduce((sum, node) => sum + node[field], 0);
  const [requested, allocatable] = [total("requested"), total("allocatable")];
  const count = [
    number(nodes.length),
    nodes.length < names.length && ` of ${number(names.length)}`,
    allocatable > 0 && `, ${percent(requested, allocatable)} of their ${resource} requested`,
  ];
  const byResource = resources.map((each) => choice(each, { resource: each }, each === resource));
  const byOrder = [
    choice("by name", { sort: "" }, sort !== "use"),
    choice("fullest first", { sort: "use" }, sort === "use"),
  ];
  const controls = row(choices("Resource", byResource), choices("Order", byOrder));
  return h("div", { class: "spread" }, heading("Nodes", count), controls);
}

const choices = (label, links) => h("nav", { class: "choices", "aria-label": label }, links);
const choice = (text, changes, isCurrent) =>
  h("a", { href: address(changes), "aria-current": isCurrent }, text);

export function nodeDetail(name, node) {
  if (!node) return note("The scheduler knows no node of this name.");
  const resources = node.resources.map(({ name, requested, held, allocatable }) => [
    name,
    [
      h("span", { class: "amount" }, use(name, requested, allocatable)),
      held > 0 && quiet(` and ${amount(name, held)} held`),
    ],
    bar(requested / allocatable, percent(requested, allocatable)),
  ]);
  const taints = node.taints.map((t) => `${t.key}${t.value && `=${t.value}`}:${t.effect}`);
  const pods = node.pods.map(({ pod, requests }) => [podLink(pod, name), amounts(requests)]);
  const holds = node.holds.map(({ owner, pod, requests, until }) => [
    owner,
    podLink(pod, name),
    amounts(requests),
    until ? h("time", { datetime: until }, new Date(until).toLocaleString()) : quiet("released"),
  ]);
  return [
    node.cordoned && h("p", { class: "warn" }, "Cordoned"),
    table(["Resource", "Requested", "Share"], resources),
    taints.length > 0 && [h("h3", {}, "Taints"), tags(taints)],
    h("h3", {}, "Labels"),
    tags(pairs(node.labels)),
    h("h3", {}, "Pods"),
    table(["Pod", "Requests"], pods) || note("None."),
    holds.length > 0 && [h("h3", {}, "Held room"), table(["For", "Pod", "Requests", "Until"], holds)],
  ];
}
