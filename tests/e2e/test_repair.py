"""The repair of running gangs, with the real API server and Job controller."""

from pathlib import Path

import pytest
import yaml

from scheduler.sandbox.manifests import pod, priority_class
from tests.support.dialects import resource, template
from tests.support.gangs import group, members, nodes
from tests.support.kubectl import PODS, condition, node_of
from tests.support.leases import BRIEF_LEASE
from tests.support.proxy import Proxy
from tests.support.waiting import eventually, wait_until

ROOT = Path(__file__).parents[2]
HELD = "had room held for gang default/job:train (repair)"
EVENTS = "/apis/events.k8s.io/v1/namespaces/default/events"


def job(size):
    """With this policy, the controller replaces a failed pod after its back-off of ten seconds."""
    spec = {"parallelism": size, "completions": size, "completionMode": "Indexed"}
    spec |= {"podReplacementPolicy": "Failed", "template": template(cpu=4)}
    return resource("batch/v1", "Job", "train", spec)


def workers(cluster):
    """The node of each of the Job's pods that is bound and neither failed nor leaving, by name."""
    return {
        each["metadata"]["name"]: each["spec"]["nodeName"]
        for each in cluster.api.list(PODS)
        if each["metadata"]["name"].startswith("train") and "nodeName" in each["spec"]
        if each["status"]["phase"] != "Failed" and "deletionTimestamp" not in each["metadata"]
    }


def says(cluster, name, words):
    return words in (condition(cluster, name) or {}).get("message", "")


def fail(cluster, name):
    cluster.api.patch(f"{PODS}/{name}/status", {"status": {"phase": "Failed"}})


async def test_a_job_gets_its_node_back_from_small_pods_and_a_waiting_gang(cluster, start_daemon):
    prefix = "gang.scheduling.koordinator.sh"
    marks = {f"{prefix}/name": "next", f"{prefix}/min-available": "3"}
    cluster.api.create_all([*nodes(3), job(3)])
    cluster.controller_manager(["job"])
    await start_daemon()
    await eventually(lambda: len(workers(cluster)) == 3, "the Job's pods", timeout=60)
    cluster.api.create_all([pod(f"next-{i}", cpu=4, annotations=marks) for i in range(3)])
    await eventually(lambda: says(cluster, "next-0", "is held for it"), "the next gang's hold")
    cluster.api.create(pod("small", cpu=1))
    before = workers(cluster)
    fail(cluster, min(before))
    await eventually(lambda: len(workers(cluster)) == 3, "the replacement", timeout=45)
    assert sorted(workers(cluster).values()) == sorted(before.values())
    assert not any(node_of(cluster, name) for name in ("small", "next-0"))


@pytest.mark.parametrize("successor", ["a standby", "a new process"])
def test_the_room_is_kept_across_a_failover(cluster, successor):
    config = {"leaderElection": {"leaderElect": successor == "a standby", **BRIEF_LEASE}}
    cluster.api.create_all([*nodes(2), job(2)])
    cluster.controller_manager(["job"])
    leader = cluster.berth(config)
    wait_until(lambda: len(workers(cluster)) == 2, "the Job's pods", timeout=60)
    if successor == "a standby":
        cluster.berth(config)
    fail(cluster, min(workers(cluster)))
    leader.kill()
    cluster.api.create(pod("small", cpu=1))
    if successor == "a new process":
        cluster.berth(config)
    wait_until(lambda: says(cluster, "small", HELD) or len(workers(cluster)) == 2, "the successor")
    wait_until(lambda: len(workers(cluster)) == 2, "the replacement", timeout=45)
    assert not node_of(cluster, "small")


async def test_the_rest_of_a_preempted_job_is_evicted(cluster, start_daemon):
    cluster.api.create_all([priority_class("high", 5), *nodes(3), job(3)])
    cluster.controller_manager(["job"])
    await start_daemon()
    await eventually(lambda: len(workers(cluster)) == 3, "the Job's pods", timeout=60)
    cluster.api.create(pod("urgent", cpu=4, priorityClassName="high"))

    def notes():
        events = (each for each in cluster.api.list(EVENTS) if each["reason"] == "GangEvicted")
        return [each["note"] for each in events if each["regarding"]["kind"] == "Job"]

    await eventually(notes, "an Event on the Job")
    assert notes()[0].startswith("Evicted 2 more member(s), as pod default/train-")
    assert workers(cluster) == {}


def test_a_minimum_that_rises_while_its_watch_is_silent(cluster):
    for file in ROOT.glob("charts/berth/definitions/podgroups.*"):
        cluster.api.create(yaml.safe_load(file.read_text()))
    terms, pods = group("w", 2), members("w", 4, cpu=4)
    cluster.api.create_all([*nodes(3), terms, pods[0]])
    with Proxy(cluster) as proxy:
        alone = {"leaderElection": {"leaderElect": False}}
        cluster.berth(alone, "--kubeconfig", str(proxy.kubeconfig))
        wait_until(lambda: says(cluster, "w-0", "1 of 2 members exist"), "the first terms")
        proxy.silence("podgroups")
        cluster.api.patch(cluster.api.path(terms), {"spec": {"minMember": 4}})
        cluster.api.create_all(pods[1:])
        wait_until(lambda: says(cluster, "w-3", "room for 3 of 4"), "the new terms")
    assert not any(node_of(cluster, f"w-{index}") for index in range(4))
