// Renders a node's devices, and the devices of a pod's claims.

import { bar, h, more, note, quiet, row, table } from "./dom.js";
import { pairs, percent, taint } from "./format.js";
import { podLink } from "./place.js";

const MOST_LISTED = 8;
const TONES = { free: "good", "over-allocated": "bad", held: "held", overlapped: "quiet" };

export function nodeDevices(devices) {
  if (devices?.error) return h("p", { class: "bad" }, devices.error);
  if (!devices?.count && !devices?.problems.length) return null;
  const { count, items, problems } = devices;
  const drivers = [...new Set(items.map((each) => each.driver))].map((driver) => {
    const own = items.filter((each) => each.driver === driver);
    return [
      h("h3", {}, "Devices ", quiet(driver)),
      table(["Device", "State", "Used by"], own.map(device), { class: "devices" }),
    ];
  });
  return [
    drivers,
    more(count - items.length, "devices"),
    items.some((each) => each.state === "overlapped") &&
      note("An overlapped partition needs a part of its device that another one has."),
    problems.map((text) => h("p", { class: "bad" }, text)),
  ];
}

function device({ name, model, capacity, isOnNetwork, taints, state, used, holders }) {
  const facts = [model, capacity.memory, isOnNetwork && "on the network"].filter(Boolean);
  const isShared = holders.some((each) => Object.keys(each.share).length);
  return [
    [h("p", {}, name), note(facts.join(", "))],
    [
      h("p", { class: TONES[state] }, state),
      isShared && bar(used, percent(used, 1)),
      taints.map((each) => h("p", { class: "warn" }, taint(each))),
    ],
    [holders.slice(0, MOST_LISTED).map(holder), more(holders.length - MOST_LISTED, "claims")],
  ];
}

function holder(each) {
  const { claim, pods, heldFor, isAllocated } = each;
  const promise = heldFor ? `held for ${heldFor}` : !isAllocated && "being allocated";
  return row(
    pods.slice(0, MOST_LISTED).map(podLink),
    more(pods.length - MOST_LISTED, "pods"),
    !pods.length && `claim ${claim}`,
    [promise, ...terms(each)].map((text) => text && quiet(text)),
  );
}

const terms = ({ share, adminAccess }) => [...pairs(share), adminAccess && "admin access"];

export function podDevices({ count, items }) {
  const rows = items.map((each) => [each.name || quiet("from a template"), claimed(each)]);
  return count > 0 && [
    h("h3", {}, "Devices"),
    table(["Claim", "Devices"], rows, { class: "claims" }),
    more(count - items.length, "claims"),
  ];
}

function claimed({ name, error, claim, isAllocated, classes, devices }) {
  const problem = (text) => h("p", { class: "warn" }, text);
  if (error) return problem(error);
  if (!name) return problem("The claim has yet to be made.");
  if (!claim) return problem("Berth knows no claim of this name.");
  const wanted = Object.entries(classes).map(([kind, count]) => `${count} of ${kind}`);
  if (!isAllocated) return problem(`Not allocated. It asks for ${wanted.join(", ") || "nothing"}.`);
  return devices.map((each) => {
    const facts = [each.model ?? each.driver, ...terms(each), !each.exists && "no longer published"];
    return h("p", {}, `${each.pool}/${each.name} `, quiet(facts.filter(Boolean).join(", ")));
  });
}
