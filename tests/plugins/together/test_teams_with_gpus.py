"""Random histories of teams that compete for GPUs: quotas, gangs, repairs, devices and packing."""

import asyncio
import logging
import random
from collections import Counter
from itertools import count, product
from typing import NamedTuple

import pytest

from benchmarks.allocations import devices_in
from scheduler.sandbox import amounts
from scheduler.sdk import DEVICES_OF_CLASS, Plugin, hook
from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.reservation.bookings import WEB, reservation
from tests.support import devices
from tests.support.gangs import LABELS, PLUGINS, PREFERRED, REQUIRED, group, holds, owned
from tests.support.history import name_of
from tests.support.quotas import GPU, Q, quota, slow_deletions
from tests.support.room import free_room, holds_room, unused
from tests.support.specs import budget

CLASS = devices.DRIVER + DEVICES_OF_CLASS
NODES = [node(f"n{i}", cpu=8, resources={GPU: 2}, labels={"rack": str(i // 2)}) for i in range(4)]
MIN, MAX = {"a": 3, "b": 2, "c": 2, "ab": 5}, {"a": 6, "b": 4, "c": 8, "ab": 7}
"""For the device plugin's GPUs and for the driver's alike. The cluster has 8 of each."""
PATHS = {"a": ["a", "ab"], "b": ["b", "ab"], "c": ["c"]}
TRAITS = ["claims", "claims", "one rack", "close", "owner", "short", "holds room", "budget"]


class Licences(Plugin):
    @hook
    def prefetch_key(self, pod):
        return pod.labels.get("job")

    @hook
    async def prefetch(self, key):
        await asyncio.sleep(0.05)
        return True


def scene():
    yield from NODES
    yield devices.device_class()
    yield from (devices.resource_slice(name_of(each), 2) for each in NODES)
    for name in MIN:
        least, most = ({GPU: each[name], CLASS: each[name]} for each in (MIN, MAX))
        parent = "ab" if name in ("a", "b") else ""
        yield quota(name, least, most, parent=parent, is_parent=name == "ab")


class Job(NamedTuple):
    """One of a single pod is no gang."""

    team: str
    size: int
    gpus: int
    priority: int
    traits: frozenset

    @property
    def can_ever_run(self):
        room = 4 if "one rack" in self.traits else 8
        return self.size * self.gpus <= min(room, *(MAX[each] for each in PATHS[self.team]))


def step(chance):
    """The name of a method of `History`, and its arguments."""
    team, gpus = chance.choice([*PATHS]), chance.randint(1, 2)
    traits = frozenset(chance.sample(TRAITS, chance.randint(0, 3)))
    weights = {
        ("submit", Job(team, chance.randint(1, 3), gpus, chance.randint(0, 2), traits)): 12,
        ("reserve", team, gpus): 1,
        ("end", chance.randrange(6)): 2,
        ("fail", chance.randrange(8)): 3,
        ("run_controllers",): 4,
        ("wait", chance.choice([1, 30])): 3,
        ("cordon", chance.randrange(4)): 1,
        ("restart",): 2,
    }
    return chance.choices([*weights], [*weights.values()])[0]


def anything(chance):
    return [step(chance) for _ in range(24)]


def a_takeover(chance):
    """One team fills the cluster, a gang evicts some of its pods, and Berth crashes twice."""
    claims = frozenset(["claims"])
    for size, gpus in (1, 2), (1, 2), (2, 1), (1, 1), (1, 1):
        yield "submit", Job("c", size, gpus, chance.randint(0, 1), claims)
    yield "wait", 1
    yield from (step(chance) for _ in range(chance.randint(0, 1)))
    team, trait = chance.choice([*PATHS]), chance.choice(["one rack", "close", "owner", "short"])
    yield "submit", Job(team, 2, 1, 2 if team == "c" else 0, claims | {trait})
    yield from [("crash",), step(chance), ("crash",)]


class History:
    def __init__(self, cluster):
        self.cluster, self.restart, self.wait = cluster, cluster.restart, cluster.advance
        self.jobs, self.serials = {}, count()
        self.may_be_partial = set()
        slow_deletions(cluster)

    # Acting

    def submit(self, job):
        self.jobs[name := f"j{next(self.serials)}"] = job
        levels = {REQUIRED: "one rack", PREFERRED: "close"}
        topology = {key: "rack" for key, trait in levels.items() if trait in job.traits}
        self.cluster.add(group(name, job.size, annotations=topology))
        if "budget" in job.traits:
            self.may_be_partial.add(name)
            self.cluster.add(budget(name, 0))
        self.create_pods(name)

    def create_pods(self, name):
        job = self.jobs[name]
        labels = {"job": name, "app": name, f"{Q}name": job.team}
        labels |= WEB if "owner" in job.traits else {}
        fields = {"cpu": 1, "priority": job.priority, "labels": labels}
        if job.size > 1:
            labels[LABELS[PLUGINS]] = name
        elif "holds room" in job.traits:
            fields["annotations"] = {"scheduler.berth/hold-room": "true"}
        if "short" in job.traits:
            fields["activeDeadlineSeconds"] = 20 if job.size == 1 else 5000
        made = []
        for _ in range(job.size - len(self.pods(name))):
            own = f"{name}-{next(self.serials)}"
            if "claims" in job.traits:
                claim, member = devices.with_claim(own, devices.wanted(job.gpus), **fields)
                made.append(claim)
            else:
                member = pod(own, resources={GPU: job.gpus}, **fields)
            made += owned([member], name, "ReplicaSet")
        self.cluster.add(*made)

    def reserve(self, team, gpus):
        template = pod("", cpu=1, resources={GPU: gpus})["spec"]
        made = reservation(
            f"r{next(self.serials)}", template=template, allocateOnce=False, ttl="0s"
        )
        made["spec"]["template"]["metadata"] = {"labels": {f"{Q}name": team}}
        made["spec"]["owners"][0]["labelSelector"] = {"matchLabels": WEB | {f"{Q}name": team}}
        self.cluster.add(made)

    def end(self, index):
        for name in list(self.jobs)[index : index + 1]:
            del self.jobs[name]
            self.cluster.delete(*self.pods(name), group(name, 0))
            devices.run_claim_controller(self.cluster)

    def fail(self, index):
        for each in self.running()[index : index + 1]:
            self.may_be_partial.add(job_of(each))
            self.cluster.delete(each)
            if self.devices_of(each):  # as a claim from a template would, it goes with its pod
                self.cluster.delete(devices.claim(name_of(each)))

    def cordon(self, index):
        """It opens every other node. Reservations move, and holds are planned anew."""
        for number, each in enumerate(NODES):
            self.cluster.patch(each, {"spec": {"unschedulable": number == index}})

    def crash(self):
        """The victims go, and Berth restarts before their claims are freed."""
        self.wait(2)
        before = self.preemptors()
        waiting = [
            name for name, job in self.jobs.items() if job.size > 1 and self.is_pending(name)
        ]
        self.cluster.delete(*filter(is_leaving, self.pods()))
        self.restart()
        self.wait(2)
        after, alive = self.preemptors(), {f"default/{name_of(each)}" for each in self.pods()}
        for name in before if len(waiting) == 1 else ():  # of several, the first gets the room
            assert not self.is_pending(name) or alive.isdisjoint(after[name]["waitsFor"])

    def run_controllers(self):
        """Returns how many victims have left."""
        self.cluster.delete(*(victims := [each for each in self.pods() if is_leaving(each)]))
        devices.run_claim_controller(self.cluster)
        for name in self.jobs:
            self.create_pods(name)
        return len(victims)

    def settle(self, quiet):
        """Runs until nothing has been evicted for so many seconds."""
        left, evictions = quiet, 0
        while left > 0:
            evictions += (victims := self.run_controllers())
            assert evictions < 60, "the evictions do not end"
            left = quiet if victims else left
            self.wait(seconds := min(2 + quiet - left, 60))
            left -= seconds * (not any(map(is_leaving, self.pods())))
            self.check()

    # Looking

    def all(self, kind):
        return [each for key, each in self.cluster._run.store.objects.items() if key.kind == kind]

    def pods(self, job=None):
        return [each for each in self.all("Pod") if job in (None, job_of(each))]

    def running(self, job=None):
        return [each for each in self.pods(job) if each["spec"].get("nodeName")]

    def is_pending(self, job):
        return len(self.running(job)) < len(self.pods(job))

    def preemptors(self):
        """By gang, the holds on the room of its victims."""
        found = holds(self.cluster).items()
        return {name: hold for name, hold in found if hold["purpose"] == "preemption"}

    def devices_of(self, member):
        claim = self.cluster.get(devices.claim(name_of(member)))
        return devices_in(claim) if claim else []

    def used(self):
        used, pods = Counter(), self.running()
        for each in pods:
            held = {GPU: amounts.requests(each)[GPU], CLASS: len(self.devices_of(each))}
            used.update({(q, name): n for q in path_of(each) for name, n in held.items()})
        for each in filter(holds_room, self.all("Reservation")):
            left = max(unused(each, pods)[GPU], 0)
            used.update({(q, GPU): left for q in path_of(each["spec"]["template"])})
        return used

    def free(self):
        free = free_room(NODES, self.pods(), self.all("Reservation"))
        for name, left in free.items():
            left[CLASS] = 2 - sum(each.startswith(name) for each in self.allocated())
        return free

    def allocated(self):
        return [each for claim in self.all("ResourceClaim") for each in devices_in(claim)]

    # The promises

    def check(self):
        assert all(min(left.values()) >= 0 for left in self.free().values())
        assert len(set(self.allocated())) == len(self.allocated())
        assert all(amount <= MAX[name] for (name, _), amount in self.used().items())
        for name, job in self.jobs.items():
            hosts = [each["spec"]["nodeName"] for each in self.running(name)]
            assert "one rack" not in job.traits or len({int(h[1]) // 2 for h in hosts}) <= 1
            for each, host in zip(self.running(name), hosts, strict=True):
                homes = [device.partition("/")[0] for device in self.devices_of(each)]
                assert homes == [host] * job.gpus * ("claims" in job.traits)

    def check_at_rest(self):
        free, used = self.free(), self.used()
        for name, job in self.jobs.items():
            running = len(self.running(name))
            assert running in (0, job.size) or name in self.may_be_partial, name
            if running < job.size and not holds(self.cluster):
                resource, missing = CLASS if "claims" in job.traits else GPU, job.size - running
                places = sum(left[resource] // job.gpus for left in free.values())
                allowed = min(MAX[q] - used[q, resource] for q in PATHS[job.team]) // job.gpus
                assert min(places, allowed) < missing or "one rack" in job.traits, name
            if not running and job.size == job.gpus == 1:
                self.check_guarantee(job, used)

    def check_guarantee(self, job, used):
        """A job that waits for one GPU within its guarantee has nobody to reclaim from."""
        resource = CLASS if "claims" in job.traits else GPU
        is_due = all(used[each, resource] < MIN[each] for each in PATHS[job.team])
        rival = "ab" if job.team == "c" else "c"
        assert not (is_due and used[rival, resource] > MIN[rival]) or self.all("Reservation")

    def drain(self):
        """Each job that runs ends, until only those are left that never can."""
        self.cluster.delete(*self.all("Reservation"))
        while waiting := [name for name, job in self.jobs.items() if job.can_ever_run]:
            self.settle(20)
            if not self.running():
                self.settle(400)
            assert self.running(), f"{waiting} never run"
            for name in dict.fromkeys(map(job_of, self.running())):
                self.end(list(self.jobs).index(name))
        while self.jobs:
            self.end(0)


def job_of(member):
    return member["metadata"]["labels"]["job"]


def path_of(member):
    return PATHS[member["metadata"]["labels"][f"{Q}name"]]


def is_leaving(member):
    return "deletionTimestamp" in member["metadata"]


@pytest.mark.parametrize(
    ("steps", "seed"), [*product([anything], range(7, 15)), *product([a_takeover], range(4))]
)
def test_limits_hold_evictions_end_and_what_fits_runs(caplog, steps, seed):
    plugins = ["ElasticQuota", "GpuPacking", *[Licences] * (seed % 2)]
    with Cluster(
        *scene(), plugins=plugins, args={"ElasticQuota": {"minRuntime": "20s"}}
    ) as cluster:
        history = History(cluster)
        for action, *arguments in steps(random.Random(seed)):
            print(action, *arguments)
            getattr(history, action)(*arguments)
            history.check()
        history.cordon(None)
        history.settle(200)
        history.check_at_rest()
        history.drain()
        cluster.advance(1)
        assert not history.allocated()
        assert not any(cluster.view.holds_on(name_of(each)) for each in NODES)
    assert [each.message for each in caplog.records if each.levelno >= logging.ERROR] == []
