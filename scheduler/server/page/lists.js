// Renders the lists of pods: search results, pending, waiting on Permit, and recently bound.

import { h, heading, more, note, quiet, row, table, time } from "./dom.js";
import { amounts, number } from "./format.js";
import { nodeLink, podLink } from "./place.js";

const LEADER_ONLY = "Only the leader knows.";

export function foundPods({ count, items }) {
  const rows = items.map((each) => [
    podLink(each),
    nodeLink(each.node) || h("span", { class: "warn" }, "pending"),
    amounts(each.requests),
  ]);
  return [
    heading("Pods", number(count)),
    table(["Pod", "Node", "Requests"], rows) ||
      note("None matches. Berth does not see finished pods, nor other schedulers' pending ones."),
    more(count - items.length, "pods with longer names"),
  ];
}

export function pendingPods({ count, reasons, groups }) {
  return [
    heading("Pending", number(count)),
    count ? groups.map(group) : note("No pod is pending."),
    more(reasons - groups.length, "reasons"),
  ];
}

function group({ reason, count, pods }) {
  const rest = count > pods.length && quiet(`and ${number(count - pods.length)} more`);
  const body = h("div", {}, h("p", {}, reason), row(pods.map(podLink), rest));
  return h("div", { class: "group" }, h("strong", {}, number(count)), body);
}

export function waitingPods({ count, items }, { isStandby }) {
  if (isStandby) return [heading("Waiting on Permit"), note(LEADER_ONLY)];
  const rows = items.map((each) => [podLink(each), nodeLink(each.node), each.waitsOn.join(", ")]);
  return [
    heading("Waiting on Permit", number(count)),
    table(["Pod", "Node", "Waits for"], rows) || note("No pod is waiting."),
    more(count - items.length, "pods"),
  ];
}

export function boundPods(items, { isStandby }) {
  if (isStandby) return [heading("Latest placements"), note(LEADER_ONLY)];
  const rows = items.map((each) => [podLink(each), nodeLink(each.node), time(each.time)]);
  return [
    heading("Latest placements"),
    table(["Pod", "Node", "Time"], rows) || note("No placement is on record."),
  ];
}
