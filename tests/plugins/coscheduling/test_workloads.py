"""The size of a gang that has only the annotation `scheduler.berth/gang`."""

from unittest.mock import Mock

import pytest

from scheduler.plugins.coscheduling import Coscheduling, membership
from scheduler.sdk.testing import Cluster, node
from tests.support.dialects import (
    JOB_SETS,
    ONE_ANNOTATION,
    copies,
    job,
    job_set,
    job_set_labels,
    job_set_pods,
    lws,
    lws_pods,
    replicated_job,
    resource,
    template,
)
from tests.support.gangs import bound, nodes, set_phase, told
from tests.support.harness import merged


def minimum(cluster, name):
    return cluster.plugin(Coscheduling).gang("default", name)["minMember"]


@pytest.mark.parametrize(
    ("parallelism", "completions", "status", "size"),
    [
        (4, 10, {}, 4),
        (4, 3, {}, 3),
        (4, None, {}, 4),
        (4, 10, {"succeeded": 8}, 2),
        (8, 8, {"succeeded": 1, "failedIndexes": "1,3-5"}, 3),
        (4, None, {"succeeded": 1}, 1),
    ],
    ids=[
        "waves",
        "few completions",
        "a work queue",
        "the tail",
        "failed indexes",
        "a drained queue",
    ],
)
def test_a_jobs_gang_is_what_its_controller_runs_at_once(parallelism, completions, status, size):
    (owner,), pods = job("w", 1, {"parallelism": parallelism, "completions": completions})
    with Cluster(merged(owner, status=status), *pods) as cluster:
        assert minimum(cluster, "job:w") == size


@pytest.mark.parametrize("restart", [False, True])
def test_each_wave_of_a_job_starts_together_down_to_its_tail(restart):
    (owner,), _ = job("w", 3, {"completions": 8})
    pods = copies("w", 8, owner, annotations=ONE_ANNOTATION)
    with Cluster(node("a"), owner, *pods[:3]) as cluster:
        set_phase(cluster, pods[:3], "Succeeded")
        if restart:
            cluster.restart()
        cluster.add(*pods[3:5])
        assert told(cluster, pods[3:5]).endswith(": 2 of 3 members exist")
        cluster.add(pods[5])
        set_phase(cluster, pods[3:6], "Succeeded")
        cluster.add(*pods[6:])
        assert bound(cluster, pods) == 6
        cluster.patch(owner, {"status": {"succeeded": 6}})
        assert bound(cluster, pods) == 8


def test_the_pods_of_a_replaced_job_do_not_count_for_its_namesake():
    (old,), old_pods = job("w", 2, cpu=4)
    new = merged(old, metadata={"uid": "new"})
    pods = copies("new", 2, new, cpu=4, annotations=ONE_ANNOTATION)
    with Cluster(*nodes(3), old, *old_pods) as cluster:
        cluster.add(new, *pods)
        assert told(cluster, pods).endswith(": pods of another Job of this name have yet to leave")
        cluster.delete(*old_pods)
        cluster.advance(3)
        assert bound(cluster, pods) == 2


def a_job_set(*parts, **spec):
    return resource(JOB_SETS, "JobSet", "w", {"replicatedJobs": list(parts), **spec})


def test_a_job_sets_gang_is_its_replicated_jobs_that_have_the_annotation():
    parts = replicated_job("a", 2, 3), replicated_job("b", 1, 2), replicated_job("c", 5, 1, {})
    child = resource("batch/v1", "Job", "w-b-0", parts[1]["template"]["spec"])
    child["metadata"]["labels"] = job_set_labels("w", "b")
    with Cluster(a_job_set(*parts), child, *job_set_pods("w", "a", 1)) as cluster:
        assert minimum(cluster, "jobset:w") == 8
        cluster.patch(child, {"status": {"succeeded": 2}})
        assert minimum(cluster, "jobset:w") == 6
        cluster.delete(child)
        assert minimum(cluster, "jobset:w") == 8


@pytest.mark.parametrize(
    ("second", "spec"),
    [
        ({"dependsOn": [{"name": "first", "status": "Ready"}]}, {}),
        ({}, {"startupPolicy": {"startupPolicyOrder": "InOrder"}}),
    ],
    ids=["dependsOn", "InOrder"],
)
def test_a_job_set_that_starts_in_order_is_placed_wave_by_wave(second, spec):
    owner = a_job_set(replicated_job("first", 1, 1), replicated_job("then", 3, 1, **second), **spec)
    first, then = job_set_pods("w", "first", 1), job_set_pods("w", "then", 3)
    with Cluster(node("a"), owner, *first) as cluster:
        assert bound(cluster, first) == 1
        cluster.add(*then[:2])
        assert told(cluster, then[:2]).endswith(": 3 of 4 members exist")
        cluster.add(then[2])
        assert bound(cluster, then) == 3


def test_a_restarted_job_set_starts_as_a_whole_again():
    objects, old = job_set("w", 3)
    new = job_set_pods("w", "driver", [7], 1) + job_set_pods("w", "workers", [7, 8], 1)
    with Cluster(node("a"), *objects, *old) as cluster:
        set_phase(cluster, old[:1], "Succeeded")
        cluster.add(new[0])
        assert "from before its JobSet's restart" in told(cluster, new[:1])
        cluster.delete(*old[1:])
        cluster.add(new[1])
        assert told(cluster, new[:2]).endswith(": 2 of 3 members exist")
        cluster.add(new[2])
        assert bound(cluster, new) == 3


def test_exclusive_placement_which_would_wait_for_ever_is_named():
    exclusive = {**ONE_ANNOTATION, "alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}
    pods = job_set_pods("w", "driver", 1, annotations=exclusive)
    with Cluster(node("a"), *job_set("w", 3)[0], *pods) as cluster:
        assert "remove that annotation" in told(cluster, pods)


def test_each_group_of_a_leader_worker_set_is_a_gang():
    objects, first = lws("w", 2, cpu=4)
    second = lws_pods("w", 1, 2, cpu=4)
    with Cluster(*nodes(3), *objects, *first, *second) as cluster:
        assert (bound(cluster, first), bound(cluster, second)) == (2, 0)


def test_a_leader_that_must_be_ready_first_goes_alone_and_its_workers_together():
    objects, (leader, *workers) = lws("w", 3, {"startupPolicy": "LeaderReady"}, cpu=4)
    with Cluster(*nodes(2), *objects, leader) as cluster:
        cluster.add(*workers)
        assert (bound(cluster, [leader]), bound(cluster, workers)) == (1, 0)


def test_a_leader_without_the_annotation_is_not_waited_for():
    templates = {"leaderTemplate": template({}), "workerTemplate": template()}
    objects, (_, *workers) = lws("w", 3, {"leaderWorkerTemplate": templates})
    with Cluster(node("a"), *objects, *workers) as cluster:
        assert bound(cluster, workers) == 2


def test_the_leader_of_a_new_revision_does_not_join_the_old_workers():
    objects, old = lws("w", 2)
    leader = lws_pods("w", 0, 2, revision="b")[0]
    with Cluster(node("a"), *objects, *old) as cluster:
        cluster.delete(old[0])
        cluster.add(leader)
        assert "another revision" in told(cluster, [leader])


def test_a_leader_worker_sets_status_update_reads_none_of_its_gangs_again(monkeypatch):
    (owner,), _ = lws("w", 2)
    pods = [each for group in range(20) for each in lws_pods("w", group, 2)]
    with Cluster(node("a"), owner, *pods) as cluster:
        monkeypatch.setattr(membership, "read_spec", reads := Mock(wraps=membership.read_spec))
        cluster.patch(owner, {"status": {"readyReplicas": 1}})
        assert reads.call_count == 0
        cluster.patch(owner, {"spec": {"startupPolicy": "LeaderReady"}})
        assert reads.call_count == 20


def test_a_job_set_with_too_many_replicated_jobs_is_refused():
    owner = a_job_set(*(replicated_job(f"r{index}", 1, 1) for index in range(129)))
    pods = job_set_pods("w", "r0", 1)
    with Cluster(node("a"), owner, *pods) as cluster:
        assert told(cluster, pods).endswith("more than 128 replicated jobs")
