"""Putting Berth through a recording, and saying where it differs and what was exercised."""

import dataclasses
from collections import Counter

import msgspec
import yaml

from tests.parity import known_differences
from tests.parity.berth import Berth
from tests.parity.recording import Change


@dataclasses.dataclass
class Comparison:
    differences: list = dataclasses.field(default_factory=list)
    """In full, for a person to read."""
    counts: Counter = dataclasses.field(default_factory=Counter)
    """Numbers of pods, by a heading and a name. Only agreement counts toward a plugin."""


async def compare(recording, *, until_a_difference=False):
    berth = Berth(recording.config)
    comparison = Comparison()
    for entry in recording.entries:
        if isinstance(entry, Change):
            berth.hear(entry)
            continue
        answer, decision = await berth.judge(entry.pod)
        profile = berth.profiles[decision.pod.scheduler_name]
        best = entry.answer.best_nodes()
        if answer == entry.answer and (not best or {entry.chosen_node, decision.node_name} <= best):
            comparison.counts.update(_exercised(answer, decision))
        elif known := known_differences.explanation(entry.answer, answer, decision, profile):
            comparison.counts["known difference", known] += 1
        else:
            comparison.differences.append(_describe(recording, entry, answer, decision.node_name))
            if until_a_difference:
                break
    return comparison


def _exercised(answer, decision):
    yield "pods", "judged alike"
    outcome = "failed with an error" if answer.is_error else "unschedulable"
    yield "pods", outcome if answer.message else "placed"
    if answer.victims:
        yield "pods", "preempted others"
    for plugin, rejections in decision.verdicts.first_failures() if decision.verdicts else ():
        if rejections and not decision.pre_filter_rejection:
            yield "rejected nodes", plugin
    for plugin, scores in answer.scores.items():
        if len(set(scores.values())) > 1:
            yield "told nodes apart", plugin


def _describe(recording, question, answer, chosen_node):
    pod = msgspec.json.decode(question.pod)
    metadata = {key: pod["metadata"].get(key) for key in ("labels", "ownerReferences")}
    profiles = {profile["schedulerName"]: profile for profile in recording.config["profiles"]}
    theirs, ours = _plain(question.answer, question.chosen_node), _plain(answer, chosen_node)
    differing = [name for name in theirs if theirs[name] != ours[name] and name != "chosen node"]
    report = {
        "seed": recording.seed,
        "pod": f"{pod['metadata']['namespace']}/{pod['metadata']['name']}",
        "differs in": differing or ["chosen node"],
        "kube-scheduler": theirs,
        "Berth": ours,
        "the pod": {"metadata": metadata, "spec": pod["spec"], "status": pod["status"]},
        "its profile": profiles[pod["spec"]["schedulerName"]],
    }
    return yaml.safe_dump(report, sort_keys=False, default_flow_style=None, width=200)


def _plain(answer, chosen_node):
    fields = msgspec.to_builtins(answer, order="deterministic")
    return fields | {"chosen node": chosen_node}
