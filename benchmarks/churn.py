"""Nodes and pods that come and go during a run, at the same pace for every scheduler."""

import itertools
import threading
import time
from contextlib import AbstractContextManager
from typing import Final

from benchmarks.alongside import alongside
from benchmarks.workloads import ASIDE, Cluster
from scheduler.sandbox import Api, manifests
from scheduler.sandbox.api import Object

_PERIOD: Final = 1.0
_PODS_PER_PERIOD: Final = 5


def churning(api: Api, cluster: Cluster) -> AbstractContextManager[None]:
    """Each second, a node and five running pods replace those of the second before."""

    def churn(stopping: threading.Event) -> None:
        began = time.monotonic()
        present: list[Object] = []
        for turn in itertools.count():
            if stopping.wait(began + turn * _PERIOD - time.monotonic()):
                return
            for each in present:
                api.delete(api.path(each))
            present = _newcomers(turn, cluster)
            for each in present:
                api.create(each)

    return alongside(churn)


def _newcomers(turn: int, cluster: Cluster) -> list[Object]:
    """The node takes no pods, so that no timed pod loses its node."""
    newcomers = [manifests.node(f"passing-{turn}", pods=0)]
    for index in range(turn * _PODS_PER_PERIOD, (turn + 1) * _PODS_PER_PERIOD):
        host = cluster.nodes[index % len(cluster.nodes)]["metadata"]["name"]
        newcomers.append(
            manifests.pod(f"passing-{index}", namespace=ASIDE, cpu="10m", nodeName=host)
        )
    return newcomers
