"""Pods and gangs that keep arriving during a rollout, and the checks of their binds."""

import itertools
from collections import Counter
from contextlib import contextmanager

from scheduler.sandbox.manifests import node
from tests.support import churn, gangs
from tests.support.history import History, name_of, sender_of, uid_of
from tests.support.kubectl import PODS, all_events
from tests.support.room import free_room, has_room
from tests.support.scene import until

_POOL = {"pool": "arrivals"}


def is_churn(obj):
    return name_of(obj).startswith("churn")


@contextmanager
def under_load(cluster):
    history = History(cluster.api)
    pods = churn.Churn(cluster.api, history, seed=0)
    load = Load(cluster, history, pods)
    load.add_nodes(*churn.NODES, node("arrivals", labels=_POOL))
    with cluster.kubelet(), history, pods:
        yield load


class Load:
    def __init__(self, cluster, history, pods):
        self._cluster, self._history, self._pods = cluster, history, pods
        self._members = []

    def add_nodes(self, *nodes):
        self._history.nodes |= {name_of(each): each for each in nodes}
        self._cluster.api.create_all(nodes)

    def step(self):
        """Adds a gang, and returns once binds have gone on."""
        members = gangs.declared(f"arrival{len(self._members)}", 3, 3, nodeSelector=_POOL)
        self._members += self._cluster.api.create_all(members)
        goal = len(self._history.binds) + 8
        until(lambda: len(self._history.binds) >= goal, "binds to go on")

    def gangs_run(self):
        running = self._cluster.api.list(PODS, fieldSelector="status.phase=Running")
        return set(map(uid_of, running)) >= set(map(uid_of, self._members))

    def finish(self):
        """Stops the arrivals, and checks every bind since the start."""
        self._pods.stop()
        until(self.gangs_run, "the new gangs to run")
        until(self._has_bound_all_that_fits, "every pod that fits to be bound")
        self._history.catch_up()
        assert self._history.overcommits == []
        events = (each for each in all_events(self._cluster) if each["reason"] == "Scheduled")
        assert set(Counter(each["regarding"]["uid"] for each in events).values()) == {1}
        terms = [sender for sender, _ in itertools.groupby(map(sender_of, self._history.binds))]
        assert len(terms) == len(set(terms)) >= 3, "two replicas bound pods at the same time"

    def _has_bound_all_that_fits(self):
        pods = self._cluster.api.list(PODS)
        free = free_room(churn.NODES, pods, [])
        pending = (e for e in pods if is_churn(e) and "nodeName" not in e["spec"])
        return not any(has_room(room, each) for each in pending for room in free.values())
