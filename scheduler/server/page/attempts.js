// Renders a pod's latest attempt step by step, and lists its earlier attempts.

import { bar, h, more, note, quiet, table, time } from "./dom.js";
import { counted, number } from "./format.js";
import { nodeLink } from "./place.js";

const MOST_LINES = 20;

// The step to which a hook or an extender's verb belongs. The first match counts.
const STEPS = [
  ["Queue", /^transform|enqueue/i],
  ["PostFilter", /post_?filter|preempt/i],
  ["Filter", /filter/i],
  ["Score", /score|prioritize/i],
  ["Bind", /./],
];
const stepOf = (hook) => STEPS.find(([, pattern]) => pattern.test(hook))[0];

export function attempts({ latest, earlier }, { isStandby }) {
  if (!latest) {
    return note(isStandby ? "Only the leader has attempts." : "No recent attempt is on record.");
  }
  const results = Object.entries(latest.results);
  const history = earlier.map((each) => [time(each.time), each.failure ?? nodeLink(each.node)]);
  return [
    h("h3", {}, "Latest finished attempt ", quiet(time(latest.time))),
    steps(latest),
    results.length > 0 && [h("h3", {}, "From plugins"), table(["Annotation", "Value"], results)],
    history.length > 0 && [h("h3", {}, "Earlier attempts"), table(["Time", "Outcome"], history)],
  ];
}

function steps(attempt) {
  const { node, failure, feasible } = attempt;
  const step = (name, content, hasFailed) => {
    const body = [interventions(attempt, name), content].flat(Infinity).filter(Boolean);
    return body.length > 0 && h("li", { class: hasFailed && "failed" }, h("h3", {}, name), body);
  };
  const ending = failure ? h("p", {}, failure) : h("p", {}, "Bound to ", nodeLink(node));
  const isUnfiltered = !feasible && !attempt.rejected; // PreFilter or an error ended it
  return h(
    "ol",
    { class: "way" },
    step("Queue"),
    step("Filter", isUnfiltered ? ending : filtering(attempt), !feasible),
    step("Score", node ? scoring(attempt) : feasible > 0 && ending, !node),
    step("PostFilter", null, true),
    step("Bind", node && ending, failure),
  );
}

function interventions({ transformations, extenders }, step) {
  const line = (who, hook, what) => h("p", {}, h("strong", {}, who), quiet(` ${hook}: `), what);
  const listed = (changes) =>
    [changes.slice(0, MOST_LINES).join("; "), changes.length > MOST_LINES && "; …"];
  return [
    transformations
      .filter(({ hook }) => stepOf(hook) === step)
      .map(({ plugin, hook, changes }) => line(plugin, hook, listed(changes))),
    extenders
      .filter(({ verb }) => stepOf(verb) === step)
      .map(({ extender, verb, outcome }) => line(extender, `extender, ${verb}`, outcome)),
  ];
}

function filtering({ feasible, rejected }) {
  const reasons = Object.entries(rejected ?? {}).sort(([, a], [, b]) => b - a);
  const rows = reasons
    .slice(0, MOST_LINES)
    .map(([reason, count]) => [reason, bar(count / reasons[0][1], number(count))]);
  return [
    h("p", {}, `${counted(feasible, "node")} passed.`),
    table(["Reason", "Nodes"], rows),
    more(reasons.length - rows.length, "reasons"),
  ];
}

function scoring({ node, score, runnersUp, scores }) {
  if (!runnersUp) return note("Nothing was scored: there was no choice to make.");
  const leaders = [{ node, score }, ...runnersUp];
  const plugins = Object.keys(scores[node]);
  const highest = Math.max(...Object.values(scores).flatMap(Object.values));
  const rows = plugins.map((plugin) => [
    plugin,
    ...leaders.map((each) => scores[each.node][plugin]).map((n) => bar(n / highest, number(n))),
  ]);
  const totals = ["Total", ...leaders.map((each) => bar(each.score / score, number(each.score)))];
  const columns = ["Weighted score", ...leaders.map((each) => nodeLink(each.node))];
  return [
    table(columns, [...rows, totals], { class: "scores" }),
    runnersUp[0]?.score === score && note("The tie was broken at random."),
  ];
}
