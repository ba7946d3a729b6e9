// Keeps the page's state in the URL's fragment, so that a link shows the same view to others.

import { h, quiet } from "./dom.js";

/** What the panel can show. Each is a field of the address, which holds a name. */
export const KINDS = ["pod", "node", "gang", "reservation"];
export const CLOSED = Object.fromEntries([...KINDS, "uid"].map((field) => [field, ""]));

/** Returns the state, which may have `resource`, `sort`, `find`, `uid` and the kinds. */
export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function address(changes) {
  const fields = Object.entries({ ...place(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(fields)}`.replaceAll("%2F", "/");
}

export const link = (text, changes) => h("a", { href: address(changes) }, text);
export const linkTo = (kind, name, uid = "") =>
  name && link(name, { ...CLOSED, [kind]: name, uid });
export const nodeLink = (node) => linkTo("node", node);

/** Links to a pod or a stand-in. A Reservation's stand-in has the UID `Reservation/<UID>`. */
export function podLink({ kind = "Pod", pod, uid = "" }) {
  if (kind === "Pod") return linkTo("pod", pod, uid);
  const target =
    kind === "Reservation"
      ? linkTo("reservation", pod.split("/")[1], uid.split("/")[1])
      : linkTo("pod", pod, uid);
  return h("span", {}, quiet(`${kind} `), target);
}
