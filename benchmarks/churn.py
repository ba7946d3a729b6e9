"""Nodes and pods that come and go during a run, at the same pace for every scheduler."""

import itertools
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Final

from benchmarks.workloads import ASIDE, Cluster
from scheduler.sandbox import Api, manifests
from scheduler.sandbox.api import Object

_PERIOD: Final = 1.0
_PODS_PER_PERIOD: Final = 5


@contextmanager
def churning(api: Api, cluster: Cluster) -> Iterator[None]:
    """Each second, a node and five running pods replace those of the second before."""
    stopping = threading.Event()

    def churn() -> None:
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

    with ThreadPoolExecutor(1) as pool:
        task = pool.submit(churn)
        try:
            yield
        finally:
            stopping.set()
        task.result()


def _newcomers(turn: int, cluster: Cluster) -> list[Object]:
    """The node takes no pods, so that no timed pod loses its node."""
    newcomers = [manifests.node(f"passing-{turn}", pods=0)]
    for index in range(turn * _PODS_PER_PERIOD, (turn + 1) * _PODS_PER_PERIOD):
        host = cluster.nodes[index % len(cluster.nodes)]["metadata"]["name"]
        newcomers.append(
            manifests.pod(f"passing-{index}", namespace=ASIDE, cpu="10m", nodeName=host)
        )
    return newcomers
