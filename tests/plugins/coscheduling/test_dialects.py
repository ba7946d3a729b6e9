"""Gangs as other schedulers and operators declare them."""

from functools import partial
from pathlib import Path

import pytest

from scheduler.plugins.coscheduling import Coscheduling
from scheduler.sdk.testing import Cluster, node, pod
from tests.support import dialects
from tests.support.dialects import (
    ONE_ANNOTATION,
    VOLCANO,
    copies,
    kai,
    kueue,
    native,
    reference,
    resource,
    task_groups,
    template,
    volcano,
    volcano_pods,
)
from tests.support.gangs import GANG, bound, group, nodes, places, set_phase, told
from tests.support.harness import merged
from tests.support.simulating import report_of

IDS = {
    "volcano:w": volcano,
    "kai:w": kai,
    "kubernetes:w": native,
    "yunikorn:w": dialects.yunikorn,
    "kueue:w": kueue,
    "job:w": dialects.job,
    "jobset:w": dialects.job_set,
    "lws:w-0": dialects.lws,
}


@pytest.mark.parametrize("name", IDS)
def test_four_pods_take_none_of_three_nodes_and_all_of_four(name):
    objects, pods = IDS[name]("w", 4, cpu=4)
    with Cluster(*nodes(3), *objects, *pods) as cluster:
        assert told(cluster, pods).startswith(f"gang default/{name}: room for 3 of 4")
        assert bound(cluster, pods) == 0
        cluster.add(node("more"))
        cluster.advance(3)
        cluster.restart()
        assert bound(cluster, pods) == 4
        shown = cluster.plugin(Coscheduling).gang("default", name)
        assert (shown["stage"], shown["members"]["placed"]) == ("started", 4)


@pytest.mark.parametrize("name", [name for name, make in IDS.items() if make("w", 2)[0]])
def test_members_wait_for_the_object_that_describes_them(name):
    objects, pods = IDS[name]("w", 2)
    with Cluster(node("a"), *pods) as cluster:
        assert told(cluster, pods).endswith("does not exist")
        cluster.add(*objects)
        assert bound(cluster, pods) == 2


def test_namesakes_in_different_dialects_are_different_gangs():
    gangs = [make("w", 2) for make in IDS.values()]
    halves = [each for objects, pods in gangs for each in (*objects, pods[0])]
    with Cluster(node("a"), *halves) as cluster:
        cluster.advance(3)
        shown = {each["gang"]: each["stage"] for each in cluster.plugin(Coscheduling).gangs()}
        assert shown == {f"default/{name}": "blocked" for name in IDS}


@pytest.mark.parametrize("version", ["v1alpha2", "v1alpha3", "v1beta1"])
def test_a_native_member_that_succeeded_still_counts_after_a_restart(version):
    objects, pods = native("w", 3, {"schedulingPolicy": {"gang": {"minCount": 2}}}, version)
    with Cluster(node("a"), *objects, *pods[:2]) as cluster:
        set_phase(cluster, pods[:1], "Succeeded")
        set_phase(cluster, pods[1:2], "Failed")
        cluster.restart()
        cluster.add(pods[2])
        assert bound(cluster, pods) == 3


@pytest.mark.parametrize(
    "make",
    [
        partial(volcano, spec={"minMember": 0}),
        partial(kai, spec={"minMember": None}),
        partial(native, spec={"schedulingPolicy": {"basic": {}}}),
        partial(kueue, annotations={"kueue.x-k8s.io/pod-group-fast-admission": "true"}),
    ],
    ids=["Volcano", "KAI", "the basic policy", "fast admission"],
)
def test_a_group_that_asks_for_no_minimum_goes_pod_by_pod(make):
    objects, pods = make("w", 4, cpu=4)
    with Cluster(*nodes(3), *objects, *pods) as cluster:
        assert bound(cluster, pods) == 3


@pytest.mark.parametrize(
    "make",
    [
        partial(kai, spec={"topologyConstraint": {"requiredTopologyLevel": "rack"}}),
        partial(kai, spec={"topologyConstraint": {"preferredTopologyLevel": "rack"}}),
        partial(native, spec={"schedulingConstraints": {"topology": [{"key": "rack"}]}}),
    ],
    ids=["KAI's required level", "KAI's preferred level", "Kubernetes' constraint"],
)
def test_a_podgroups_own_topology_fields_count(make):
    objects, pods = make("w", 2, cpu=4)
    roomy = [node(name, cpu=7, labels={"rack": name}) for name in "ab"]
    with Cluster(*roomy, *nodes(2, labels={"rack": "c"}), *objects, *pods) as cluster:
        assert sorted(places(cluster, pods)) == ["n0", "n1"]


SUB_GROUP = {"name": "a", "minMember": 1}


@pytest.mark.parametrize(
    ("make", "spec"),
    [
        (volcano, {"networkTopology": {"highestTierAllowed": 1}}),
        (volcano, {"subGroupPolicy": [{"name": "a", "subGroupSize": 1}]}),
        (kai, {"preemptibility": "non-preemptible"}),
        (kai, {"minSubGroup": 1, "subGroups": [SUB_GROUP, {"name": "b"}]}),
        (kai, {"subGroups": [SUB_GROUP | {"parent": "b"}, {"name": "b"}]}),
        (native, {"disruptionMode": "Rack"}),
        (native, {"disruptionMode": {"rack": {}}}),
        (native, {"parentCompositePodGroupName": "p"}),
        (native, {"resourceClaims": [{"name": "c"}]}),
        (native, {"schedulingPolicy": {"future": {}}}),
    ],
)
def test_a_field_that_cannot_be_honoured_keeps_the_gang_pending(make, spec):
    objects, pods = make("w", 2, spec)
    with Cluster(node("a"), *objects, *pods) as cluster:
        reason = told(cluster, pods)
        assert "Berth cannot honour its PodGroup's" in reason
        assert next(iter(spec)) in reason


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[", "is not a JSON list of task groups"),
        ('[{"name": "w", "minMember": 0}]', "$[0].minMember"),
        ('[{"name": "w", "minMember": 1}, {"name": "w", "minMember": 1}]', "the same name"),
        ('[{"affinity": ' + "[" * 50_000, "is not a JSON list of task groups"),
        (*task_groups(**{f"r{i}": 1 for i in range(129)}).values(), "the limit is 128"),
    ],
    ids=["cut off", "no minimum", "namesakes", "deep", "many"],
)
def test_bad_task_groups_are_named(text, words):
    marks = {"yunikorn.apache.org/task-groups": text}
    pods = [pod("p", labels={"applicationId": "w"}, annotations=marks)]
    with Cluster(node("a"), *pods) as cluster:
        assert words in told(cluster, pods)


@pytest.mark.parametrize(
    ("annotations", "words"),
    [
        ({"gpu-fraction": "0.5"}, "part of a GPU in the annotation gpu-fraction"),
        ({"gpu-memory": "2000"}, "part of a GPU in the annotation gpu-memory"),
        (ONE_ANNOTATION, "is not of a Job, a JobSet or a LeaderWorkerSet"),
        ({"scheduler.berth/gang": "yes"}, 'not "true" or "false"'),
        (task_groups(w=2), "without the label yunikorn.apache.org/app-id"),
        ({"kueue.x-k8s.io/pod-group-total-count": "2"}, "without the label kueue"),
        ({"scheduling.volcano.sh/group-min-member": "2"}, "without a PodGroup"),
        ({f"{GANG}/min-available": "2"}, f"without the annotation {GANG}/name"),
    ],
)
def test_a_pod_that_asks_for_what_berth_cannot_give_waits_until_it_stops(annotations, words):
    asking = pod("p", annotations=annotations)
    with Cluster(node("a"), pod("before"), asking, pod("after")) as cluster:
        assert words in told(cluster, [asking])
        assert cluster.node_of("before") == cluster.node_of("after") == "a"
        cluster.patch(asking, {"metadata": {"annotations": dict.fromkeys(annotations)}})
        cluster.advance(11)
        assert cluster.node_of("p")


@pytest.mark.parametrize("allowed", [False, True])
def test_one_members_fraction_stops_its_gang_unless_an_arg_allows_it(allowed):
    objects, pods = kai("w", 3)
    pods[2]["metadata"]["annotations"]["gpu-fraction"] = "0.5"
    args = {"Coscheduling": {"allowGpuFractions": allowed}}
    with Cluster(node("a"), *objects, *pods, args=args) as cluster:
        assert bound(cluster, pods) == 3 * allowed
        assert allowed or "gpu-fraction" in told(cluster, pods)


def test_an_operators_pods_wait_for_kais_pod_grouper():
    labels = {"kai.scheduler/queue": "a"}
    owner = resource("kubeflow.org/v1", "PyTorchJob", "w", {}, uid="w")
    pods, (objects, _) = copies("w", 2, owner, labels=labels), kai("w", 2)
    with Cluster(node("a"), *objects, *pods, pod("bare", labels=labels)) as cluster:
        assert "KAI's pod-grouper has not named its PodGroup" in told(cluster, pods)
        assert cluster.node_of("bare")
        for each in pods:
            cluster.patch(each, {"metadata": {"annotations": {"pod-group-name": "w"}}})
        cluster.advance(3)
        assert bound(cluster, pods) == 2


def test_a_spark_driver_starts_alone_once_there_is_room_for_its_executors():
    def spark(role, count, annotations):
        marks = {"yunikorn.apache.org/task-group-name": role, **annotations}
        return copies(role, count, cpu=4, labels={"spark-app-selector": "s"}, annotations=marks)

    driver = spark("driver", 1, task_groups(driver=1, executor=2))
    with Cluster(*nodes(2), *driver) as cluster:
        assert "4 cpu short of minResources" in told(cluster, driver)
        cluster.add(node("more"))
        cluster.advance(3)
        cluster.add(*(executors := spark("executor", 1, {})))
        assert bound(cluster, driver + executors) == 2


# Statuses


def status(cluster, manifest):
    cluster.advance(3)
    return cluster.get(manifest).get("status", {})


def test_volcanos_status_through_a_gangs_life():
    (terms,), pods = volcano("w", 2)
    with Cluster(terms, *pods) as cluster:
        assert status(cluster, terms) == {"phase": "Inqueue"}
        cluster.add(node("a"))
        cluster.advance(3)
        set_phase(cluster, pods, "Running")
        assert status(cluster, terms) == {"phase": "Running", "running": 2}
        cluster.delete(*pods)
        assert status(cluster, terms) == {"phase": "Inqueue", "running": 0}
        cluster.add(*pods)
        set_phase(cluster, pods, "Succeeded")
        assert status(cluster, terms)["phase"] == "Completed"
        cluster.delete(*pods)
        assert status(cluster, terms) == {"phase": "Completed", "running": 0, "succeeded": 2}


@pytest.mark.parametrize(
    ("default", "schedulers", "absent", "phase"),
    [
        ("volcano", ["berth", "berth"], False, "Inqueue"),
        ("berth", ["", "berth"], False, "Inqueue"),
        ("berth", ["berth", "volcano"], False, None),
        (None, ["berth", ""], False, None),
        (None, [], False, None),
        (None, ["volcano"], True, "Inqueue"),
    ],
)
def test_a_group_without_pods_is_admitted_only_if_it_is_berths(default, schedulers, absent, phase):
    tasks = [{"template": template(scheduler_name=name)} for name in schedulers]
    # The in-memory API serves only watched kinds, so a JobSet stands in for Volcano's Job.
    spec = {"schedulerName": default, "tasks": tasks}
    owner = resource(dialects.JOB_SETS, "JobSet", "w", spec, uid="w")
    terms = resource(VOLCANO, "PodGroup", "w", {"minMember": 2}, ownerReferences=reference(owner))
    with Cluster(owner, terms, args={"Coscheduling": {"volcanoIsAbsent": absent}}) as cluster:
        assert status(cluster, terms).get("phase") == phase


@pytest.mark.parametrize("change", [{"uid": "earlier"}, {"name": "w/status"}, {"name": "gone"}])
def test_a_reference_that_does_not_name_the_owner_admits_nothing(change):
    (owner,), _ = dialects.job("w", 2)
    references = [reference(owner)[0] | change]
    terms = resource(VOLCANO, "PodGroup", "w", {"minMember": 2}, ownerReferences=references)
    with Cluster(owner, terms) as cluster:
        assert status(cluster, terms) == {}


def test_a_group_with_another_schedulers_pod_is_left_alone_even_if_volcano_is_absent():
    (terms,), pods = volcano("w", 1)
    others = volcano_pods("w", "other", 1, scheduler_name="volcano")
    args = {"Coscheduling": {"volcanoIsAbsent": True}}
    with Cluster(terms, group("bare", 1), *pods, *others, args=args) as cluster:
        assert status(cluster, terms) == status(cluster, group("bare", 1)) == {}


def test_a_status_that_another_writer_resets_is_written_again():
    (terms,), pods = volcano("w", 2)
    with Cluster(terms, *pods) as cluster:
        cluster.advance(3)
        cluster.add(merged(terms, status={"phase": "Pending"}))
        assert status(cluster, terms) == {"phase": "Inqueue"}


def test_a_stored_snapshot_of_every_dialects_objects_opens():
    sample = Path(__file__).parents[2] / "surface/stored/0.2.0/snapshot-dialects.json"
    report = report_of("-f", sample)
    assert (len(report["placed"]), report["pending"], report["skipped"]) == (16, [], {})
