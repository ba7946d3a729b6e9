// Renders `berth explain` for a pod. Berth computes the answer on request, never on a poll.

import { h, more, note, quiet, row, table, time } from "./dom.js";
import { counted, number } from "./format.js";
import { nodeLink, podLink } from "./place.js";

const TIMEOUT = 60_000;
const MOST_GROUPS = 10;
const MOST_PODS = 6;

export class Explanation {
  #subject = ""; // a pod and its node, since an answer is dropped when either changes
  #uid = "";
  #asking; // the request's AbortController, or undefined before the first request
  #answer; // undefined while the request is in flight
  #at;

  constructor(get, redraw) {
    Object.assign(this, { get, redraw });
  }

  forget() {
    this.#asking?.abort();
    this.#asking = this.#answer = undefined;
  }

  async ask() {
    this.forget();
    const { signal } = (this.#asking = new AbortController());
    queueMicrotask(this.redraw);
    const limited = AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT)]);
    const answer = await this.get("explanation", { uid: this.#uid }, limited).catch((error) => ({
      error: `Berth gave no explanation: ${error.message}`,
    }));
    if (signal.aborted) return;
    this.#answer = answer ?? { error: "Berth no longer has this pod." };
    this.#at = new Date().toISOString();
    this.redraw();
  }

  /** Renders the explanation. For a pod without a node, it is requested without a click. */
  of(uid, node) {
    if (this.#subject !== `${uid} ${node}`) this.forget();
    [this.#subject, this.#uid] = [`${uid} ${node}`, uid];
    if (!this.#asking) {
      if (node) return h("p", {}, button("Why not the other nodes?"));
      this.ask();
    }
    const answer = this.#answer;
    const when = answer && [" ", quiet("as of ", time(this.#at))];
    return h(
      "div",
      { class: "explanation" },
      h("div", { class: "spread" }, h("h3", {}, "Explanation", when), button("Refresh")),
      answer ? render(answer) : note("Working it out…"),
    );
  }
}

const button = (text) => h("button", { type: "button", class: "explain" }, text);
const lines = (texts, attributes = {}) => texts.map((text) => h("p", attributes, text));
const part = (title, content) => [content].flat().some(Boolean) && [h("h4", {}, title), content];
const rest = (count) => count > 0 && quiet(`and ${number(count)} more`);
const someNodes = ({ nodes, count }) => row(nodes.map(nodeLink), rest(count - nodes.length));

function render(answer) {
  if (answer.error) return h("p", { class: "bad" }, answer.error);
  const { message, missing, rejections, suggestions } = answer;
  const ruledOut = rejections.reduce((sum, each) => sum + each.count, 0);
  const which = suggestions.length > 1 ? "Any of these" : "This";
  const victims = answer.preemptions.slice(0, MOST_GROUPS);
  return [
    h("p", {}, h("strong", {}, answer.headline)),
    lines(missing, { class: "warn" }),
    lines(answer.causes),
    message && !rejections.length && !answer.headline.includes(message) && h("p", {}, message),
    answer.terminating.filter((each) => each.stuck).slice(0, MOST_GROUPS).map(stuck),
    part(
      `${which} ${missing.length ? "might" : "would"} let it run`,
      suggestions.length > 0 && h("ol", { class: "advice" }, suggestions.map(suggestion)),
    ),
    part("Nearest misses", table(["Node", "What is in the way"], answer.nearest.map(miss))),
    part("Held room that keeps it out", [
      table(["Nodes", "Held for"], answer.held.slice(0, MOST_GROUPS).map(held)),
      more(answer.held.length - MOST_GROUPS, "holds"),
    ]),
    part(
      "It would preempt",
      table(["Node", "Pods"], victims.map((each) => [nodeLink(each.node), somePods(each.pods)])),
    ),
    part(`Ruled out: ${counted(ruledOut, "node")}`, [
      table(["Nodes", "Reasons"], rejections.slice(0, MOST_GROUPS).map(rejection)),
      more(rejections.length - MOST_GROUPS, "groups of nodes"),
    ]),
    lines(answer.notes.filter((each) => !missing.includes(each)), { class: "quiet" }),
  ];
}

const somePods = (pods) =>
  row(pods.slice(0, MOST_PODS).map((pod) => podLink({ pod })), rest(pods.length - MOST_PODS));
const suggestion = ({ changes, node }) =>
  h("li", {}, changes.join(", and "), quiet(" (then on ", nodeLink(node), ")"));
const miss = ({ node, details, pods }) => [nodeLink(node), [lines(details), somePods(pods)]];
const stuck = ({ pod, due }) =>
  h("p", { class: "warn" }, podLink({ pod }), " is in the way, and was due to go at ", time(due));
const held = (each) => [someNodes(each), [each.owner, each.until && [" until ", time(each.until)]]];
const rejection = (each) => [
  someNodes(each),
  each.reasons.map(({ plugin, reason }) => h("p", {}, reason, quiet(` (${plugin})`))),
];
