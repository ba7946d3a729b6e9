// Renders the list of gangs, and one gang with its members.

import { bar, h, listing, more, note, quiet, row, table, time, titled } from "./dom.js";
import { number } from "./format.js";
import { linkTo, nodeLink, podLink } from "./place.js";

export const gangs = (list, context) =>
  listing("Gangs", list, (each) => summary(each, linkTo("gang", each.gang), context));

function summary({ gang, stage, message, minMember, members }, name, { isStandby }) {
  const tone = members.pending ? "warn" : members.placed ? "good" : "quiet";
  const placed = minMember && bar(members.placed / minMember, `${members.placed} of ${minMember}`);
  const unknown = isStandby && members.pending > 0 && "Its members show what the leader last said.";
  const why = message?.replace(`gang ${gang}: `, "") || unknown;
  return [titled(name, tone, stage, placed), why && note(why)];
}

export function gangDetail(gang, context) {
  if (!gang) return note("Berth knows no gang of this name.");
  const { members, hold, pods } = gang;
  const counts = Object.entries(members).filter(([, count]) => count);
  const others = (gang.group ?? []).filter((each) => each !== gang.gang);
  const where = ({ pod, node }) => {
    const held = hold?.nodes[pod.split("/")[1]];
    return nodeLink(node) || (held ? [quiet("held on "), nodeLink(held)] : quiet("pending"));
  };
  const name = (each) => [podLink(each), each.role && quiet(` ${each.role}`)];
  const rows = pods.items.map((each) => [name(each), where(each)]);
  return [
    h("div", { class: "item" }, summary(gang, null, context)),
    note(counts.map(([state, count]) => `${number(count)} ${state}`).join(" · ")),
    hold && h("p", {}, `Room is held for it (${hold.purpose}) until `, time(hold.until), "."),
    others.length > 0 && row("Starts with", others.map((each) => linkTo("gang", each))),
    h("h3", {}, "Members"),
    table(["Pod", "Node"], rows) ||
      note(context.find ? "None matches the search." : "None is left."),
    more(pods.count - rows.length, "members; search to find them"),
  ];
}
