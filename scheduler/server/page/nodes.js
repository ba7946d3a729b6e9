// Renders the heat map's controls, and one node in detail.

import { nodeDevices } from "./devices.js";
import { bar, h, heading, note, quiet, row, table, tags, time } from "./dom.js";
import { amount, amounts, number, pairs, percent, taint, use } from "./format.js";
import { address, podLink } from "./place.js";

const { compare } = new Intl.Collator("en", { numeric: true });
const share = (node) => (node.allocatable ? node.requested / node.allocatable : -1);

/** Turns the server's columns into a filtered, sorted list of nodes. */
export function arrange(columns, { find = "", sort }) {
  const { names, requested, held, allocatable } = columns;
  const [closed, holding] = [new Set(columns.cordoned), new Set(columns.holding)];
  const nodes = names
    .map((name, at) => ({
      name,
      requested: requested[at],
      held: held[at],
      allocatable: allocatable[at],
      cordoned: closed.has(at),
      isHolding: holding.has(at),
    }))
    .filter((node) => node.name.includes(find.toLowerCase()))
    .sort((a, b) => compare(a.name, b.name));
  return sort === "use" ? nodes.sort((a, b) => share(b) - share(a)) : nodes;
}

export function nodeControls(nodes, columns, { sort }) {
  const { names, resources, resource } = columns;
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
  return [
    h("div", { class: "spread" }, heading("Nodes", count), controls),
    columns.note && note(columns.note),
  ];
}

const choices = (label, links) => h("nav", { class: "choices", "aria-label": label }, links);
const choice = (text, changes, isCurrent) =>
  h("a", { href: address(changes), "aria-current": isCurrent }, text);

export function nodeDetail(node) {
  if (!node) return note("The scheduler knows no node of this name.");
  const resources = node.resources.map(({ name, requested, held, allocatable }) => [
    name,
    [
      h("span", { class: "amount" }, use(name, requested, allocatable)),
      held > 0 && quiet(` and ${amount(name, held)} held`),
    ],
    bar(requested / allocatable, percent(requested, allocatable), held / allocatable),
  ]);
  const pods = node.pods.map((each) => [podLink(each), amounts(each.requests)]);
  const holds = node.holds.map((each) => [
    [podLink(each), each.kind === "Pod" && note(`for ${each.owner}`)],
    amounts(each.requests) || quiet("nothing is left"),
    each.until ? time(each.until) : quiet("released"),
  ]);
  return [
    node.cordoned && h("p", { class: "warn" }, "Cordoned"),
    table(["Resource", "Requested", "Share"], resources),
    holds.length > 0 && [h("h3", {}, "Held room"), table(["For", "Amounts", "Until"], holds)],
    nodeDevices(node.devices),
    node.taints.length > 0 && [h("h3", {}, "Taints"), tags(node.taints.map(taint))],
    h("h3", {}, "Labels"),
    tags(pairs(node.labels)),
    h("h3", {}, "Pods"),
    table(["Pod", "Requests"], pods) || note("None."),
  ];
}
