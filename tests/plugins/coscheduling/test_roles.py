"""Minimums for the roles within a gang."""

import pytest

from scheduler.sdk.testing import Cluster, node, pod
from tests.support.dialects import copies, kai, task_groups, volcano, volcano_pods
from tests.support.gangs import GANG, bound, nodes, set_phase, told
from tests.support.harness import merged

TASKS = {"minTaskMember": {"master": 1, "worker": 2}}


def of_volcano(role, indexes):
    return volcano("w", 3, TASKS)[0], volcano_pods("w", role, indexes)


def of_kai(role, indexes):
    sub_groups = [{"name": k, "minMember": n} for k, n in TASKS["minTaskMember"].items()]
    marks = {
        "labels": {"kai.scheduler/subgroup-name": role},
        "annotations": {"pod-group-name": "w"},
    }
    return kai("w", 1, {"subGroups": sub_groups})[0], copies(role, indexes, **marks)


def of_yunikorn(role, indexes):
    marks = {"yunikorn.apache.org/task-group-name": role, **task_groups(master=1, worker=2)}
    return [], copies(role, indexes, labels={"applicationId": "w"}, annotations=marks)


@pytest.mark.parametrize("make", [of_volcano, of_kai, of_yunikorn])
def test_spare_workers_do_not_stand_in_for_a_master(make):
    objects, workers = make("worker", 4)
    with Cluster(node("a"), *objects, *workers) as cluster:
        assert told(cluster, workers).endswith(":w: 0 of 1 members with the role master exist")
        cluster.add(*make("master", 1)[1])
        assert bound(cluster, workers) == 4


def test_volcano_drops_task_minimums_that_exceed_the_gangs():
    objects, workers = volcano("w", 2, TASKS)
    with Cluster(node("a"), *objects, *workers) as cluster:
        assert bound(cluster, workers) == 2


@pytest.mark.parametrize(("phase", "placed"), [("Succeeded", 1), ("Failed", 0)])
def test_a_role_counts_its_members_that_succeeded(phase, placed):
    (terms,), _ = volcano("w", 3, TASKS)
    terms = merged(terms, metadata={"annotations": {f"{GANG}/match-policy": "waiting-and-running"}})
    master, workers = volcano_pods("w", "master", 1), volcano_pods("w", "worker", 4)
    with Cluster(node("a"), terms, *master, *workers[:3]) as cluster:
        set_phase(cluster, master, phase)
        cluster.restart()
        cluster.add(workers[3])
        assert bound(cluster, workers[3:]) == placed


def running(role, indexes, priority):
    """One to a node, which has the pod's name."""
    pods = volcano_pods("w", role, indexes, cpu=4, priority=priority)
    placed = [merged(each, spec={"nodeName": each["metadata"]["name"]}) for each in pods]
    return [*placed, *(node(each["metadata"]["name"]) for each in pods)]


def test_a_spare_worker_is_evicted_before_the_only_master():
    terms, _ = volcano("w", 3, TASKS)
    with Cluster(*terms, *running("master", 1, 1), *running("worker", 3, 2)) as cluster:
        cluster.add(pod("urgent", cpu=4, priority=9))
        cluster.advance(3)
        assert cluster.node_of("urgent").startswith("w-worker")


def test_a_gang_that_lacks_a_role_costs_nothing_to_break():
    terms, _ = volcano("w", 3, TASKS)
    lone = pod("lone", cpu=4, priority=2, nodeName="n0")
    with Cluster(*terms, *running("worker", 3, 1), *nodes(1), lone) as cluster:
        cluster.add(pod("urgent", cpu=4, priority=9))
        cluster.advance(3)
        assert cluster.node_of("urgent").startswith("w-worker")
