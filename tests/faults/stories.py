"""Stories of gangs, Reservations, preemption, volumes, an extender and load."""

import math
import time

from scheduler.sandbox.manifests import pod
from tests.faults.story import FAILOVER, PATIENT, Story
from tests.plugins.load_aware.loads import CPU_EXCEEDED, node_metric
from tests.plugins.reservation.bookings import link, owner, reservation, reusable
from tests.plugins.volumes import storage
from tests.support.everything import FPGA, binding_of
from tests.support.gangs import KOORDINATOR, LABELS, PLUGINS, group, members
from tests.support.history import name_of
from tests.support.kubectl import PODS
from tests.support.proxy import Hold
from tests.support.scene import until


class ReservedGang(Story):
    """A gang that owns Reservations is half bound when the leader dies."""

    pool = "reserved"

    def prepare(self):
        self.size = self.chance.randint(3, 4)
        self.scene.add_pool(self.pool, nodes=self.size, cpu=2)

    def play(self):
        # One member has no Reservation, and only its gang's claim keeps the rival off its node.
        booked = [self.reserve(reservation(f"seat-{n}", cpu=2)) for n in range(self.size - 1)]
        rival = self.pod("rival", self.other, cpu=2, schedulingGates=[{"name": "later"}])
        fields = self.fields(self.ours, cpu=2, labels={"story": self.pool})
        gang = members(self.pool, self.size, **fields)
        names = list(map(name_of, gang))
        late = [*self.chance.sample(names[:-1], self.chance.randint(1, self.size - 2)), names[-1]]
        for name in late:
            self.scene.daemons[0].proxy.inject(Hold(), f"/{name}/binding", times=math.inf)
        terms = group(self.pool, self.size, minResources={"cpu": 2 * self.size}, **PATIENT)
        self.api.create_all([terms, *gang])
        until(lambda: all(self.node_of(n) for n in names if n not in late), "the first members")
        self.api.patch(f"{PODS}/{rival}", {"spec": {"schedulingGates": None}})
        self.is_told(rival, "Insufficient cpu")
        assert not any(map(self.node_of, late))
        yield FAILOVER
        for name in late:
            self.bound(name)
        homes = [link(self.get(each)) or "none" for each in gang]
        assert sorted(homes) == ["none", *map(name_of, booked)]
        for each in booked:
            self.reaches(each, phase="Succeeded")
        self.reaches(terms, phase="Scheduling")
        yield
        assert not self.node_of(rival)
        self.delete(*names)  # the room of a single lost member would be kept for its replacement
        self.bound(rival)


class PreemptorAndReservation(Story):
    """The cheapest victim is spared, as its room would only return to its Reservation."""

    pool = "spared"

    def prepare(self):
        self.scene.add_pool(self.pool, cpu=4)

    def play(self):
        booked = self.reserve(reusable("shared", cpu=2))
        yield
        fields = self.fields(self.ours, cpu=1, labels={"story": self.pool})
        inside = self.api.create(owner(f"{self.pool}-owner", affinity={}, **fields))
        stranger = self.pod("stranger", self.other, cpu=2, priorityClassName="middle")
        for name in (name_of(inside), stranger):
            self.bound(name)
        yield
        urgent = self.pod("urgent", self.other, cpu=1, priorityClassName="high")
        self.evicts(stranger)
        yield
        self.delete(stranger)
        self.bound(urgent)
        assert (self.victims(), link(self.get(inside))) == (set(), "shared")
        self.reaches(booked, phase="Available", allocated={"cpu": "1"})


class MarginAndNominee(Story):
    """A transformer makes a pod preempt that would fit, and its room is kept from a small one."""

    pool = "margin"

    def prepare(self):
        self.scene.add_pool(self.pool, cpu=5, labels={"pool": self.pool, "margin": "1000"})

    def play(self):
        low = self.pod("low", self.other, cpu=1)
        middle = self.pod("middle", self.ours, cpu=1, priorityClassName="middle")
        for name in (low, middle):
            self.bound(name)
        yield
        urgent = self.pod("urgent", self.ours, cpu=3, priorityClassName="high")
        self.evicts(low)
        self.reaches(pod(urgent), nominatedNodeName=f"{self.pool}-0")
        yield
        small = self.pod("small", self.other, cpu=1)
        self.is_told(small, "Insufficient cpu")
        yield
        self.delete(low)
        self.bound(urgent)
        yield
        assert (self.victims(), self.node_of(small)) == (set(), None)
        self.delete(middle)
        self.bound(small)


class PreemptingGang(Story):
    """It evicts kube-scheduler's pods where the extender lets it run, and waits for its volumes."""

    pool = "storage"

    def prepare(self):
        self.scene.add_pool(self.pool, nodes=3, cpu=2, resources={FPGA: 1})
        self.disks = [storage.volume(f"disk-{n}", f"{self.pool}-{n}") for n in range(3)]
        self.claims = [storage.claim(f"data-{n}") for n in range(2)]
        self.api.create_all([storage.storage_class(), *self.disks, *self.claims])
        for each in self.disks:
            self.api.patch(f"{self.api.path(each)}/status", {"status": {"phase": "Available"}})

    def play(self):
        theirs = [self.pod(f"theirs-{n}", "default-scheduler", cpu=2) for n in range(3)]
        on = {self.bound(name): name for name in theirs}
        hosts = [f"{self.pool}-1", f"{self.pool}-2"]
        first, second = self.chance.sample([on[host] for host in hosts], 2)
        yield
        fields = self.fields(self.ours, cpu=2, resources={FPGA: 1}, priorityClassName="high")
        fields["labels"] = {LABELS[PLUGINS]: self.pool}
        names = [f"{self.pool}-member-{n}" for n in range(2)]
        gang = [storage.pod(name, f"data-{n}", **fields) for n, name in enumerate(names)]
        self.api.create_all([group(self.pool, 2, **PATIENT), *gang])
        self.evicts(first, second)
        yield
        self.delete(first)
        rival = self.pod("rival", self.other, cpu=2)
        self.is_told(rival, f"had room held for gang default/{self.pool}")
        yield
        self.delete(second)
        for disk in self.disks[1:]:
            until(lambda disk=disk: "claimRef" in self.get(disk)["spec"], "a volume to be chosen")
        for disk in self.chance.sample(self.disks[1:], 2):
            yield
            assert not any(map(self.node_of, names))
            claim, patch = binding_of(self.get(disk))
            self.api.patch(self.api.path(claim), patch)
        for name, claim in zip(names, self.claims, strict=True):
            assert self.get(claim)["spec"]["volumeName"][-1] == self.bound(name)[-1]
        assert sorted(map(self.node_of, names)) == hosts
        assert (self.victims(), self.node_of(rival)) == (set(), None)
        self.delete(rival)


class GangUnderLoad(Story):
    """Its requests would fit either node, but the members' estimates add up past the threshold."""

    pool = "load"

    def prepare(self):
        self.scene.add_pool(self.pool, nodes=2, cpu=4)
        self.busy, self.busier = self.chance.sample([f"{self.pool}-0", f"{self.pool}-1"], 2)
        self.api.create_all([self.report(self.busy, 1000), self.report(self.busier, 3500)])

    def report(self, name, millicores):
        return node_metric(name, millicores, at=time.time())

    def play(self):
        terms = group(self.pool, 4, KOORDINATOR, **PATIENT)
        gang = members(self.pool, 4, KOORDINATOR, **self.fields(self.ours, cpu=1))
        self.api.create_all([terms, *gang])
        for words in ("room for 1 of 4", CPU_EXCEEDED):
            self.is_told(name_of(gang[0]), words)
        yield
        idle = self.report(self.busier, 0)
        self.api.patch(self.api.path(idle), idle)
        yield
        hosts = [self.bound(name_of(each)) for each in gang]
        assert (hosts.count(self.busy), hosts.count(self.busier)) == (1, 3)
        self.reaches(terms, phase="Scheduled")
