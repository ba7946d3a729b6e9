"""The room of a lost member is kept for its replacement, which goes before new work."""

import pytest

from scheduler.sdk import format_time
from scheduler.sdk.testing import Cluster, node, pod
from tests.support import devices, dialects
from tests.support.dialects import copies, job_set_pods, reference, volcano_pods
from tests.support.gangs import (
    PLUGINS,
    bound,
    group,
    holds,
    members,
    nodes,
    places,
    set_phase,
    terminate,
)
from tests.support.quotas import quota
from tests.support.work import growth

HELD = "node(s) had room held for gang default/w (repair)"


def small(count=1, prefix="small"):
    return [pod(f"{prefix}{index}", cpu=1) for index in range(count)]


def by_pod_group(size, spare=1, **fields):
    return [group("w", size)], members("w", size + spare, cpu=4, **fields)


def by_job(size, spare=1, **fields):
    (job,), _ = dialects.job("w", size)
    marks = dialects.ONE_ANNOTATION
    return [job], copies("w", size + spare, job, annotations=marks, cpu=4, **fields)


def by_pod_group_and_job(size, spare=1):
    (job,), _ = dialects.job("w", size)
    labels = {f"{PLUGINS}/pod-group": "w"}
    return [job, group("w", size)], copies("w", size + spare, job, labels=labels, cpu=4)


SINGLY_OR_TOGETHER = pytest.mark.parametrize("make", [by_pod_group, by_job])


def fail(cluster, pods):
    ready = {"type": "Ready", "status": "False", "lastTransitionTime": format_time(cluster.now)}
    for each in pods:
        cluster.patch(each, {"status": {"phase": "Failed", "conditions": [ready]}})


def delete(cluster, pods):
    cluster.delete(*pods)


def delete_gracefully(cluster, pods):
    terminate(cluster, pods)
    cluster.advance(20)
    cluster.delete(*pods)


@SINGLY_OR_TOGETHER
@pytest.mark.parametrize("lose", [fail, delete, delete_gracefully])
def test_waiting_pods_do_not_get_a_lost_members_room(make, lose):
    (objects, pods), rivals = make(3), small(4)
    with Cluster(*nodes(3), *objects, *pods[:3], *rivals) as cluster:
        (left,) = places(cluster, pods[:1])
        lose(cluster, pods[:1])
        cluster.advance(100)
        cluster.add(*small(1, "late"))
        assert bound(cluster, rivals) == 0
        assert "(repair)" in cluster.why_pending("late0")
        cluster.add(pods[3])
        assert (places(cluster, pods[3:]), holds(cluster)) == ([left], {})


def test_a_terminating_member_is_not_counted_twice():
    pods = members("w", 2, cpu=1)
    with Cluster(node("a", cpu=3), group("w", 2), *pods) as cluster:
        terminate(cluster, pods[:1])
        cluster.add(*small())
        assert cluster.node_of("small0")


@pytest.mark.parametrize(("args", "seconds"), [({}, 300), ({"repairHoldSeconds": 20}, 20)])
def test_the_room_is_kept_for_a_bounded_time(args, seconds):
    (objects, pods), rivals = by_pod_group(2, 0), small()
    with Cluster(*nodes(2), *objects, *pods, *rivals, args={"Coscheduling": args}) as cluster:
        fail(cluster, pods[:1])
        cluster.advance(seconds - 1)
        cluster.add(*small(1, "late"))
        assert (bound(cluster, rivals), HELD in cluster.why_pending("late0")) == (0, True)
        cluster.advance(2)
        assert (bound(cluster, rivals), holds(cluster)) == (1, {})


def test_repairs_can_be_turned_off():
    (objects, pods), args = by_pod_group(2, 0), {"Coscheduling": {"repairHoldSeconds": 0}}
    with Cluster(*nodes(2), *objects, *pods, *small(), args=args) as cluster:
        fail(cluster, pods[:1])
        assert cluster.node_of("small0")


def test_members_that_keep_failing_do_not_keep_the_room_for_ever():
    objects, pods = by_pod_group(2, 3)
    with Cluster(*nodes(2), *objects, *pods[:2], *small()) as cluster:
        for index in 1, 2:
            fail(cluster, [pods[index]])
            cluster.advance(140)
            cluster.add(pods[index + 1])
        fail(cluster, pods[3:4])
        cluster.advance(15)
        assert not cluster.node_of("small0")
        cluster.advance(10)
        assert cluster.node_of("small0")


def test_new_gangs_that_keep_failing_share_their_namespaces_allowance():
    with Cluster(*nodes(2)) as cluster:
        for name, seconds in ("first", 280), ("second", 15):
            terms, pods = group(name, 2), members(name, 2, cpu=4)
            cluster.add(terms, *pods)
            fail(cluster, pods[:1])
            cluster.advance(seconds)
            assert holds(cluster)
            if name == "first":
                cluster.delete(terms, *pods)
        cluster.advance(10)
        assert not holds(cluster)


def test_they_do_not_shorten_the_repair_of_a_gang_that_has_run_for_long():
    (objects, pods), new = by_pod_group(2, 0), members("new", 2, cpu=4)
    with Cluster(*nodes(4), *objects, *pods) as cluster:
        cluster.advance(1200)
        cluster.add(group("new", 2), *new)
        fail(cluster, new[:1])
        cluster.advance(301)
        fail(cluster, pods[:1])
        cluster.advance(290)
        assert list(holds(cluster)) == ["w"]


@SINGLY_OR_TOGETHER
def test_a_waiting_replacement_starts_when_the_last_pod_in_its_way_leaves(make):
    objects, pods = make(2)
    pods[0]["spec"] = pod("", cpu=2, nodeName="n0")["spec"]
    pods[1]["spec"]["nodeName"] = "n1"
    neighbour = pod("neighbour", cpu=2, nodeName="n0")
    with Cluster(*nodes(2), *objects, *pods[:2], neighbour) as cluster:
        terminate(cluster, pods[:1])
        cluster.add(pods[2])
        for each in pods[0], neighbour:
            cluster.advance(10)
            cluster.delete(each)
        cluster.advance(1)
        assert places(cluster, pods[2:]) == ["n0"]


@SINGLY_OR_TOGETHER
def test_a_replacement_that_came_early_starts_when_the_lost_member_leaves(make):
    objects, pods = make(2)
    with Cluster(*nodes(2), *objects, *pods[:2]) as cluster:
        terminate(cluster, pods[:1])
        cluster.add(pods[2])
        cluster.advance(10)
        cluster.delete(pods[0])
        cluster.advance(0.1)
        assert bound(cluster, pods[2:]) == 1


def test_a_gang_that_has_run_for_a_while_gets_the_whole_time_again():
    objects, pods = by_pod_group(2)
    with Cluster(*nodes(2), *objects, *pods[:2], *small()) as cluster:
        fail(cluster, pods[1:2])
        cluster.advance(290)
        cluster.add(pods[2])
        cluster.advance(1200)
        fail(cluster, pods[2:])
        cluster.advance(290)
        assert not cluster.node_of("small0")


@SINGLY_OR_TOGETHER
@pytest.mark.parametrize("priority", [0, 5])
def test_a_gang_that_waits_for_this_one_does_not_block_its_repair(make, priority):
    objects, pods = make(3)
    waiting = members("next", 3, cpu=4, priority=priority, preemptionPolicy="Never")
    with Cluster(*nodes(3), *objects, *pods[:3]) as cluster:
        cluster.add(group("next", 3), *waiting)
        assert holds(cluster)["next"]["purpose"] == "head of the queue"
        fail(cluster, pods[:1])
        cluster.advance(10)
        cluster.add(pods[3])
        assert bound(cluster, pods[3:]) == 1
        cluster.delete(*objects, *pods)
        cluster.advance(3)
        assert bound(cluster, waiting) == 3


def test_a_gang_with_an_older_hold_does_not_get_the_room():
    (objects, pods), waiting = by_pod_group(2), members("next", 2, cpu=4)
    with Cluster(*nodes(3), *objects, *pods[:2]) as cluster:
        cluster.add(group("next", 2), *waiting)
        fail(cluster, pods[:1])
        cluster.advance(30)
        assert bound(cluster, waiting) == 0
        cluster.add(pods[2])
        assert places(cluster, pods[2:]) == places(cluster, pods[:1])


def test_a_member_that_never_fitted_its_node_holds_nothing_there():
    pods = [*members("w", [0], cpu=1, nodeName="a"), *members("w", [1], cpu=4, nodeName="a")]
    with Cluster(node("a"), group("w", 2), *pods) as cluster:
        fail(cluster, pods[1:])
        cluster.add(*small())
        assert cluster.node_of("small0")


def test_a_pod_of_higher_priority_may_take_the_room():
    objects, pods = by_pod_group(2, 0)
    with Cluster(*nodes(2), *objects, *pods) as cluster:
        fail(cluster, pods[:1])
        cluster.add(pod("urgent", cpu=4, priority=1, preemptionPolicy="Never"))
        assert cluster.node_of("urgent")


@SINGLY_OR_TOGETHER
def test_a_replacement_whose_node_has_died_is_not_starved(make):
    (objects, pods), old = make(2), [pod(f"old{i}", cpu=2, nodeName="spare") for i in range(2)]
    with Cluster(*nodes(2), node("spare"), *old, *objects, *pods[:2]) as cluster:
        cluster.delete(node(cluster.node_of("w-0")), pods[0])
        cluster.add(*small(4), pods[2])
        for each in old:
            cluster.advance(5)
            cluster.delete(each)
        cluster.advance(1)
        assert (cluster.node_of("w-2"), bound(cluster, small(4))) == ("spare", 0)
        assert holds(cluster) == {}


@SINGLY_OR_TOGETHER
@pytest.mark.parametrize("plugins", [[], ["ElasticQuota"]])
def test_a_replacement_goes_before_pods_that_have_waited_longer(make, plugins):
    (objects, pods), args = make(2), {"Coscheduling": {"repairHoldSeconds": 0, "maxHoldSeconds": 0}}
    rival, old = pod("rival", cpu=4, namespace="idle-team"), pod("old", cpu=4, nodeName="spare")
    rival["spec"]["preemptionPolicy"] = "Never"
    scene = *nodes(2), node("spare"), quota("idle-team", {"cpu": 4}), old, *objects, *pods[:2]
    with Cluster(*scene, plugins=plugins, args=args) as cluster:
        cluster.add(rival)
        cluster.delete(node(cluster.node_of("w-0")), pods[0])
        cluster.add(pods[2])
        cluster.advance(20)
        cluster.delete(old)
        assert cluster.node_of("w-2") == "spare"


def test_a_replacement_that_lands_elsewhere_frees_the_room():
    objects, pods = by_pod_group(2)
    with Cluster(*nodes(2), *objects, *pods[:2]) as cluster:
        terminate(cluster, pods[:1])
        cluster.add(node("new"), pods[2], *small())
        cluster.delete(pods[0])
        assert (cluster.node_of("w-2"), bound(cluster, small())) == ("new", 1)


def test_a_spare_worker_does_not_get_the_masters_room():
    roles = {"minTaskMember": {"master": 1, "worker": 1}}
    objects, _ = dialects.volcano("w", 2, roles)
    masters, workers = (volcano_pods("w", task, 2, cpu=4) for task in ("master", "worker"))
    with Cluster(*nodes(2), *objects, masters[0], *workers) as cluster:
        fail(cluster, masters[:1])
        cluster.advance(30)
        cluster.add(masters[1])
        assert (bound(cluster, masters[1:]), bound(cluster, workers)) == (1, 1)


def test_the_lost_members_devices_are_kept():
    def member(index):
        return devices.with_claim(
            f"w-{index}", devices.wanted(), labels={f"{PLUGINS}/pod-group": "w"}
        )

    fleet = node("a"), devices.device_class(), devices.resource_slice("a", 2)
    with Cluster(*fleet, group("w", 2), *member(0), *member(1)) as cluster:
        kept = devices.devices_of(cluster, "w-0")
        cluster.add(*devices.with_claim("rival", devices.wanted()))
        cluster.delete(member(0)[1])
        devices.run_claim_controller(cluster)
        cluster.advance(30)
        assert HELD in cluster.why_pending("rival")
        cluster.add(*member(2))
        assert devices.devices_of(cluster, "w-2") == kept


def test_the_lost_members_volume_is_kept():
    spec = {"accessModes": ["ReadWriteOncePod"], "volumeName": "disk"}
    claim = dialects.resource("v1", "PersistentVolumeClaim", "disk", spec)
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    volume = {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": "disk"},
        "spec": {},
    }
    mounts = [{"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}}]
    first, second = members("w", [0, 2], volumes=mounts)
    with Cluster(node("a"), volume, claim, group("w", 2), first, *members("w", [1])) as cluster:
        cluster.add(pod("rival", volumes=mounts))
        cluster.delete(first)
        cluster.advance(30)
        cluster.add(second)
        assert (cluster.node_of("rival"), cluster.node_of("w-2")) == (None, "a")


# When no replacement will come


@SINGLY_OR_TOGETHER
def test_a_member_that_succeeds_leaves_no_hold(make):
    objects, pods = make(2, 0)
    with Cluster(*nodes(2), *objects, *pods, *small()) as cluster:
        set_phase(cluster, pods[:1], "Succeeded")
        assert cluster.node_of("small0")


def test_nor_does_a_spare_member():
    objects, pods = by_pod_group(2)
    with Cluster(*nodes(3), *objects, *pods, *small()) as cluster:
        fail(cluster, pods[:1])
        assert cluster.node_of("small0")


def test_nor_do_members_that_all_go():
    objects, pods = by_pod_group(3, 0)
    with Cluster(*nodes(3), *objects, *pods, *small(12)) as cluster:
        cluster.delete(*pods)
        assert bound(cluster, small(12)) == 12


@pytest.mark.parametrize("make", [by_job, by_pod_group_and_job])
@pytest.mark.parametrize("is_seen_first", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        None,
        {"metadata": {"deletionTimestamp": "2030-01-07T08:00:00Z"}},
        {"spec": {"parallelism": 2}},
        {"spec": {"suspend": True}},
        {"status": {"conditions": [{"type": "FailureTarget", "status": "True"}]}},
    ],
    ids=["deleted", "being deleted", "scaled down", "suspended", "failed"],
)
def test_nor_does_a_job_that_wants_no_replacement(make, is_seen_first, change):
    objects, pods = make(3, 0)
    with Cluster(*nodes(3), *objects, *pods, *small()) as cluster:
        steps = [
            lambda: cluster.patch(objects[0], change) if change else cluster.delete(objects[0]),
            lambda: cluster.delete(pods[0]),
        ]
        for step in steps if is_seen_first else reversed(steps):
            assert not cluster.node_of("small0")
            step()
        assert cluster.node_of("small0")


@pytest.mark.parametrize("minimum", [None, 2])
def test_nor_does_a_pod_group_that_is_deleted_or_shrinks(minimum):
    objects, pods = by_pod_group(3, 0)
    with Cluster(*nodes(3), *objects, *pods, *small()) as cluster:
        cluster.delete(pods[0])
        cluster.add(group("w", minimum)) if minimum else cluster.delete(*objects)
        assert cluster.node_of("small0")


def test_nor_do_the_executors_of_a_driver_that_has_succeeded():
    (terms,), (driver, *executors), _ = restarting_operators_job()
    terms["spec"]["minMember"] = 1
    with Cluster(*nodes(3), terms, driver, *executors) as cluster:
        cluster.add(*small(12))
        assert bound(cluster, executors) == 2
        set_phase(cluster, [driver], "Succeeded")
        cluster.delete(*executors)
        assert bound(cluster, small(12)) == 12


def test_nor_does_berths_own_victim():
    objects, pods = by_pod_group(2, 0)
    with Cluster(*nodes(2), *objects, *pods, *small()) as cluster:
        cluster.add(pod("urgent", cpu=3, priority=1))
        cluster.advance(2)
        assert (cluster.node_of("small0"), holds(cluster)) == (cluster.node_of("urgent"), {})


# Workloads that restart all their pods


def restarting_job(make):
    objects, pods = make(3, 3)
    return objects, pods[:3], pods[3:]


def restarting_job_set():
    objects, old = dialects.job_set("w", 3, cpu=4)
    driver, workers = job_set_pods("w", "driver", 1, 1), job_set_pods("w", "workers", 2, 1)
    return objects, old, [new | {"spec": old[0]["spec"]} for new in driver + workers]


def restarting_lws():
    objects, pods = dialects.lws("w", 3, cpu=4)
    return objects, pods, pods


def restarting_operators_job():
    (terms,), pods = by_pod_group(3, 0)
    owner = dialects.resource("kubeflow.org/v1", "PyTorchJob", "w", {}, uid="w")
    terms["metadata"]["ownerReferences"] = reference(owner)
    return [terms], pods, pods


RESTARTS = pytest.mark.parametrize(
    ("objects", "old", "new"),
    [
        restarting_job(by_job),
        restarting_job(by_pod_group_and_job),
        restarting_job_set(),
        restarting_lws(),
        restarting_operators_job(),
    ],
    ids=["Job", "Job with a PodGroup", "JobSet", "LeaderWorkerSet", "an operator's PodGroup"],
)


@RESTARTS
def test_a_workload_that_restarts_all_its_pods_keeps_its_room(objects, old, new):
    with Cluster(*nodes(3), *objects, *old, *small(4)) as cluster:
        fail(cluster, old[-1:])
        delete_gracefully(cluster, old)
        for each in new:
            cluster.advance(10)
            cluster.add(each)
        assert (bound(cluster, new), bound(cluster, small(4))) == (3, 0)


@RESTARTS
def test_unless_it_is_then_deleted(objects, old, new):
    with Cluster(*nodes(3), *objects, *old, *small(12)) as cluster:
        cluster.delete(*old)
        assert bound(cluster, small(12)) == 0
        cluster.delete(objects[0])
        assert bound(cluster, small(12)) == 12


def test_a_repair_ends_although_an_earlier_wave_of_its_job_set_is_over():
    after = {"dependsOn": [{"name": "setup", "status": "Complete"}]}
    parts = [
        dialects.replicated_job("setup", 1, 1),
        dialects.replicated_job("train", 1, 2, **after),
    ]
    job_set = dialects.resource(dialects.JOB_SETS, "JobSet", "w", {"replicatedJobs": parts})
    pods = job_set_pods("w", "train", 3, cpu=1)
    with Cluster(node("a"), job_set, *pods[:2]) as cluster:
        fail(cluster, pods[:1])
        assert holds(cluster)["jobset:w"]["nodes"] == {"w-train-0": "a"}
        cluster.add(pods[2])
        assert holds(cluster) == {}


def test_a_group_that_its_leader_worker_set_drops_leaves_no_hold():
    objects, pods = dialects.lws("w", 2, cpu=4)
    with Cluster(*nodes(2), *objects, *pods, *small()) as cluster:
        cluster.patch(objects[0], {"spec": {"replicas": 0}})
        cluster.delete(pods[0])
        assert cluster.node_of("small0")


# After a restart of the scheduler


@SINGLY_OR_TOGETHER
def test_a_failed_members_room_is_kept_for_the_rest_of_its_time(make):
    objects, pods = make(2, 0)
    with Cluster(*nodes(2), *objects, *pods, *small()) as cluster:
        fail(cluster, pods[:1])
        cluster.advance(200)
        cluster.restart()
        cluster.advance(95)
        assert not cluster.node_of("small0")
        cluster.advance(10)
        assert cluster.node_of("small0")


def test_so_is_that_of_a_member_that_was_terminating():
    objects, pods = by_pod_group(2)
    with Cluster(*nodes(2), *objects, *pods[:2], *small()) as cluster:
        terminate(cluster, pods[:1])
        cluster.restart()
        cluster.delete(pods[0])
        cluster.add(pods[2])
        assert (bound(cluster, pods[2:]), cluster.node_of("small0")) == (1, None)


def test_but_not_that_of_one_that_was_replaced():
    objects, pods = by_pod_group(2)
    with Cluster(*nodes(2), *objects, *pods[:2]) as cluster:
        terminate(cluster, pods[:1])
        cluster.add(node("new"), pods[2])
        fail(cluster, pods[:1])
        cluster.patch(pods[0], {"metadata": {"deletionTimestamp": None}})
        cluster.restart()
        cluster.add(*small())
        assert cluster.node_of("small0")


@SINGLY_OR_TOGETHER
def test_ten_times_the_losses_and_waiting_pods_cost_ten_times_as_much(make):
    def prepare(size):
        (objects, pods), rivals = make(size + 1, size), small(size)

        def play():
            with Cluster(*nodes(size + 1), *objects, *pods[: size + 1], *rivals) as cluster:
                fail(cluster, pods[:size])
                for each in pods[size + 1 :]:
                    cluster.add(each)
                cluster.advance(5)
                assert (bound(cluster, pods), bound(cluster, rivals)) == (len(pods), 0)

        return play

    assert growth(prepare, 8) < 12
