"""On small random clusters, a gang starts exactly if trying every layout finds one."""

import json
from collections import Counter
from dataclasses import dataclass, field, replace
from random import Random

import pytest

from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.volumes.storage import claim, storage_class, volume
from tests.support.dialects import VOLCANO, resource
from tests.support.gangs import GANG, PREFERRED, REQUIRED

HOST = "kubernetes.io/hostname"
TAINT = {"key": "special", "effect": "NoSchedule"}


@dataclass(frozen=True)
class Host:
    name: str
    cpu: int
    labels: dict = field(compare=False)
    is_tainted: bool
    volumes: int

    def manifests(self):
        taints = [TAINT] * self.is_tainted
        yield node(self.name, cpu=self.cpu, labels=self.labels, taints=taints)
        yield from (volume(f"{self.name}-{each}", self.name) for each in range(self.volumes))


@dataclass(frozen=True)
class Member:
    gang: str
    app: str
    """Its kind, and the label by which rules select it."""
    cpu: int
    pool: str | None
    tolerates: bool
    has_port: bool
    has_volume: bool
    near: tuple[str, str] | None
    apart: tuple[str, str] | None
    spread: tuple[str, str] | None
    """Each of the three rules is an app and a topology key."""
    index: int = 0

    def manifests(self, annotations):
        name = f"{self.app}{self.index}"
        spec = {"affinity": {}, "cpu": self.cpu, "image": self.app, "priority": 5}
        for rules, rule in ("podAffinity", self.near), ("podAntiAffinity", self.apart):
            terms = [term(*rule)] if rule else []
            spec["affinity"][rules] = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        if self.spread:
            hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [term(*self.spread) | hard]
        if self.pool:
            spec["nodeSelector"] = {"pool": self.pool}
        if self.tolerates:
            spec["tolerations"] = [{"operator": "Exists"}]
        if self.has_volume:
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
            yield claim(name)
        labels = {"app": self.app, "index": str(self.index)}
        manifest = pod(name, labels=labels, annotations=annotations, **spec)
        if self.has_port:
            manifest["spec"]["containers"][0]["ports"] = [{"hostPort": 80, "containerPort": 80}]
        yield manifest


def term(app, key):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}


class Puzzle:
    """A cluster and a gang group, with Kubernetes' rules written out plainly."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.hosts = [self._host(f"n{index}") for index in range(random.randint(2, 4))]
        self.apps = "abc"[: random.choice([1, 2, 2, 3, 3])]
        gangs = random.choice(["ggg", "ggg", "ghh"])
        counts = Counter([*self.apps, *random.choices(self.apps, k=random.randint(1, 2))])
        kinds = map(self._kind, gangs, self.apps)
        self.members = [replace(k, index=index) for k in kinds for index in range(counts[k.app])]
        sizes = Counter(each.gang for each in self.members)
        self.minimum = {g: max(n - random.choice([0, 0, 1, 2]), 1) for g, n in sizes.items()}
        self.topology = {g: random.choice([REQUIRED, PREFERRED, None, None]) for g in sizes}
        self.roles = {}
        if len(sizes) == 1 and random.random() < 0.4:
            chosen = random.sample(self.members, random.randint(1, self.minimum["g"]))
            self.roles = Counter(each.app for each in chosen)

    def _host(self, name):
        choice = self.random.choice
        labels = {HOST: name, "zone": choice("xy"), "pool": choice("pq")}
        return Host(name, choice([2, 3, 4, 5, 6]), labels, self._rarely(), choice([0, 1, 1, 2]))

    def _kind(self, gang, app):
        choice, rarely = self.random.choice, self._rarely
        rules = [(choice(self.apps), choice([HOST, "zone"])) if rarely() else None for _ in "123"]
        pool = choice("pq") if rarely() else None
        return Member(gang, app, choice([1, 2, 3]), pool, not rarely(), rarely(), rarely(), *rules)

    def _rarely(self):
        return self.random.random() < 0.22

    def gang_manifests(self):
        group = {f"{GANG}/groups": json.dumps([f"default/{gang}" for gang in self.minimum])}
        if self.roles:
            terms = {"minMember": self.minimum["g"], "minTaskMember": self.roles}
            yield resource(VOLCANO, "PodGroup", "g", terms)
        for each in self.members:
            minimum = str(self.minimum[each.gang])
            by_kind = {f"{GANG}/name": each.gang, f"{GANG}/min-available": minimum, **group}
            by_role = {"scheduling.k8s.io/group-name": "g", "volcano.sh/task-spec": each.app}
            topology = {self.topology[each.gang]: "zone"} if self.topology[each.gang] else {}
            yield from each.manifests((by_role if self.roles else by_kind) | topology)

    def has_layout(self, hosts_for, placed=frozenset(), seen=None):
        """Whether members can be added, in any order, until each gang has its minimum."""
        seen = set() if seen is None else seen
        sizes = Counter(member.gang for member, _ in placed)
        if sizes == self.minimum:
            return all(self._has_its_kinds(gang, placed) for gang in sizes)
        for member in set(self.members) - {member for member, _ in placed}:
            for host in hosts_for(member) if sizes[member.gang] < self.minimum[member.gang] else ():
                after = placed | {(member, host)}
                if after not in seen and self._fits(member, host, placed):
                    seen.add(after)
                    if self.has_layout(hosts_for, after, seen):
                        return True
        return False

    def _has_its_kinds(self, gang, placed):
        if self.roles:
            return self.roles <= Counter(each.app for each, _ in placed)
        kinds = {each.app for each in self.members if each.gang == gang}
        present = {each.app for each, _ in placed if each.gang == gang}
        return len(present) == min(len(kinds), self.minimum[gang])

    def _fits(self, member, host, placed):
        here = [member, *(other for other, where in placed if where == host)]
        zones = {where.labels["zone"] for other, where in placed if other.gang == member.gang}
        return (
            sum(each.cpu for each in here) <= host.cpu
            and sum(each.has_port for each in here) <= 1
            and sum(each.has_volume for each in here) <= host.volumes
            and member.pool in (None, host.labels["pool"])
            and (member.tolerates or not host.is_tainted)
            and (self.topology[member.gang] != REQUIRED or zones <= {host.labels["zone"]})
            and self._keeps_affinity(member, host, placed)
            and self._keeps_spread(member, host, placed)
        )

    def _keeps_affinity(self, member, host, placed):
        def joins(rule, other, where):
            return rule and rule[0] == other.app and where.labels[rule[1]] == host.labels[rule[1]]

        if any(joins(member.apart, o, w) or joins(o.apart, member, w) for o, w in placed):
            return False
        if not member.near or any(joins(member.near, *each) for each in placed):
            return True
        return member.near[0] == member.app and all(o.app != member.app for o, _ in placed)

    def _keeps_spread(self, member, host, placed):
        if not member.spread:
            return True
        app, key = member.spread
        eligible = [each for each in self.hosts if member.pool in (None, each.labels["pool"])]
        counts = Counter(w.labels[key] for other, w in placed if other.app == app and w in eligible)
        fewest = min(counts[each.labels[key]] for each in eligible)
        return counts[host.labels[key]] + (member.app == app) - fewest <= 1


def disagrees(seed, *, is_full):
    puzzle = Puzzle(seed)
    objects = [each for host in puzzle.hosts for each in host.manifests()]
    if is_full:
        objects += (pod(f"low-{h.name}", cpu=h.cpu, nodeName=h.name) for h in puzzle.hosts)
    with Cluster(storage_class(), *objects, *puzzle.gang_manifests()) as cluster:
        cluster.advance(40 * is_full)
        taken = {p.name: [h] for h in puzzle.hosts for p in cluster.view.pods_on(h.name)}
    if puzzle.has_layout(lambda _: puzzle.hosts):
        return not puzzle.has_layout(lambda m: taken.get(f"{m.app}{m.index}", ()))
    return set(taken) != {f"low-{host.name}" for host in puzzle.hosts if is_full}


@pytest.mark.parametrize(
    ("seeds", "is_full"),
    [(range(150), False), (range(150, 190), True)],
    ids=["on empty nodes", "by preemption"],
)
def test_a_gang_starts_exactly_if_a_layout_exists(seeds, is_full):
    assert [seed for seed in seeds if disagrees(seed, is_full=is_full)] == []


def test_the_puzzles_need_the_search(monkeypatch):
    monkeypatch.setattr("scheduler.plugins.coscheduling.planning.placement._MOST_MEMBERS", 0)
    assert any(disagrees(seed, is_full=False) for seed in range(150))
