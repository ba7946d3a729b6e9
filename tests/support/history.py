"""Every bind that the API server made, judged as it happened by arithmetic that is not Berth's."""

import threading
from collections import Counter
from dataclasses import dataclass

from benchmarks import allocations
from scheduler.model.errors import ApiError
from scheduler.sandbox import amounts
from tests.support.devices import claim
from tests.support.kubectl import PODS
from tests.support.waiting import wait_until

SENDER = "faults.example.com/sender"
"""On a Binding: the process that sent it."""
BESIDE = "faults.example.com/beside"
"""On a Binding: the UIDs of the pods that its sender knew on the node as it sent it."""


def name_of(obj):
    return obj["metadata"]["name"]


def uid_of(obj):
    return obj["metadata"]["uid"]


def sender_of(pod):
    return pod["metadata"].get("annotations", {}).get(SENDER, pod["spec"]["schedulerName"])


def pods_on(node_name, pods):
    return [pod for pod in pods if pod["spec"].get("nodeName") == node_name]


def left_by(pods, node):
    """What the node has beyond the pods' requests, which may be less than nothing."""
    left = Counter(amounts.allocatable(node))
    for pod in pods:
        left.subtract(amounts.requests(pod))
    return left


def fit(pods, node):
    return min(left_by(pods, node).values()) >= 0


@dataclass
class Overcommit:
    """A node, just after a bind that it had no room for."""

    node: dict
    culprit: dict
    pods: list

    def __repr__(self):
        pods = ", ".join(f"{name_of(pod)} from {sender_of(pod)}" for pod in self.pods)
        return f"{name_of(self.culprit)} overcommitted {name_of(self.node)}, with {pods}"

    @property
    def is_a_race(self):
        """Whether no sender could have known: every bind fitted beside what it had heard of."""
        for pod in self.pods:
            known = pod["metadata"].get("annotations", {}).get(BESIDE, "").split()
            own = [each for each in self.pods if sender_of(each) == sender_of(pod)]
            heard_of = [each for each in self.pods if each is pod or uid_of(each) in known]
            if not (fit(own, self.node) and fit(heard_of, self.node)):
                return False
        return True


class History:
    """Follows the pods on a connection of its own. It is told of the nodes, which never change."""

    def __init__(self, api):
        self.nodes = {}
        self.binds = []
        self.overcommits = []
        self.is_following = False
        self._api = api
        self._pods = {}
        self._watch = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)

    def __enter__(self):
        self._thread.start()
        wait_until(lambda: self.is_following, "the history to begin")
        return self

    def __exit__(self, *_):
        self._stopping.set()
        if self._watch:
            self._watch.interrupt()
        self._thread.join()

    def catch_up(self):
        """For a cluster that is at rest."""

        def has_seen_all():
            return self._pods == {uid_of(pod): _bare(pod) for pod in self._api.list(PODS)}

        wait_until(has_seen_all, "the history to reach the present")

    def _run(self):
        while not self._stopping.is_set():
            try:
                self._follow()
            except ApiError:
                self._stopping.wait(0.1)

    def _follow(self):
        listing = self._api.get(PODS)
        # What is as it was stays, so that only the binds of the gap are judged.
        places = {uid_of(pod): pod["spec"].get("nodeName") for pod in listing["items"]}
        self._pods = {
            uid: pod
            for uid, pod in self._pods.items()
            if uid in places and places[uid] == pod["spec"].get("nodeName")
        }
        for pod in listing["items"]:
            self._put(pod)
        version = listing["metadata"]["resourceVersion"]
        self._watch = self._api.watch(PODS, timeout=None, resourceVersion=version)
        self.is_following = True
        try:
            with self._watch as events:
                while not self._stopping.is_set() and (event := next(events, None)):
                    if event["type"] == "DELETED":
                        del self._pods[uid_of(event["object"])]
                    else:
                        self._put(event["object"])
        finally:
            self.is_following = False

    def _put(self, pod):
        pod, node_name = _bare(pod), pod["spec"].get("nodeName")
        old = self._pods.get(uid_of(pod))
        pods = self._pods | {uid_of(pod): pod}
        if node_name and not (old and old["spec"].get("nodeName")):
            self.binds.append(pod)
            node, there = self.nodes[node_name], pods_on(node_name, pods.values())
            if not fit(there, node):
                self.overcommits.append(Overcommit(node, pod, there))
        self._pods = pods  # last, so that `catch_up` waits for the verdict


class ClaimHistory:
    """Every write to a ResourceClaim from now on, which the API server replays on request."""

    def __init__(self, api):
        self._api = api
        self._since = api.get(allocations.CLAIMS)["metadata"]["resourceVersion"]

    def crossings(self):
        """Returns each allocation of a device in use: the device, its claim, and the later one."""
        end = self._api.create(claim("") | {"metadata": {"generateName": "end-of-history-"}})
        held, found = {}, []
        with self._api.watch(allocations.CLAIMS, resourceVersion=self._since) as events:
            while uid_of(latest := (event := next(events))["object"]) != uid_of(end):
                before = held.pop(name_of(latest), set())
                now = set(allocations.devices_in(latest) if event["type"] != "DELETED" else ())
                for name, theirs in held.items():
                    found += [(each, name, name_of(latest)) for each in theirs & now - before]
                held[name_of(latest)] = now
        return found


def _bare(pod):
    """A list's items have no apiVersion or kind, and a watch's have."""
    return {"metadata": pod["metadata"], "spec": pod["spec"]}
