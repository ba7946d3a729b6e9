"""Random histories of gangs, lone pods, deletions, failed binds and restarts."""

from collections import Counter
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.plugins.default_binder import DefaultBinder
from scheduler.sdk import ApiError
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.gangs import (
    KOORDINATOR,
    PLUGINS,
    bound,
    group,
    holds,
    members,
    nodes,
    reservation,
)

NODES, CPUS, TIMEOUT = 3, 4, 20

GANGS = st.tuples(
    st.just("gang"),
    st.integers(2, 5),
    st.integers(1, 4),
    st.integers(0, 1),
    st.sampled_from([PLUGINS, KOORDINATOR]),
    st.sampled_from(["whole", "in halves", "with a failed bind", "with a crash"]),
)
STEPS = st.one_of(
    GANGS,
    st.tuples(st.just("lone"), st.integers(1, 4), st.integers(0, 1)),
    st.tuples(st.sampled_from(["end", "lose_a_member"]), st.integers(0, 9)),
    st.tuples(st.just("wait"), st.sampled_from([1, 5, 30])),
    st.tuples(st.just("restart")),
)


class History:
    def __init__(self, cluster, refused):
        self.cluster, self.refused = cluster, refused
        self.jobs, self.late = {}, []
        self.interrupted = set()
        """The gangs that have an excuse for being bound in part."""

    def gang(self, size, cpu, priority, dialect, arrival):
        name = f"g{len(self.jobs)}"
        fields = {"cpu": cpu, "priority": priority, "preemptionPolicy": "Never"}
        pods = self.jobs[name] = members(name, size, dialect, **fields)
        self.cluster.add(group(name, size, dialect, scheduleTimeoutSeconds=TIMEOUT))
        if arrival == "in halves":
            pods, self.late = pods[:1], self.late + pods[1:]
        elif arrival != "whole":
            self.refused.add(f"{name}-1")
            self.interrupted.add(name)
        self.cluster.add(*pods)
        self.refused.clear()
        if arrival == "with a crash":
            self.restart()

    def lone(self, cpu, priority):
        name = f"p{len(self.jobs)}"
        self.jobs[name] = [pod(name, cpu=cpu, priority=priority, preemptionPolicy="Never")]
        self.cluster.add(*self.jobs[name])

    def end(self, index):
        for name in list(self.jobs)[index : index + 1]:
            self.late = [each for each in self.late if each not in self.jobs[name]]
            self.cluster.delete(*self.existing(name))

    def lose_a_member(self, index):
        for name in list(self.jobs)[index : index + 1]:
            self.cluster.delete(*self.existing(name)[:1])
            self.interrupted.add(name)

    def wait(self, seconds):
        self.cluster.add(*self.late)
        self.late = []
        self.cluster.advance(seconds)

    def restart(self):
        self.cluster.restart()

    def existing(self, name):
        return [each for each in self.jobs[name] if self.cluster.get(each)]

    def half_bound(self):
        counts = {name: bound(self.cluster, self.existing(name)) for name in self.jobs}
        return {name for name, count in counts.items() if 0 < count < len(self.jobs[name])}

    def pending(self):
        """Of each job that lacks no pod, those without a node."""
        whole = (pods for name, pods in self.jobs.items() if self.existing(name) == pods)
        return filter(None, ([p for p in pods if not bound(self.cluster, [p])] for pods in whole))

    def check_holds(self):
        held = holds(self.cluster)
        assert sum(each["purpose"] == "head of the queue" for each in held.values()) <= 1
        for name, hold in held.items():
            pods = self.jobs[name]
            assert fit(pods, [CPUS] * NODES)
            assert self.existing(name) == pods or hold["purpose"] in ("failed bind", "repair")


def fit(pods, free):
    cpu = int(pods[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"])
    return sum(each // cpu for each in free) >= len(pods)


@settings(max_examples=40)
@given(st.lists(STEPS, min_size=6, max_size=14))
def test_gangs_run_whole_and_in_the_end_all_that_can_run_do(steps):
    refused, bind = set(), DefaultBinder.bind

    def refusing(self, cycle, node):
        if cycle.pod.name in refused:
            raise ApiError("refused", 403)
        return bind(self, cycle, node)

    with patch.object(DefaultBinder, "bind", refusing), Cluster(*nodes(NODES, cpu=CPUS)) as cluster:
        history = History(cluster, refused)
        for action, *arguments in steps:
            getattr(history, action)(*arguments)
            history.check_holds()
            assert history.half_bound() <= history.interrupted
        history.wait(TIMEOUT - 5)
        unheld = cluster.view.overlay()
        free = [unheld.free(f"n{index}", "cpu") // 1000 for index in range(NODES)]
        assert min(free) >= 0
        for pods in history.pending():
            name = pods[0]["metadata"]["name"].partition("-")[0]
            assert name not in history.half_bound() or not fit(pods, free)
            assert holds(cluster) or not fit(pods, free)

        # No deadlock: as the jobs that run end, every one that an empty cluster could take runs.
        while running := [name for name in history.jobs if bound(cluster, history.existing(name))]:
            for name in running:
                cluster.delete(*history.existing(name))
            cluster.advance(TIMEOUT - 5)
        assert not [pods for pods in history.pending() if fit(pods, [CPUS] * NODES)]
        assert holds(cluster) == {}
        assert not any(cluster.view.pods_on(f"n{index}") for index in range(NODES))


def volume(index):
    spec = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": f"v{index}"},
        "spec": {**spec, "capacity": {"storage": "1Gi"}},
        "status": {"phase": "Available"},
    }


def claim(name):
    spec = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {**spec, "resources": {"requests": {"storage": "1Gi"}}},
        "status": {"phase": "Pending"},
    }


LOCAL = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "local"},
    "provisioner": "kubernetes.io/no-provisioner",
    "volumeBindingMode": "WaitForFirstConsumer",
}
SIZES = st.lists(st.integers(2, 4), min_size=1, max_size=3)


def whole_gangs(sizes, supply):
    """Which gangs get theirs, if each member needs one of a kind."""
    for size in sizes:
        yield size <= supply
        supply -= size * (size <= supply)


@settings(max_examples=15)
@given(SIZES, st.integers(1, 7))
def test_no_two_members_are_planned_on_one_volume(sizes, supply):
    volumes = [volume(index) for index in range(supply)]
    with Cluster(*nodes(2), LOCAL, *volumes) as cluster:
        expected = set()
        for number, (size, fits) in enumerate(zip(sizes, whole_gangs(sizes, supply), strict=True)):
            names = [f"g{number}-{index}" for index in range(size)]
            cluster.add(group(f"g{number}", size), *map(claim, names))
            for index, name in enumerate(names):
                disk = {"name": "disk", "persistentVolumeClaim": {"claimName": name}}
                cluster.add(*members(f"g{number}", [index], volumes=[disk]))
            expected.update(names if fits else ())
        taken = [cluster.get(each)["spec"].get("claimRef") for each in volumes]
        assert Counter(each["name"] for each in taken if each) == Counter(expected)


@settings(max_examples=15)
@given(SIZES, st.integers(1, 7), st.booleans())
def test_no_two_members_are_planned_on_one_allocate_once_reservation(sizes, supply, restart):
    """Each Reservation has room for two members, and they may run nowhere else."""
    inside = {"scheduling.koordinator.sh/reservation-affinity": '{"reservationSelector": {}}'}
    with Cluster(node("a", cpu=16), *map(reservation, range(supply))) as cluster:
        used = Counter()
        for number, (size, fits) in enumerate(zip(sizes, whole_gangs(sizes, supply), strict=True)):
            pods = members(f"g{number}", size, cpu=1, labels={"team": "ml"}, annotations=inside)
            cluster.add(group(f"g{number}", size), *pods)
            cluster.advance(3)
            assert bound(cluster, pods) == size * fits
            for each in pods if fits else ():
                marks = cluster.get(each)["metadata"]["annotations"]
                used[marks["scheduling.koordinator.sh/reservation-allocated"]] += 1
            if restart:
                cluster.restart()
        assert set(used.values()) <= {1}
