"""Keeps apart pods that want the same host port."""

from collections.abc import Iterable
from typing import Any, Final

import numpy as np

from scheduler.sdk import (
    NODES,
    PODS,
    SKIP,
    AboutRejection,
    Change,
    Cycle,
    Edit,
    Explanation,
    HostPort,
    Nodes,
    Plugin,
    Pod,
    Question,
    Rejected,
    Rejections,
    Skip,
    Tally,
    WakeUp,
    hook,
)

_Key = tuple[str, int, str | None]
"""A protocol, a port and an address. The key with None counts the port on every address."""

_WILDCARD: Final = "0.0.0.0"
_TAKEN: Final = Rejected("node(s) didn't have free ports for the requested pod ports")


def _occupied(pod: Pod) -> dict[_Key, int]:
    if not pod.host_ports:
        return {}
    return {(each.protocol, each.port, ip): 1 for each in pod.host_ports for ip in (each.ip, None)}


def _clashes(port: HostPort) -> list[_Key]:
    addresses = [None] if port.ip == _WILDCARD else [port.ip, _WILDCARD]
    return [(port.protocol, port.port, address) for address in addresses]


_PORTS: Final = Tally(_occupied)


class NodePorts(Plugin):
    tallies = (_PORTS,)
    node_local = True

    def signature(self, cycle: Cycle) -> object:
        return cycle.pod.host_ports

    def pre_filter(self, cycle: Cycle) -> Skip | None:
        return None if cycle.pod.host_ports else SKIP

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        taken = np.zeros(len(nodes), dtype=np.bool_)
        for port in cycle.pod.host_ports:
            for key in _clashes(port):
                taken |= nodes.tally(_PORTS, key) > 0
        return {_TAKEN: taken}

    @hook
    def explain(self, question: Question) -> Explanation | None:
        if not isinstance(question, AboutRejection):
            return None
        wanted, others = (
            question.cycle.pod.host_ports,
            question.cycle.view.pods_on(question.node.name),
        )
        users = [p for p in others if any(a.overlaps(b) for a in p.host_ports for b in wanted)]
        return Explanation(edits=[_giving_up(each.port) for each in wanted], pods=users)

    def wake_ups(self) -> Iterable[WakeUp]:
        yield WakeUp(NODES, Change.ADDED)
        yield WakeUp(
            PODS,
            Change.DELETED,
            pod_keys=lambda pod: (key for port in pod.host_ports for key in _clashes(port)),
            event_keys=lambda event: _occupied(event.latest),
        )


def _giving_up(number: int) -> Edit:
    def apply(pod: dict[str, Any]) -> None:
        spec = pod["spec"]
        if spec.get("hostNetwork"):  # the API server would default hostPort again
            return
        for container in (*spec.get("initContainers", ()), *spec["containers"]):
            for port in container.get("ports", ()):
                if port.get("hostPort") == number:
                    del port["hostPort"]

    return Edit(f"give up hostPort {number}", apply)
