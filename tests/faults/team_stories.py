"""Stories of quotas, devices, repairs, the webhook and a Reservation that moves."""

from benchmarks.allocations import devices_in
from scheduler.model.errors import ApiError
from scheduler.sandbox.manifests import namespace, node
from scheduler.sdk import DEVICES_OF_CLASS
from tests.faults.story import FAILOVER, PATIENT, Story
from tests.plugins.reservation.bookings import link, reservation
from tests.support import devices
from tests.support.gangs import LABELS, PLUGINS, declared, group, members
from tests.support.history import name_of, uid_of
from tests.support.kubectl import events
from tests.support.quotas import Q, quota
from tests.support.scene import until

CLASS = devices.DRIVER + DEVICES_OF_CLASS


class DeviceStory(Story):
    """Each node has one device. The story is the claim controller, and chooses when that acts."""

    def add_nodes(self, count):
        self.scene.add_pool(self.pool, nodes=count)
        self.api.create_all(devices.resource_slice(f"{self.pool}-{n}", 1) for n in range(count))

    def add_quota(self, name, least, most):
        self.api.create(namespace(name))
        return self.api.create(quota(name, {CLASS: least}, {CLASS: most}))

    def user(self, role, profile, team, *, is_member=False, **fields):
        """A pod with a claim of its own name."""
        name = f"{self.pool}-{role}"
        labels = {f"{Q}name": team} | ({LABELS[PLUGINS]: self.pool} if is_member else {})
        for each in devices.with_claim(name, **self.fields(profile, labels=labels, **fields)):
            self.api.create(each)
        return name

    def free(self, name):
        self.api.patch(f"{self.api.path(devices.claim(name))}/status", {"status": None})

    def devices_of(self, name):
        return devices_in(self.get(devices.claim(name)))


class ReclaimingGang(DeviceStory):
    """The leader dies once the victims have gone, and before their claims are freed."""

    pool = "reclaim"

    def prepare(self):
        self.add_nodes(4)
        self.quotas = self.add_quota("owners", 2, 2), self.add_quota("borrowers", 0, 9)

    def borrower(self, role):
        return self.user(role, self.other, "borrowers", priorityClassName="high")

    def play(self):
        on = {name: self.bound(name) for name in [self.borrower(f"loan-{n}") for n in range(4)]}
        self.api.create(group(self.pool, 2, **PATIENT))
        gang = [self.user(f"member-{n}", self.ours, "owners", is_member=True) for n in range(2)]
        until(lambda: len(self.victims()) >= 2, "two victims")
        self.delete(*(victims := sorted(self.victims())))
        yield FAILOVER
        leader, route = self.scene.daemons[-1], f"gang/default/{self.pool}"
        until(lambda: leader.ask(route, "Coscheduling")["hold"], "the gang to hold room again")
        assert (len(victims), self.victims()) == (2, set())
        self.free(victims[0])
        self.is_told(rival := self.borrower("rival"), "cannot allocate all claims")
        yield
        self.free(victims[1])
        assert {self.bound(name) for name in gang} == {on[name] for name in victims}
        assert (self.victims(), self.node_of(rival)) == (set(), None)
        for each in self.quotas:
            self.uses(each, CLASS, "2")
        self.delete(rival)


class RepairedGang(DeviceStory):
    """The device of a lost member is kept from other teams, and its quota from its own team."""

    pool = "repair"

    def prepare(self):
        self.add_nodes(3)
        self.add_quota("trainers", 0, 2)
        self.add_quota("visitors", 0, 9)

    def member(self, number):
        return self.user(f"member-{number}", self.ours, "trainers", is_member=True)

    def all_replicas(self, predicate, what):
        """The watches of pods and of claims are not in step, and a real controller is slower."""
        until(lambda: all(predicate(each.ask("state")) for each in self.scene.daemons), what)

    def play(self):
        terms = self.api.create(group(self.pool, 2, **PATIENT))
        lost, _ = gang = [self.member(number) for number in range(2)]
        host, _ = map(self.bound, gang)
        claim, stored = self.get(devices.claim(lost)), self.api.get(f"{self.pods}/{lost}")
        pod_group = f"{self.pool} {uid_of(terms)}"
        known = f"{lost} {uid_of(claim)}", claim["metadata"]["resourceVersion"]
        self.all_replicas(
            lambda state: any(pod_group in store for store in state["stores"].values()),
            "the PodGroup to be seen",
        )
        self.all_replicas(
            lambda state: any(known in store.items() for store in state["stores"].values()),
            "the allocation to be seen",
        )
        placed = f"{lost} {uid_of(stored)}"
        self.all_replicas(lambda state: placed in state["placed"], "the bind to be seen")
        self.delete(lost)
        self.all_replicas(lambda state: placed not in state["placed"], "the loss to be seen")
        self.free(lost)
        yield FAILOVER
        there = {"nodeSelector": {"kubernetes.io/hostname": host}}
        visitor = self.user("visitor", self.other, "visitors", **there)
        self.is_told(visitor, f"had room held for gang default/{self.pool} (repair)")
        colleague = self.user("colleague", self.other, "trainers")
        self.is_told(colleague, "had room held for")
        yield
        assert self.bound(replacement := self.member(2)) == host
        assert self.devices_of(replacement) == devices_in(claim)
        assert not any(map(self.node_of, (visitor, colleague)))
        self.delete(visitor, colleague)


class MovingReservation(Story):
    """Its node is cordoned while the only free one is held for a gang that preempts."""

    pool = "moving"

    def prepare(self):
        self.not_spare = {"pool": self.pool, "spare": "no"}
        self.scene.add_pool(self.pool, nodes=3, cpu=2, labels=self.not_spare)
        self.spare = node(f"{self.pool}-spare", cpu=2, labels={"pool": self.pool})
        self.spare["spec"] = {"unschedulable": True}
        self.scene.add_nodes(self.spare)

    def cordon(self, name, is_cordoned):
        self.api.patch(f"/api/v1/nodes/{name}", {"spec": {"unschedulable": is_cordoned}})

    def play(self):
        booked = self.reserve(reservation("mover", cpu=2, template={"priority": 10}))
        first = self.get(booked)["status"]["nodeName"]
        self.bound(low := self.pod("low", self.other, cpu=2))
        fields = self.fields(self.ours, priorityClassName="high", nodeSelector=self.not_spare)
        gang = members(self.pool, 2, cpu=2, **fields)
        self.api.create_all([group(self.pool, 2, **PATIENT), *gang])
        self.evicts(low)
        self.cordon(first, True)
        held = f"had room held for gang default/{self.pool}"
        until(lambda: held in str(events(self.scene.cluster, "mover")), "a move to be refused")
        yield FAILOVER
        self.cordon(spare := name_of(self.spare), False)
        self.reaches(booked, phase="Available", nodeName=spare)
        yield
        self.delete(low)
        assert first not in [self.bound(name_of(each)) for each in gang]
        owner = self.pod("owner", self.other, cpu=2, labels={"story": self.pool})
        assert self.bound(owner) == spare
        assert link(self.api.get(f"{self.pods}/{owner}")) == "mover"


class OptedInGangs(Story):
    """Their pods name no scheduler. kube-scheduler would know neither gangs nor the quota."""

    pool = namespace = "shop"

    def prepare(self):
        self.scene.add_pool(self.pool, cpu=4)
        labels = {"scheduler-name": self.ours, "failure-policy": "Fail"}
        labels = {f"scheduler.berth/{key}": value for key, value in labels.items()}
        self.api.create(namespace(self.namespace, labels=labels))
        self.quota = self.api.create(quota(self.namespace, {"cpu": 0}, {"cpu": 3}))

    def submit(self, gang):
        pods = declared(f"{self.pool}-{gang}", 2, 2, **self.fields("", cpu=1))
        for each in pods:
            created = until(lambda each=each: self.try_to_create(each), "the webhook to answer")
            assert created["spec"]["schedulerName"] == self.ours
        return list(map(name_of, pods))

    def try_to_create(self, manifest):
        """As a controller would, since a busy machine may miss the webhook's timeout."""
        try:
            return self.api.create(manifest)
        except ApiError as error:
            if "failed calling webhook" not in str(error):
                raise
            return None

    def play(self):
        first = self.submit("first")
        for name in first:
            self.bound(name)
        yield
        second = self.submit("second")
        for name in second:
            self.is_told(name, "OverQuota")
        yield
        self.uses(self.quota, "cpu", "2")
        assert not any(map(self.node_of, second))
        self.delete(*first)
        for name in second:
            self.bound(name)
