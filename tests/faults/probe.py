"""The plugins that `berth run` loads in the fault suite."""

import os

from scheduler.kube.informer import informer
from scheduler.queue.entry import State
from scheduler.sdk import Kind, Object, Plugin, Rejected, Wait, decoder_for, service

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

    @service("state")
    def state(self):
        scheduler = self.handle._engine
        cache, entries = scheduler.cache, scheduler.queue._entries.values()
        nodes = list(cache.nodes)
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
            "free": {n.name: [cache.free(n.name, r) for r in ("cpu", "pods")] for n in nodes},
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


def _versions(objects):
    return {f"{obj.name} {obj.uid}": obj.resource_version for obj in objects}
