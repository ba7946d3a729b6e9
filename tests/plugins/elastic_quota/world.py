"""A random cluster of teams that want GPUs, with controllers that replace their victims."""

import math
from collections import Counter
from fractions import Fraction
from itertools import count
from typing import NamedTuple

from hypothesis import strategies as st

from scheduler.offline.store import Key
from scheduler.offline.writer import MemoryWriter
from scheduler.sdk import ApiError, Plugin, hook
from scheduler.sdk.testing import node
from tests.support import gangs
from tests.support.quotas import (
    GPU,
    Q,
    condition,
    in_gang,
    quota,
    slow_deletions,
    team,
    with_quotas,
)

HOUR = 3600
NIC = "example.com/nic"
"""A second resource. Nodes have plenty of it, and some quotas limit it."""
_STEP = 10
"""Seconds between two turns of the controllers while victims are leaving."""


class Terms(NamedTuple):
    min: int
    max: int | None
    weight: int
    parent: str
    lends: bool = True
    max_nics: int | None = None


class Job(NamedTuple):
    team: str
    pods: int
    gpus: int
    priority: int
    kind: str
    restarts_before: bool
    nics: int = 0


class Scenario(NamedTuple):
    nodes: list[int]
    quotas: dict[str, Terms]
    jobs: list[Job]


@st.composite
def scenarios(draw, *, gangs=True, units=False):
    """Up to three levels of quotas, whose guarantees fit. Jobs arrive one after another."""
    nodes, quotas = draw(st.lists(st.integers(2, 4), min_size=1, max_size=3)), {}

    def divide(parent, room, levels):
        for letter in "abc"[: draw(st.integers(2, 3 if not parent else 2))]:
            least = draw(st.integers(0, min(room, 4)))
            most = draw(st.none() | st.integers(max(least, 1), least + 4))
            lends = units or draw(st.sampled_from([True, True, False]))
            nics = None if units else draw(st.none() | st.integers(1, 4))
            weight = draw(st.integers(1, 3))
            quotas[parent + letter] = Terms(least, most, weight, parent, lends, nics)
            room -= least
            if levels and not draw(st.integers(0, 2)):
                divide(parent + letter, least, levels - 1)

    divide("", sum(nodes), 2)
    leaves = [name for name in quotas if f"{name}a" not in quotas]
    kinds = ["pods"] if units else ["pods"] * 5 + ["gang"] * 3 * gangs + ["pinned", "foreign"]
    job = st.builds(
        Job,
        team=st.sampled_from(leaves if units else [*leaves, *leaves, "none"]),
        pods=st.integers(1, 6 if units else 4),
        gpus=st.integers(1, 1 if units else 2),
        priority=st.integers(0, 2),
        kind=st.sampled_from(kinds),
        restarts_before=st.sampled_from([False, False, False, True]),
        nics=st.integers(0, 0 if units else 2),
    )
    return Scenario(nodes, quotas, draw(st.lists(job, min_size=4, max_size=7)))


class Bind(NamedTuple):
    uid: str
    team: str
    used: Counter
    """With the pod, and with terminating ones."""


class Eviction(NamedTuple):
    """All that one attempt evicts, which for a gang may be on several nodes."""

    preemptor: dict
    victims: list
    used: Counter
    free: dict[str, int]
    """Both are from before it. Held room counts, and pods that are leaving anyway do not."""
    claimants: list
    """The pods that must be placed together."""
    time: float


class World:
    """Entering it plays the scenario, and then ten minutes more."""

    def __init__(self, scenario):
        self.scenario, self.quotas = scenario, dict(scenario.quotas)
        self.leaves = [name for name in self.quotas if not self.children(name)]
        self.binds, self.evictions = [], []
        self._serials, self._refusals = count(), 0
        nodes = [node(f"n{i}", resources={GPU: n, NIC: 99}) for i, n in enumerate(scenario.nodes)]
        quotas = [manifest for _, manifest in self.manifests()]
        self.cluster = with_quotas(*nodes, *quotas, plugins=[self._witness()], minRuntime="20s")

    def __enter__(self):
        self.cluster.__enter__()
        try:
            self._keep_victims()
            self.cluster._run.writer.bind = self._bind
            for index, job in enumerate(self.scenario.jobs):
                if job.restarts_before:
                    self.cluster.restart()
                self._create(f"job{index}", job)
                self.run(_STEP)
            self.run(600)
        except BaseException:
            self.cluster.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.cluster.__exit__()

    # Acting

    def run(self, seconds):
        """Afterwards no victim is still leaving."""
        end = self.cluster.now + seconds
        while (leaving := list(filter(_is_leaving, self._pods()))) or self.cluster.now < end - 1:
            assert self.cluster.now < end + HOUR, "the evictions do not end"
            if leaving:
                self.cluster.delete(*leaving)
                ours = (pod for pod in leaving if pod["spec"]["schedulerName"] == "berth")
                self.cluster.add(*map(self._replacement, ours))
            self.cluster.advance(_STEP if leaving else min(end - self.cluster.now, 6 * _STEP))

    def delete(self, *pods):
        self.cluster.delete(*pods)
        self.run(_STEP)

    def patch(self, pod, changes):
        self.cluster.patch(pod, changes)
        self.run(_STEP)

    def change(self, name, **terms):
        self.quotas[name] = self.quotas[name]._replace(**terms)
        self.cluster.add(dict(self.manifests())[name])
        self.run(_STEP)

    def refuse_binds(self, times):
        self._refusals = times

    def _create(self, name, job):
        fields = {
            "gang": in_gang(max(job.pods - job.priority % 2, 1), name),
            "pinned": {"labels": {f"{Q}preemptible": "false"}},
        }.get(job.kind, {})
        names = [f"{name}-{index}" for index in range(job.pods)]
        pods = gangs.owned(team(job.team, names, job.gpus, priority=job.priority, **fields), name)
        for pod in pods if job.nics else ():
            for amounts in pod["spec"]["containers"][0]["resources"].values():
                amounts[NIC] = str(job.nics)
        if job.kind == "foreign":
            roomy = [each for each, gpus in self.free().items() if gpus >= job.gpus]
            is_quiet = not (self.pending() or any(map(_is_leaving, self._pods())))
            pods = pods[: bool(roomy and is_quiet and self.is_within_limits(pods[0]))]
            for pod in pods:
                pod["spec"] |= {"schedulerName": "other", "nodeName": roomy[0]}
        self.cluster.add(*pods)

    def _keep_victims(self):
        """Also the rest of a gang, which goes by the Eviction API, stays until it is replaced."""
        slow_deletions(self.cluster)
        writer = self.cluster._run.writer
        request = writer.request

        def evict_by_deleting(method, path, body=None, **options):
            if path.endswith("/eviction"):
                return request("DELETE", path.removesuffix("/eviction"))
            return request(method, path, body, **options)

        writer.request = evict_by_deleting

    def _replacement(self, victim):
        kept = "namespace", "labels", "annotations", "ownerReferences"
        metadata = {key: value for key, value in victim["metadata"].items() if key in kept}
        metadata["name"] = f"again-{next(self._serials)}"
        spec = {key: value for key, value in victim["spec"].items() if key != "nodeName"}
        return {**victim, "metadata": metadata, "spec": spec, "status": {}}

    async def _bind(self, pod, node_name, annotations):
        if self._refusals:
            self._refusals -= 1
            raise ApiError("refused", 403)
        await MemoryWriter.bind(self.cluster._run.writer, pod, node_name, annotations)
        self.binds.append(Bind(pod.uid, self.team(self._stored(pod)), self.used()))

    def _witness(self):
        world = self

        class Witness(Plugin):
            @hook
            def on_eviction(self, preemptor, preemption):
                view, now = self.handle.with_nominees(preemptor), self.handle.now()
                claimants = world._together_with(stored := world._stored(preemptor))
                view = world._with_other_gangs(view, self.handle.cluster, stored)
                pods = [world._stored(p) for n in view.nodes for p in view.pods_on(n.name)]
                earlier = {v["metadata"]["uid"] for e in world.evictions for v in e.victims}
                victims = [world._stored(p) for p in preemption.victims if p.uid not in earlier]
                staying = [p for p in pods if p["metadata"]["uid"] not in earlier]
                free = {
                    n.name: view.free(n.name, GPU)
                    + sum(p.requests[GPU] for p in view.pods_on(n.name) if p.uid in earlier)
                    for n in view.nodes
                    # As upstream, a lone pod need not prefer a node whose pods are leaving anyway.
                    if len(claimants) > 1 or n.name == preemption.node_name
                }
                last = world.evictions[-1] if world.evictions else None
                if last and (last.claimants, last.time) == (claimants, now):
                    last.victims.extend(victims)
                elif victims:
                    made = Eviction(stored, victims, world.used(staying), free, claimants, now)
                    world.evictions.append(made)

        return Witness

    def _with_other_gangs(self, view, cluster, preemptor):
        """Adds the pending members for which room is held against the preemptor."""
        view, priority = view.overlay(), preemptor["spec"].get("priority", 0)
        gang_by_uid = {pod["metadata"]["uid"]: _of_gang(pod, "name") for pod in self.pending()}
        for name in self.free():
            there = {pod.uid for pod in view.pods_on(name)}
            for held in cluster.holds_on(name):
                is_other = gang_by_uid.get(held.pod.uid) not in (None, _of_gang(preemptor, "name"))
                if is_other and held.pod.uid not in there and held.hold.priority >= priority:
                    view.add_pod(held.pod, name)
        return view

    # The tree

    def manifests(self):
        for name, (least, most, weight, parent, lends, nics) in self.quotas.items():
            place = {"parent": parent, "is_parent": name not in self.leaves}
            limits = {key: n for key, n in {GPU: most, NIC: nics}.items() if n is not None}
            yield name, quota(name, {GPU: least}, limits, weight=weight, lends=lends, **place)

    def children(self, parent):
        return [name for name, terms in self.quotas.items() if terms.parent == parent]

    def path(self, name):
        return [name, *self.path(self.quotas[name].parent)] if name in self.quotas else []

    def apart(self, pod, other):
        """The pod's quotas that are not the other pod's."""
        return [
            name for name in self.path(self.team(pod)) if name not in self.path(self.team(other))
        ]

    def min(self, name):
        return self.quotas[name].min

    def max(self, name):
        return math.inf if (most := self.quotas[name].max) is None else most

    def max_nics(self, name):
        return self.quotas[name].max_nics or math.inf

    def kept_below(self, parent, used):
        """The GPUs that stay idle for the quotas that do not lend."""
        return sum(
            max(
                self.kept_below(name, used),
                0 if self.quotas[name].lends else self.min(name) - used[name],
            )
            for name in self.children(parent)
        )

    def takes_unlent(self, team, used):
        """Whether the team's latest pod, which `used` includes, has GPUs that others keep."""
        for name in [*path, ""] if (path := self.path(team)) else ():
            limit = self.max(name) if name else sum(self.scenario.nodes)
            if (kept := self.kept_below(name, used)) and used[name] + kept > limit:
                return True
            if name and not self.quotas[name].lends and used[name] <= self.min(name):
                break
        return False

    # The pods

    def _pods(self):
        return [each for each in self.cluster._run.store.objects.values() if each["kind"] == "Pod"]

    def _stored(self, pod):
        return self.cluster._run.store.objects[Key("v1", "Pod", pod.namespace, pod.name)]

    def running(self):
        return [pod for pod in self._pods() if "nodeName" in pod["spec"]]

    def pending(self):
        return [pod for pod in self._pods() if "nodeName" not in pod["spec"]]

    def team(self, pod):
        return pod["metadata"].get("labels", {}).get(f"{Q}name", pod["metadata"]["namespace"])

    def gpus(self, pod):
        return int(pod["spec"]["containers"][0]["resources"]["requests"][GPU])

    def reason(self, pod):
        return condition(self.cluster, pod)[0]

    def is_alone(self, pod):
        return not any("gang" in key for key in pod["metadata"].get("annotations", ()))

    def unit_of(self, victim):
        """A gang's members count as one victim."""
        return _of_gang(victim, "name") or victim["metadata"]["uid"]

    def waiting(self):
        """Each lone pending pod, and for each gang as many pending members as must go together."""
        by_gang = {}
        for pod in self.pending():
            if self.is_alone(pod):
                yield [pod]
            else:
                by_gang.setdefault(_of_gang(pod, "name"), []).append(pod)
        started = Counter(_of_gang(pod, "name") for pod in self.running())
        for name, pods in by_gang.items():
            yield pods[: 1 if started[name] else int(_of_gang(pods[0], "min-available"))]

    def _together_with(self, pod):
        gang = _of_gang(pod, "name")
        of_gang = (pods for pods in self.waiting() if gang and _of_gang(pods[0], "name") == gang)
        return pods if len(pods := next(of_gang, ())) > 1 else [pod]

    def would_fit(self, pods, *victims, before=None):
        """Whether the nodes and the limits have room for these like pods, now or at an Eviction."""
        free, used = (dict(before.free), before.used) if before else (self.free(), self.used())
        for victim in victims:
            if (name := victim["spec"]["nodeName"]) in free:
                free[name] += self.gpus(victim)
        places = sum(max(gpus, 0) // self.gpus(pods[0]) for gpus in free.values())
        return places >= len(pods) and all(
            self.is_within_limits(pod, *victims, used=used + self.used(pods[:index]))
            for index, pod in enumerate(pods)
        )

    def is_pinned(self, pod):
        is_labelled = f"{Q}preemptible" in pod["metadata"].get("labels", ())
        return is_labelled and self.team(pod) in self.quotas

    def is_reclaimable(self, pod):
        is_ours = pod["spec"]["schedulerName"] == "berth" and self.team(pod) in self.quotas
        return is_ours and not self.is_pinned(pod)

    def holds_room(self):
        return bool(gangs.holds(self.cluster))

    def used(self, pods=None):
        """GPUs by quota, with "" for the cluster, and NICs by `(quota, NIC)`."""
        used = Counter()
        for pod in self.running() if pods is None else pods:
            path = self.path(self.team(pod))
            nics = int(pod["spec"]["containers"][0]["resources"]["requests"].get(NIC, 0))
            used.update(dict.fromkeys([*path, ""], self.gpus(pod)))
            used.update({(name, NIC): nics for name in path})
        return used

    def free(self):
        free = {f"n{index}": gpus for index, gpus in enumerate(self.scenario.nodes)}
        for pod in self.running():
            free[pod["spec"]["nodeName"]] -= self.gpus(pod)
        return free

    def is_within_limits(self, pod, *victims, used=None):
        after = (self.used() if used is None else used) + self.used([pod]) - self.used(victims)
        pinned = self.used([pod, *filter(self.is_pinned, self.running())])[self.team(pod)]
        if self.is_pinned(pod) and pinned > self.min(self.team(pod)):
            return False
        return not self.takes_unlent(self.team(pod), after) and all(
            after[name] <= self.max(name) and after[name, NIC] <= self.max_nics(name)
            for name in self.path(self.team(pod))
        )

    def demand(self, name):
        """What the quota's pods want, as far as the limits in its branch allow."""
        below = sum(map(self.demand, self.children(name)))
        return min(self.used(self._pods())[name] if name in self.leaves else below, self.max(name))


def water_filling(world, siblings, room):
    """Each gets its min, if it wants that. The rest goes by weight to those that want more."""
    given = {name: Fraction(min(world.demand(name), world.min(name))) for name in siblings}
    while (left := room - sum(given.values())) > 0:
        if not (wanting := [name for name in siblings if given[name] < world.demand(name)]):
            break
        weights = sum(world.quotas[name].weight for name in wanting)
        for name in wanting:
            part = left * world.quotas[name].weight / weights
            given[name] = min(given[name] + part, Fraction(world.demand(name)))
    return given


def _of_gang(pod, key):
    return pod["metadata"].get("annotations", {}).get(f"{gangs.GANG}/{key}")


def _is_leaving(pod):
    return "deletionTimestamp" in pod["metadata"]
