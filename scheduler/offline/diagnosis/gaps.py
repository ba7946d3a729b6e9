"""Measures how far a pod is from fitting each node, and proposes edits that might help."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Final

from scheduler.engine.framework.filtering import view_of
from scheduler.engine.framework.held_room import HeldRoom
from scheduler.model.selectors import NodeSelectorTerm, Requirement
from scheduler.model.taints import CORDON
from scheduler.offline.amounts import rounded_up, step_of
from scheduler.offline.diagnosis import edits
from scheduler.offline.diagnosis.answer import Miss, Reason
from scheduler.offline.diagnosis.edits import Edit
from scheduler.offline.diagnosis.failures import Failures
from scheduler.plugins.reservation.model import annotations as reservation
from scheduler.sdk import POD_SLOTS, Decision, Node

# Kubernetes sets these taints on an unhealthy node, so tolerating them is never suggested.
_CONDITION_TAINTS: Final = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
_UNFIXABLE_DISTANCE: Final = 3
"""The distance that a failure counts for if no edit addresses it."""
_MOST_HOLDERS: Final = 3


@dataclass
class Gap:
    node: str
    lacks: dict[str, int] = field(default_factory=dict)
    details: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    distance: float = 0
    is_closable: bool = True


class GapFinder:
    def __init__(self, decision: Decision, *, has_peers: bool) -> None:
        """`has_peers` says that other pods are placed with it, and would shrink with it."""
        self._pod, self._view = decision.cycle.pod, view_of(decision.cycle)
        self._written = decision.pod
        self._held = HeldRoom(decision.cycle, self._view)
        self._has_peers = has_peers

    def gaps(self, failures: Failures) -> list[Gap]:
        """Returns a gap for each rejected node, the smallest first."""
        nodes = filter(None, map(self._view.node, failures))
        return sorted((self._gap(n, failures[n.name]) for n in nodes), key=lambda g: g.distance)

    def miss(self, gap: Gap) -> Miss:
        short = [f"{rounded_up(name, n)} {name}" for name, n in gap.lacks.items()]
        details = [f"lacks {' and '.join(short)}"] if short else []
        for each in self._held.on(self._view, gap.node)[:_MOST_HOLDERS]:
            requests = each.pod.requests.items()
            if held := [f"{rounded_up(r, n)} {r}" for r, n in requests if r in gap.lacks]:
                details.append(f"keeps {' and '.join(held)} for {each.hold.owner}")
        return Miss(node=gap.node, lacks=gap.lacks, details=details + gap.details)

    def _gap(self, node: Node, reasons: Sequence[Reason]) -> Gap:
        gap = Gap(node.name)
        for reason in reasons:
            if found := list(self._edits_for(gap, node, reason)):
                gap.edits = list(dict.fromkeys(gap.edits + found))
            else:
                gap.is_closable = False
                gap.distance += _UNFIXABLE_DISTANCE
        gap.details = list(dict.fromkeys(gap.details))
        gap.distance += sum(each.cost for each in gap.edits if not isinstance(each, edits.Lower))
        return gap

    def _edits_for(self, gap: Gap, node: Node, reason: Reason) -> Iterator[Edit]:
        match reason.plugin:
            case "NodeResourcesFit" if reason.reason.startswith("Insufficient "):
                yield from self._shrink(gap, reason.reason.removeprefix("Insufficient "))
            case "NodeResourcesFit":
                slots = node.allocatable.get(POD_SLOTS, 0)
                gap.details.append(f"has all its {slots} pod slots taken")
            case "NodeUnschedulable" if not node.problem:
                gap.details.append("is cordoned")
                yield edits.Uncordon(node.name)
            case "TaintToleration":
                yield from self._tolerate(gap, node)
            case "NodeAffinity":
                yield from self._drop_selectors(gap, node, reason)
            case _:
                gap.details.append(_in_words(reason))
                yield from self._relax(gap, reason)

    def _shrink(self, gap: Gap, resource: str) -> Iterator[Edit]:
        wanted, written = (pod.requests.get(resource, 0) for pod in (self._pod, self._written))
        free = self._held.seen_from(self._view, gap.node).free(gap.node, resource)
        lacks = gap.lacks[resource] = wanted - free
        gap.distance += 0.5 + min(lacks / max(wanted, 1), 2)
        room = (wanted - lacks) // step_of(resource) * step_of(resource)
        # With peers, or with a request that a transformer changed, only a search finds the size.
        if written and (self._has_peers or written != wanted):
            yield edits.Lower(resource, written, written)
        elif room > 0:
            yield edits.Lower(resource, written, room)

    def _tolerate(self, gap: Gap, node: Node) -> Iterator[Edit]:
        taints = [t for t in node.taints if t.is_hard and not t.is_tolerated(self._pod.tolerations)]
        if node.unschedulable and (cordons := [t for t in taints if t.key == CORDON]):
            taints = [each for each in taints if each not in cordons]
            yield edits.Uncordon(node.name)
        gap.details += [f"has the taint {edits.taint_text(each)}" for each in taints]
        if any(each.key.startswith(_CONDITION_TAINTS) for each in taints):
            gap.is_closable = False
        else:
            yield from map(edits.Tolerate, taints)

    def _drop_selectors(self, gap: Gap, node: Node, reason: Reason) -> Iterator[Edit]:
        pod, labels = self._pod, node.labels
        selected = [(k, v) for k, v in pod.node_selector.items() if labels.get(k) != v]
        required = pod.affinity.node_affinity.required
        terms = [term for term in required.terms if term.can_match] if required else []
        unmet = min((_unmet(term, node) for term in terms), key=len, default=[])
        wanted = [Requirement(key, "In", (value,)) for key, value in selected] + unmet
        for each in wanted:
            has = f" (it has {labels[each.key]})" if each.key in labels else ""
            gap.details.append(f"does not match {edits.requirement_text(each)}{has}")
        if not wanted:
            gap.details.append(_in_words(reason))
        if not (pod.controller and pod.controller.kind == "DaemonSet"):  # it has one node only
            yield from (edits.DropSelector(key, value) for key, value in selected)
            yield from map(edits.DropRequirement, unmet)

    def _relax(self, gap: Gap, reason: Reason) -> Iterator[Edit]:
        """Yields every edit that might address the reason. Trials later drop the needless ones."""
        pod = self._written
        match reason.plugin:
            case "NodePorts":
                yield from (edits.DropHostPort(each.port) for each in pod.host_ports)
            case "PodTopologySpread":
                hard = (
                    c for c in pod.spread_constraints if c.when_unsatisfiable == "DoNotSchedule"
                )
                yield from (edits.RelaxSpread(each.topology_key) for each in hard)
            case "InterPodAffinity":
                yield from (edits.DropTerm(t, False) for t in pod.affinity.pod_affinity.required)
                anti = pod.affinity.pod_anti_affinity.required
                yield from (edits.DropTerm(term, True) for term in anti)
            case reservation.PLUGIN if reservation.AFFINITY in pod.annotations:
                yield edits.DropAnnotation(reservation.AFFINITY)
            case "LoadAwareScheduling":
                for name, amount in pod.requests.items():
                    if name in reason.reason.split():
                        gap.distance += 1
                        yield edits.Lower(name, amount, amount, with_limit=name in pod.limits)


def _unmet(term: NodeSelectorTerm, node: Node) -> list[Requirement]:
    by_label = [e for e in term.match_expressions if not e.accepts(node.labels.get(e.key))]
    return by_label + [each for each in term.match_fields if not each.accepts(node.name)]


def _in_words(reason: Reason) -> str:
    return f"fails {reason.plugin}: {reason.reason.removeprefix('node(s) ')}"
