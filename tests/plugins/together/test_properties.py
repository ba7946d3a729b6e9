"""Random histories in which every feature takes part, on the same four nodes."""

import logging
import random
from collections import defaultdict

import pytest

from scheduler.sdk.testing import node
from tests.plugins.load_aware.loads import node_metric
from tests.plugins.reservation.bookings import AFFINITY, WEB, reservation
from tests.plugins.volumes import storage
from tests.support.everything import FPGA, PROFILES, Everything
from tests.support.gangs import LABELS, PLUGINS, REQUIRED, bound, group, holds, places
from tests.support.history import name_of, uid_of
from tests.support.room import free_room, is_available, owners_in, unused
from tests.support.specs import HOST, apart, term

MARGINS = {"n0": 0, "n1": 0, "n2": 1000, "n3": 0}
NODES = [
    node(name, resources={FPGA: 2}, labels={"margin": str(margin), "rack": str(number // 2)})
    for number, (name, margin) in enumerate(MARGINS.items())
]
DISKS = [storage.volume(f"{name}-{number}", name) for name in MARGINS for number in range(2)]
POLICIES = ["Aligned", "Restricted"]
TRAITS = ["owner", "only inside", "volume", "fpga", "apart", "one rack", "crash"]
EXPECTED_WARNINGS = (
    *("refused", "is being deleted", "the scheduler stopped", "load metrics are stale"),
    "has gone",  # a deleted member ends the others' wait for volumes
)


def step(chance):
    """The name of a method of `History`, and its arguments."""
    cpu, profile = chance.randint(1, 3), chance.choice(PROFILES)
    traits = frozenset(chance.sample(TRAITS, chance.randint(0, 3)))
    weights = {
        ("job", chance.randint(1, 3), cpu, chance.randint(0, 2), profile, traits): 8,
        ("reserve", cpu, chance.random() < 0.4, chance.choice(POLICIES), profile): 3,
        ("end", chance.randrange(6)): 3,
        ("report", chance.choice([0, 1500, 3000])): 1,
        ("let_victims_go",): 2,
        ("rest",): 2,
        ("restart",): 1,
    }
    return chance.choices([*weights], [*weights.values()])[0]


class History:
    def __init__(self, cluster):
        self.cluster = cluster
        self.let_victims_go, self.restart = cluster.let_victims_go, cluster.restart
        self.jobs, self.traits = {}, {}
        self.owners_ever = defaultdict(set)

    def job(self, size, cpu, priority, profile, traits):
        """One of a single pod is no gang."""
        name, cluster = f"j{len(self.jobs)}", self.cluster
        labels = {"job": name} | ({LABELS[PLUGINS]: name} if size > 1 else {})
        fields = {"cpu": cpu, "priority": priority, "scheduler_name": profile}
        fields["labels"] = labels | (WEB if traits & {"owner", "only inside"} else {"app": name})
        fields["annotations"] = {AFFINITY: "{}"} if "only inside" in traits else {}
        fields["resources"] = {FPGA: 1} if "fpga" in traits else {}
        if "apart" in traits:
            fields |= apart(term(HOST, "", labelSelector={"matchLabels": {"job": name}}))
        claims = {f"{name}-{n}": [f"{name}-{n}"] * ("volume" in traits) for n in range(size)}
        pods = [storage.pod(each, *claims[each], **fields) for each in claims]
        self.jobs[name], self.traits[name] = pods, traits
        terms = group(name, size, annotations={REQUIRED: "rack"} if "one rack" in traits else {})
        if "crash" in traits:
            cluster.refused.add(f"{name}-0")
        cluster.add(terms, *(storage.claim(c) for each in claims.values() for c in each), *pods)
        cluster.refused.clear()
        if "crash" in traits:
            cluster.restart()

    def reserve(self, cpu, once, policy, profile):
        name = f"r{len(self.cluster.all('Reservation'))}"
        spec = {"allocateOnce": once, "allocatePolicy": policy, "ttl": "0s"}
        self.cluster.add(reservation(name, cpu=cpu, template={"schedulerName": profile}, **spec))

    def end(self, index):
        for name in list(self.jobs)[index : index + 1]:
            self.cluster.delete(*self.existing(name))

    def report(self, millicores):
        self.cluster.add(node_metric("n3", millicores, at=self.cluster.now))

    def rest(self):
        for seconds in (1, 2, 10, 20):
            self.cluster.bind_claims()
            self.cluster.advance(seconds)

    def existing(self, name):
        return [each for each in self.jobs[name] if self.cluster.get(each)]

    def settle(self):
        self.rest()
        while self.cluster.victims():
            self.let_victims_go()
            self.rest()
        self.check()
        return {name: bound(self.cluster, self.existing(name)) for name in self.jobs}

    def check(self):
        pods, booked = self.cluster.all("Pod"), self.cluster.all("Reservation")
        for name, left in free_room(NODES, pods, booked).items():
            assert min(left.values()) >= 0
            assert left["cpu"] >= MARGINS[name]
        for each in booked:
            self.owners_ever[name_of(each)].update(map(uid_of, owners_in(each, pods)))
            assert not each["spec"]["allocateOnce"] or len(self.owners_ever[name_of(each)]) <= 1
            if is_available(each) and each["spec"]["allocatePolicy"] == "Restricted":
                assert unused(each, pods)["cpu"] >= 0
        for name in self.jobs:
            self.check_job(name, list(filter(None, places(self.cluster, self.existing(name)))))

    def check_job(self, name, hosts):
        traits = self.traits[name]
        left = set(map(name_of, self.existing(name))) - set(self.cluster.victims())
        has_lost_a_member = len(left) < len(self.jobs[name])
        assert len(hosts) in (0, len(self.jobs[name])) or has_lost_a_member
        assert "fpga" not in traits or "n0" not in hosts
        assert "apart" not in traits or len(set(hosts)) == len(hosts)
        assert "one rack" not in traits or len({int(host[1]) // 2 for host in hosts}) <= 1
        for each in self.existing(name) if "volume" in traits else ():
            if host := self.cluster.node_of(name_of(each)):
                claim = self.cluster.get(storage.claim(name_of(each)))
                assert claim["spec"]["volumeName"].startswith(host)


@pytest.mark.parametrize("seed", range(12))
def test_every_promise_is_kept_and_a_fresh_start_would_do_no_better(caplog, seed):
    chance = random.Random(seed)
    with Everything(*NODES, storage.storage_class(), *DISKS) as cluster:
        history = History(cluster)
        for action, *arguments in (step(chance) for _ in range(20)):
            print(action, *arguments)
            getattr(history, action)(*arguments)
            history.check()
        before = history.settle()
        for name, left in free_room(NODES, cluster.all("Pod"), cluster.all("Reservation")).items():
            assert cluster.view.overlay().free(name, "cpu") == left["cpu"]
        if not holds(cluster):  # which a restart would hand out anew
            cluster.restart()
            assert history.settle() == before
    complaints = [each.message for each in caplog.records if each.levelno >= logging.WARNING]
    assert [
        each for each in complaints if not any(words in each for words in EXPECTED_WARNINGS)
    ] == []
