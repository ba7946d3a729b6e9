"""Room reserved for a pod: that of the stand-ins which a plugin like Reservation hides from it."""

from collections import Counter
from collections.abc import Container, Mapping
from typing import Final, NamedTuple

import numpy as np

from scheduler.sdk import Amounts, Cycle, Pod, Tally, View

_NUMBER: Final = ""
STAND_INS: Final = Tally(lambda pod: {_NUMBER: 1, **pod.requests} if pod.stand_in_of else None)
"""For each node, the number of stand-ins and their requests by resource."""


class ReservedRoom(NamedTuple):
    node_name: str
    stand_ins: Mapping[str, Pod]
    """The stand-ins that were removed from the pod's view, by UID."""
    left: Counter[str]
    """How much of the stand-ins' resources the earlier pods of a plan have left."""


def reserved_on(node_name: str, cycle: Cycle, cluster: View) -> ReservedRoom | None:
    real = {pod.uid: pod for pod in cluster.pods_on(node_name)}
    seen = {pod.uid: pod for pod in cycle.view.pods_on(node_name)}
    stand_ins = {uid: pod for uid, pod in real.items() if pod.stand_in_of and uid not in seen}
    if not stand_ins:
        return None
    had = [pod for pod in real.values() if pod.stand_in_of]
    taken = [pod for pod in seen.values() if pod.stand_in_of or pod.uid not in real]
    left = Counter[str]()
    for resource in {name for pod in stand_ins.values() for name in pod.requests}:
        before, after = (sum(p.requests.get(resource, 0) for p in pods) for pods in (had, taken))
        left[resource] = max(before - after, 0)
    return ReservedRoom(node_name, stand_ins, left)


def reserved_among(node_names: Container[str], cycle: Cycle, cluster: View) -> list[ReservedRoom]:
    nodes = cluster.nodes
    names = (nodes[row].name for row in _given_back(_NUMBER, cycle, cluster).nonzero()[0].tolist())
    rooms = (reserved_on(name, cycle, cluster) for name in names if name in node_names)
    return list(filter(None, rooms))


def copies_reserved(cycle: Cycle, cluster: View) -> Amounts:
    """Estimates how many copies of the pod fit in each node's reserved room."""
    most = np.zeros(len(cluster.nodes), dtype=np.int64)
    for resource, wanted in cycle.pod.requests.items():
        most = np.maximum(most, (_given_back(resource, cycle, cluster) / wanted).astype(np.int64))
    return most


def _given_back(key: str, cycle: Cycle, cluster: View) -> Amounts:
    return cluster.nodes.tally(STAND_INS, key) - cycle.view.nodes.tally(STAND_INS, key)
