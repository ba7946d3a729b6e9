"""The course of a simulation, and its figures."""

import asyncio
import json

import pytest

from scheduler import config
from scheduler.model.errors import BerthError
from scheduler.offline.simulation import changes
from scheduler.offline.simulation.report import Fit, Preempted, Stranded, Use
from scheduler.offline.simulation.simulation import simulate
from scheduler.plugins.load_aware import LoadAwareScheduling
from scheduler.sandbox.manifests import node, pod, priority_class
from scheduler.sdk import Plugin, Rejected, Wait, hook
from tests.support import gangs
from tests.support.harness import configuration, merged
from tests.support.simulating import inventory_of, manifest, simulated, workload
from tests.support.specs import HOST, ZONE, apart, near, term

HIGH = priority_class("high", 10)


def nodes_of(report):
    return {each.name: each.node for each in report.placed}


def test_pods_of_any_scheduler_are_placed_and_the_rest_say_why():
    report = simulated(
        node("a"),
        pod("running", cpu=1, nodeName="a"),
        merged(pod("done", cpu=4, nodeName="a"), status={"phase": "Succeeded"}),
        pod("other", cpu=2, scheduler_name="volcano"),
        pod("large", cpu=2),
        pod("gated", schedulingGates=[{"name": "quota"}]),
    )
    assert nodes_of(report) == {"other": "a"}
    large, gated = report.pending
    assert large.reason.startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert gated.reason == "waiting for scheduling gates: quota"
    assert report.resources["cpu"] == Use(allocatable=4000, before=1000, after=3000)


def test_a_pod_is_tried_again_when_a_later_one_helps_it():
    leader = pod("leader", labels={"app": "leader"})
    report = simulated(node("a"), pod("follower", **near(term(HOST, "leader"))), leader)
    assert nodes_of(report) == {"follower": "a", "leader": "a"}


def test_preemption():
    urgent = pod("urgent", cpu=4, priorityClassName="high")
    report = simulated(node("a"), HIGH, pod("victim", cpu=1, nodeName="a"), urgent)
    assert nodes_of(report) == {"urgent": "a"}
    assert report.preempted == [Preempted("default", "victim", "a", by="default/urgent")]


@pytest.mark.parametrize(("finalizers", "placed"), [([], 1), (["example.com/hold"], 0)])
def test_a_terminating_pod_goes_unless_a_finalizer_holds_it(finalizers, placed):
    metadata = {"deletionTimestamp": "2000-01-01T00:00:00Z", "finalizers": finalizers}
    leaving = merged(pod("leaving", cpu=4, nodeName="a"), metadata=metadata)
    assert len(simulated(node("a"), leaving, pod("p", cpu=4)).placed) == placed


def test_a_deployment_gets_the_default_spreading():
    small = workload("Deployment", "w", pod("w", cpu="100m"), replicas=6)
    zones = [node("a", cpu=64, labels={ZONE: "a"}), node("b", labels={ZONE: "b"})]
    assert set(nodes_of(simulated(*zones, small)).values()) == {"a", "b"}


def storage_class(mode, provisioner="disk.example.com"):
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    fields = {"provisioner": provisioner, "volumeBindingMode": mode}
    return manifest("storage.k8s.io/v1", "StorageClass", "disks", default, **fields)


CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
DATABASE = workload(
    "StatefulSet",
    "db",
    pod("db", volumes=[{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}]),
    replicas=2,
    volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": CLAIM}],
)


@pytest.mark.parametrize("mode", ["Immediate", "WaitForFirstConsumer"])
def test_claims_are_provisioned(mode):
    assert len(simulated(node("a"), storage_class(mode), DATABASE).placed) == 2


@pytest.mark.parametrize("mode", ["Immediate", "WaitForFirstConsumer"])
def test_without_a_provisioner_the_volumes_run_out(mode):
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}}
    spec["storageClassName"] = "disks"
    volumes = [manifest("v1", "PersistentVolume", name, spec=spec) for name in "xyz"]
    by_hand = storage_class(mode, "kubernetes.io/no-provisioner")
    assert list(nodes_of(simulated(node("a"), by_hand, *volumes, DATABASE))) == ["db-0"]


@pytest.mark.parametrize(("tier", "placed"), [("fast", 1), ("slow", 0)])
def test_a_claim_binds_only_a_volume_that_its_selector_matches(tier, placed):
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}}
    volume = manifest("v1", "PersistentVolume", "v", {"labels": {"tier": tier}}, spec=spec)
    selector = {"matchExpressions": [{"key": "tier", "operator": "In", "values": ["fast"]}]}
    claim = manifest("v1", "PersistentVolumeClaim", "c", spec={**CLAIM, "selector": selector})
    user = pod("p", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "c"}}])
    assert len(simulated(node("a"), volume, claim, user).placed) == placed


def test_of_default_storage_classes_of_one_age_the_first_by_name_applies():
    classes = (merged(storage_class("Immediate"), metadata={"name": name}) for name in "bac")
    assert inventory_of(*classes).policies.default_storage_class == "a"


@pytest.mark.parametrize("gpu", ["nvidia.com/gpu", "corporation.example/gpu"])
def test_gpus_are_stranded_where_no_gpu_pod_fits(gpu):
    machines = [node(name, resources={gpu: 4, f"{gpu}-memory": 80}) for name in "ab"]
    report = simulated(
        *machines,
        pod("hog", cpu=3, nodeName="a"),
        pod("trainer", cpu=2, resources={gpu: 1}),
    )
    assert report.stranded_gpus == [Stranded("a", gpu, 4)]


def test_while_a_pod_waits_for_gpus_those_that_it_cannot_use_are_stranded():
    gpu = "nvidia.com/gpu"
    cluster = node("a", resources={gpu: 8}), pod("small", resources={gpu: 1}, nodeName="a")
    assert simulated(*cluster).stranded_gpus == []
    assert simulated(*cluster, pod("p", resources={gpu: 8})).stranded_gpus == [
        Stranded("a", gpu, 7)
    ]


@pytest.mark.parametrize("sample", [pod("w", cpu="50m"), workload("Job", "w", pod("w", cpu="50m"))])
def test_counting_what_fits_preempts_nothing_and_leaves_the_figures_alone(sample):
    usual = priority_class("usual", 5, globalDefault=True)
    low = pod("low", cpu=3, nodeName="a", priority=0)
    report = simulated(node("a"), node("b"), usual, low, pod("w-0", cpu=1), fit=[sample])
    assert report.fit == Fit("w", 80, "0/2 nodes are available: 2 Insufficient cpu.")
    assert report.resources["cpu"].after == 4000


PINNED = pod("w", cpu=1, nodeName="a")


@pytest.mark.parametrize("sample", [PINNED, workload("Deployment", "w", PINNED)])
def test_counting_what_fits_ignores_a_node_name(sample):
    assert simulated(node("a"), node("b"), fit=[sample]).fit.count == 8


DAEMON = merged(
    pod("agent", cpu=1, nodeName="a"),
    metadata={"ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": True}]},
)


def test_copies_of_a_node_are_uncordoned_hosts_of_their_own_with_its_daemons():
    lone = workload("Deployment", "w", pod("w", cpu=1, **apart(term(HOST, "w"))), replicas=3)
    inventory = inventory_of(node("a", unschedulable=True), DAEMON, lone)
    changes.add_nodes(inventory.objects, "a", 2)
    report = simulate(inventory, configuration().settings)
    assert sorted(nodes_of(report).values()) == ["a-copy-1", "a-copy-2"]
    assert report.resources["cpu"] == Use(allocatable=8000, before=2000, after=4000)


def test_draining_moves_all_but_daemons():
    inventory = inventory_of(
        node("a"), node("b"), node("c", cpu=0), DAEMON, pod("p", cpu=1, nodeName="a")
    )
    changes.drain(inventory.objects, ["a"])
    report = simulate(inventory, configuration().settings)
    assert (nodes_of(report), report.pending) == ({"p": "b"}, [])
    assert (report.nodes, report.empty_nodes) == (2, 1)


def reservation(name, cpu):
    template = {"spec": pod(name, cpu=cpu, scheduler_name="koord-scheduler")["spec"]}
    owners = [{"labelSelector": {"matchLabels": {"app": name}}}]
    spec = {"ttl": "1h", "owners": owners, "template": template}
    return manifest("scheduling.koordinator.sh/v1alpha1", "Reservation", name, spec=spec)


def test_a_reservation_keeps_its_room_for_its_owner_and_does_not_expire_meanwhile():
    status = {"phase": "Available", "nodeName": "a", "allocatable": {"cpu": "3"}}
    held = merged(reservation("held", 3), status=status)
    pods = pod("stranger", cpu=2), pod("owner", cpu=3, labels={"app": "held"})
    report = simulated(node("a"), held, reservation("huge", 9), *pods)
    assert nodes_of(report) == {"owner": "a"}
    assert report.notes == [
        "Reservation huge holds no room: 0/1 nodes are available: 1 Insufficient cpu."
    ]


def test_a_reservation_whose_room_is_taken_gets_a_note():
    status = {"phase": "Available", "nodeName": "a", "allocatable": {"cpu": "3"}}
    held = merged(reservation("held", 3), status=status)
    assert simulated(node("a"), held, pod("p", cpu=2, nodeName="a")).notes == [
        "Reservation held is not ready: pod default/p took its room on node a: it lacks 1 cpu"
    ]


def test_a_gang_is_placed_whole_or_not_at_all_beside_a_new_reservation():
    small = [gangs.group("small", 2), *gangs.members("small", 2, cpu=3)]
    large = [gangs.group("large", 3), *gangs.members("large", 3, cpu=3)]
    held = merged(reservation("held", 3), status={"phase": "Available", "nodeName": "n0"})
    held["status"]["allocatable"] = {"cpu": "3"}
    new = reservation("new", 1)
    cluster = [node(f"n{number}") for number in range(3)]
    report = simulated(*cluster, held, new, *large, *small)
    assert sorted(nodes_of(report)) == ["small-0", "small-1"]
    assert sorted(nodes_of(report).values()) == ["n1", "n2"]
    assert [each.name for each in report.pending] == ["large-0", "large-1", "large-2"]
    assert all("default/large" in each.reason for each in report.pending)
    assert report.resources["cpu"].after == 10_000
    assert report.notes == []


class NeverPermits(Plugin):
    def permit(self, cycle, node):
        return Wait(600)


class AlwaysFails(Plugin):
    def filter(self, cycle, node):
        raise RuntimeError("broken")


class Spins(Plugin):
    def pre_filter(self, cycle):
        self.handle.activate([cycle.pod])
        return Rejected("not yet")


@pytest.mark.parametrize(("plugin", "reason"), [(NeverPermits, "timeout"), (AlwaysFails, "broken")])
def test_timers_and_retries_do_not_keep_it_running(plugin, reason):
    (pending,) = simulated(node("a"), pod("p"), plugins=[plugin]).pending
    assert reason in pending.reason


def test_nor_does_a_plugin_that_never_pauses():
    with pytest.raises(BerthError, match="does not end"):
        simulated(node("a"), pod("p"), plugins=[Spins])


def test_background_work_is_not_run_and_that_is_said():
    class Polls(Plugin):
        async def background(self):
            raise SystemExit

    (note,) = simulated(node("a"), pod("p"), plugins=[Polls]).notes
    assert note == "The background work of Polls did not run."


def test_load_that_is_not_in_the_files_is_left_out_and_that_is_said():
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "LoadAwareScheduling"}]}}}
    settings = config.parse({"profiles": [profile]}).settings
    report = simulate(inventory_of(node("a"), pod("p")), settings)
    assert nodes_of(report) == {"p": "a"}
    (note,) = report.notes
    assert note.startswith("Load from MetricsAPI was left out")


def test_load_from_node_metrics_is_not_said_to_be_left_out():
    args = {LoadAwareScheduling.name: {"source": "NodeMetric"}}
    settings = configuration([LoadAwareScheduling], args).settings
    assert simulate(inventory_of(node("a"), pod("p")), settings).notes == []


def test_only_pods_that_ask_for_it_come_with_their_record():
    asks = {"annotations": {"scheduler.berth/explain": "full"}}
    curious = [merged(pod(f"p{cpu}", cpu=cpu), metadata=asks) for cpu in (1, 9)]
    report = simulated(node("a"), node("b"), pod("quiet"), *curious)
    quiet, placed = report.placed
    assert quiet.annotations is None
    for each in placed, *report.pending:
        (verdicts,) = [text for key, text in each.annotations.items() if "/filter-result" in key]
        assert json.loads(verdicts).keys() == {"a", "b"}


@pytest.mark.parametrize("name", ["prefetch", "pre_filter"])
def test_the_run_lasts_until_slow_hooks_have_let_each_pod_be_tried(name):
    async def slowly(self, _):
        await asyncio.sleep(25)

    hooks = {name: hook(slowly), "timeouts": {name: 30}}
    hooks |= {"prefetch_key": hook(lambda self, pod: pod.name)} if name == "prefetch" else {}
    report = simulated(node("a"), pod("p"), pod("q"), plugins=[type("Slow", (Plugin,), hooks)])
    assert len(report.placed) == 2


@pytest.mark.parametrize(
    ("name", "replicas", "what", "reason"),
    [
        ("absent", 1, "pods", "the files have no such node"),
        ("a", 5, "pods", "which has too little cpu"),
        ("a", 4, "object", "only its requests were checked"),
    ],
)
def test_pods_that_name_their_node_do_not_vanish(name, replicas, what, reason):
    pinned = workload("Deployment", "w", pod("w", cpu=1, nodeName=name), replicas=replicas)
    (omission,) = simulated(node("a"), pinned).left_out
    assert (omission.what, reason in omission.reason) == (what, True)
