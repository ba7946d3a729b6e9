"""Objects that come and go during a run, at the same pace for every scheduler."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Final

from benchmarks import objects
from benchmarks.alongside import alongside
from benchmarks.workloads.cluster import ASIDE, Churn, Cluster, make_pod
from scheduler.sandbox import Api, manifests
from scheduler.sandbox.api import Object

_PERIOD: Final = 1.0
_PODS_PER_PERIOD: Final = 5
_DELETIONS_PER_SECOND: Final = 50


def churning(api: Api, cluster: Cluster) -> AbstractContextManager[None]:
    match cluster.churn:
        case Churn.NODES_AND_PODS:
            return alongside(partial(_replace, api, partial(_node_and_pods, cluster)))
        case Churn.MIXED:
            return alongside(partial(_replace, api, _mixed))
        case Churn.DELETIONS:
            return alongside(partial(_delete, api, cluster.running))
        case None:
            return nullcontext()


def _turns(period: float, stopping: threading.Event) -> Iterator[int]:
    began = time.monotonic()
    for turn in itertools.count():
        if stopping.wait(began + turn * period - time.monotonic()):
            return
        yield turn


def _replace(api: Api, newcomers: Callable[[int], list[Object]], stopping: threading.Event) -> None:
    """Each second, new objects replace those of the second before."""
    present: list[Object] = []
    for turn in _turns(_PERIOD, stopping):
        for each in present:
            api.delete(api.path(each))
        present = newcomers(turn)
        for each in present:
            api.create(each)


def _delete(api: Api, pods: list[Object], stopping: threading.Event) -> None:
    for pod, _ in zip(pods, _turns(1 / _DELETIONS_PER_SECOND, stopping), strict=False):
        api.delete(api.path(pod))


def _node(turn: int) -> Object:
    """The node takes no pods, so that no timed pod loses its node."""
    return manifests.node(f"passing-{turn}", pods=0)


def _node_and_pods(cluster: Cluster, turn: int) -> list[Object]:
    newcomers = [_node(turn)]
    for index in range(turn * _PODS_PER_PERIOD, (turn + 1) * _PODS_PER_PERIOD):
        host = cluster.nodes[index % len(cluster.nodes)]["metadata"]["name"]
        newcomers.append(
            manifests.pod(f"passing-{index}", namespace=ASIDE, cpu="10m", nodeName=host)
        )
    return newcomers


def _mixed(turn: int) -> list[Object]:
    giant = make_pod(turn, "giant", namespace=ASIDE, cpu=100, priorityClassName="high")
    return [_node(turn), giant, objects.service(f"passing-{turn}", ASIDE)]
