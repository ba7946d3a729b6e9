// Renders one pod in detail.

import { attempts } from "./attempts.js";
import { podDevices } from "./devices.js";
import { h, note, row, tags } from "./dom.js";
import { amounts, counted, pairs } from "./format.js";
import { linkTo, nodeLink, podLink } from "./place.js";

const UNKNOWN =
  "Berth knows no such pod. It sees every pod that is on a node and has not finished, " +
  "but of the pending ones only its own.";

export function podDetail(data, context) {
  if (!data) return note(UNKNOWN);
  const { uid, kind, pod, queued, successor } = data;
  if (!pod) {
    return [
      line("quiet", "Gone", ": it has finished or was deleted."),
      successor && h("p", {}, "A newer pod has its name: ", podLink(successor)),
      attempts(data, context),
    ];
  }
  return [
    standing(data, context),
    pod.terminating && h("p", { class: "warn" }, "It is being deleted."),
    note(facts(pod, queued, context)),
    row(
      pod.gang && h("span", {}, "Member of gang ", linkTo("gang", pod.gang)),
      pod.reservation && h("span", {}, "In Reservation ", linkTo("reservation", pod.reservation)),
    ),
    tags(pairs(pod.labels)),
    podDevices(pod.claims),
    pod.isOurs && kind === "Pod" && context.explanation.of(uid, pod.node),
    pod.isOurs && attempts(data, context),
    note(`UID ${uid}`),
  ];
}

const line = (tone, word, ...rest) => h("p", {}, h("strong", { class: tone }, word), rest);

function standing({ pod, queued, latest }, { isStandby }) {
  const node = nodeLink(pod.node);
  if (!queued) {
    const wasNotUs = latest && latest.node !== pod.node;
    return line("good", "Bound", " to ", node, (wasNotUs || !pod.isOurs) && ", by something else");
  }
  if (queued.waitsOn.length) {
    return line("warn", "Waiting", " on ", node, ` for ${queued.waitsOn.join(", ")}`);
  }
  if (node) return line("good", "Being bound", " to ", node);
  return [
    line("warn", "Pending", !isStandby && ` (${queued.state})`, `: ${queued.why}`),
    queued.nominatedNode && h("p", {}, "Room is being made on ", nodeLink(queued.nominatedNode)),
  ];
}

function facts({ requests, priority, profile }, queued, { isStandby }) {
  const tried = queued && !isStandby ? ` · ${counted(queued.attempts, "attempt")}` : "";
  return `Requests ${amounts(requests) || "nothing"} · priority ${priority} · ${profile}${tried}`;
}
