"""Lists, node by node, the rejections of an exhaustive decision."""

from collections import defaultdict

from scheduler.engine.scheduling.exhaustive import Findings
from scheduler.offline.diagnosis.answer import Reason, Rejection
from scheduler.sdk import Decision, Rejected

Failures = dict[str, dict[Reason, Rejected]]
"""The reasons for each rejected node, by the node's name."""


def all_failures(decision: Decision, findings: Findings) -> Failures:
    assert decision.verdicts is not None
    names, feasible = decision.verdicts.node_names, set(decision.verdicts.feasible.tolist())
    found = defaultdict[str, dict[Reason, Rejected]](dict)
    outright = decision.pre_filter_rejection
    for plugin, rejections in findings.results:
        is_later = plugin != findings.results[0].plugin
        for rejected, mask in rejections.items():
            if outright and is_later and outright.reason in rejected.reason:
                continue  # each volume plugin would repeat that the same claim is missing
            reason = Reason(plugin, rejected.reason)
            for row in mask.nonzero()[0].tolist():
                if row not in feasible:
                    found[names[row]].setdefault(reason, rejected)
    return {name: found[name] for name in sorted(found)}


def grouped(failures: Failures) -> list[Rejection]:
    """Groups the nodes by their set of reasons, the largest group first."""
    groups: dict[frozenset[Reason], Rejection] = {}
    for name, reasons in failures.items():
        group = groups.setdefault(frozenset(reasons), Rejection(nodes=[], reasons=list(reasons)))
        group.nodes.append(name)
    return sorted(groups.values(), key=lambda each: -len(each.nodes))
