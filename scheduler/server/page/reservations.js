// Renders the list of Reservations, and one Reservation in detail.

import { attempts } from "./attempts.js";
import { bar, h, listing, more, note, row, table, titled } from "./dom.js";
import { percent, quantity } from "./format.js";
import { linkTo, nodeLink, podLink } from "./place.js";

const MOST_OWNERS = 5;
const TONES = { Available: "good", Pending: "warn", Waiting: "warn", Failed: "bad" };

export const reservations = (list, context) =>
  listing("Reservations", list, (each) => summary(each, context));

function summary(reservation, context) {
  const { name, uid, phase, nodeName } = reservation;
  const used = use(reservation).map(([resource, part, whole]) => `${part} of ${whole} ${resource}`);
  const pods = owners(reservation);
  return [
    titled(linkTo("reservation", name, uid), TONES[phase] ?? "quiet", phase, nodeLink(nodeName)),
    why(reservation, context),
    nodeName && note(`${used.join(", ") || "Nothing"} ${hasEnded(reservation) ? "was " : ""}used`),
    row(pods.slice(0, MOST_OWNERS).map(podLink), more(pods.length - MOST_OWNERS, "pods")),
  ];
}

export function reservationDetail(reservation, context) {
  if (!reservation) return note("Berth knows no Reservation of this name.");
  const { name, uid, phase, nodeName, allocateOnce } = reservation;
  if (context.uid && context.uid !== uid) {
    const successor = linkTo("reservation", name, uid);
    return h("p", {}, "It was deleted. A newer Reservation has its name: ", successor);
  }
  const rows = use(reservation).map(([resource, part, whole]) => [
    resource,
    `${part} of ${whole}`,
    bar(quantity(part) / quantity(whole), percent(quantity(part), quantity(whole))),
  ]);
  const pods = owners(reservation).map(podLink);
  return [
    titled(null, TONES[phase] ?? "quiet", phase, nodeLink(nodeName)),
    why(reservation, context),
    note(allocateOnce ? "It is for one pod." : "Pods share it.", ` UID ${uid}`),
    table(["Resource", hasEnded(reservation) ? "Was used" : "Used", "Share"], rows),
    pods.length > 0 && [h("h3", {}, "Used by"), row(pods)],
    attempts(reservation, context),
  ];
}

// Once a Reservation has ended, its use is only in its status.
const hasEnded = ({ phase }) => phase === "Succeeded" || phase === "Failed";

function use(reservation) {
  const { allocated } = hasEnded(reservation) ? reservation.status : reservation;
  const reserved = Object.entries(reservation.allocatable);
  return reserved.map(([resource, whole]) => [resource, allocated[resource] ?? 0, whole]);
}

function owners(reservation) {
  const { status, assignedPods, assignedPodUids } = reservation;
  return hasEnded(reservation)
    ? status.currentOwners.map(({ namespace, name, uid }) => ({ pod: `${namespace}/${name}`, uid }))
    : assignedPods.map((pod, at) => ({ pod, uid: assignedPodUids[at] }));
}

function why({ phase, problem, schedulerName, status }, { profiles }) {
  if (phase === "Succeeded") return null;
  const type = phase === "Pending" ? "Scheduled" : "Ready";
  const unmet = status.conditions.find((each) => each.type === type && each.status === "False");
  const said = unmet && [unmet.reason, unmet.message].filter(Boolean).join(": ");
  const unserved = profiles.includes(schedulerName)
    ? "No attempt to place it has ended yet."
    : `It waits for the scheduler ${schedulerName}, which is not this one.`;
  const text = problem || said || (phase === "Pending" && unserved);
  return text && h("p", {}, text);
}
