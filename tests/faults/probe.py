"""The plugins that `berth run` loads in the fault suite."""

import asyncio
import logging
import os
import time

import numpy as np

from scheduler.kube.informer import informer
from scheduler.kube.leader import election
from scheduler.queue.entry import State
from scheduler.sdk import Kind, Object, Plugin, Rejected, Wait, decoder_for, service
from scheduler.server import liveness

PASSES = Kind("example.com/v1", "Pass", "passes", decoder_for(Object), optional=True)


class Probe(Plugin):
    """Shows the engine's state, signs each Binding, and holds pods with a `hold` label."""

    allowed = frozenset()

    def permit(self, cycle, node):
        if "hold" in cycle.pod.labels and cycle.pod.name not in self.allowed:
            return Wait(600)
        return None

    def pre_bind(self, cycle, node):
        beside = " ".join(pod.uid for pod in self.handle.cluster.pods_on(node.name))
        cycle.annotations["faults.example.com/sender"] = str(os.getpid())
        cycle.annotations["faults.example.com/beside"] = beside

    @service("allow/{name}")
    def allow(self, name):
        self.allowed |= {name}
        for waiting in self.handle.waiting_pods():
            if waiting.pod.name == name:
                waiting.allow(self)
        return {}

    @service("waiting")
    def waiting(self):
        return {each.pod.uid: each.pod.node_name for each in self.handle.waiting_pods()}

    @service("watch-for/{seconds}")
    def watch_for(self, seconds):
        """Shortens new watches, whose deadline is otherwise up to 135 s away."""
        informer.WATCH_SECONDS, informer.WATCH_GRACE = (int(seconds),) * 2, 1
        return {}

    @service("block")
    def block(self):
        """Blocks the event loop for good, once the reply has left."""

        def sleep():
            logging.warning("blocking")
            time.sleep(3600)

        asyncio.get_running_loop().call_later(0.1, sleep)
        return {}

    @service("state")
    def state(self):
        scheduler = self.handle._engine
        cache, entries = scheduler.cache, scheduler.queue._entries.values()
        nodes, free = list(cache.nodes), cache.unheld.free
        placed = (each.pod for each in cache._placed_pods.own.values())
        return {
            "profiles": list(scheduler.profiles),
            "assumed": [cache.pod(uid).name for uid in cache.assumed],
            "waiting": [each.pod.name for each in self.handle.waiting_pods()],
            "in flight": [each.pod.name for each in entries if each.state is State.IN_FLIGHT],
            "binding cycles": len(scheduler.bindings),
            "nodes": _versions(nodes),
            "placed": _versions(pod for pod in placed if not pod.stand_in_of),
            "queued": _versions(each.pod for each in entries),
            "free": {n.name: [free(n.name, r) for r in ("cpu", "pods")] for n in nodes},
            "stores": {
                f"{kind.path()}?fieldSelector={kind.field_selector}": _versions(cache.find(kind))
                for kind in scheduler.kinds[2:]
            },
        }


class Passes(Plugin):
    """A pod with a `pass` label needs the Pass of that name."""

    watches = (PASSES,)

    def pre_filter(self, cycle):
        wanted = cycle.pod.labels.get("pass")
        if wanted and not cycle.view.get(PASSES, wanted, cycle.pod.namespace):
            return Rejected("no pass")
        return None


class Staller(Plugin):
    """Stalls on a pod in the way that its `stall` label names, until the file in `until` exists."""

    async def pre_filter(self, cycle):
        if how := cycle.pod.labels.get("stall"):
            logging.warning("stalling on %s", cycle.pod.name)
            while not os.access(cycle.pod.annotations["until"], os.F_OK):
                if how == "waiting":
                    await asyncio.sleep(0.02)
                else:
                    {"sleeping": _sleep, "computing": _compute}[how]()


class Impatient(Plugin):
    """Shortens the time after which a loop is stuck, and gives the Leases' release longer."""

    def __init__(self, *args):
        super().__init__(*args)
        liveness.PLAN_TIMEOUT, liveness.MARGIN = 0, 4
        election.RELEASE_TIMEOUT = 30


def _sleep():
    time.sleep(0.02)


def _compute():
    """Drops the GIL for an instant every millisecond, which can starve the other threads."""
    column = np.ones(1000)
    for _ in range(200):
        until = time.monotonic() + 0.001
        while time.monotonic() < until:
            pass
        column + column


def _versions(objects):
    return {f"{obj.name} {obj.uid}": obj.resource_version for obj in objects}
