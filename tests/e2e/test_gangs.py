"""Gangs against the real API server and Job controller."""

import math
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from scheduler.sandbox.manifests import node, pod, priority_class
from scheduler.sdk import ApiError
from tests.support.gangs import KOORDINATOR, REQUIRED, group, members, nodes
from tests.support.kubectl import PODS, condition, node_of
from tests.support.leases import BRIEF_LEASE
from tests.support.proxy import Answer, Proxy
from tests.support.waiting import eventually, wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _definitions(cluster):
    for file in ROOT.glob("charts/berth/definitions/podgroups.*"):
        cluster.api.create(yaml.safe_load(file.read_text()))


def places(cluster, prefix):
    pods = (each for each in cluster.api.list(PODS) if each["metadata"]["name"].startswith(prefix))
    return sorted(each["spec"]["nodeName"] for each in pods if "nodeName" in each["spec"])


def told(cluster, name, words):
    def says_so():
        return words in (condition(cluster, name) or {}).get("message", "")

    return eventually(says_so, f"pod {name} to be told {words!r}", timeout=60)


def status(cluster, manifest):
    return cluster.api.get(cluster.api.path(manifest)).get("status", {})


def admits(cluster, class_name):
    """Admission learns of a PriorityClass through a watch, and until then refuses its pods."""
    with suppress(ApiError):
        probe = pod("probe", priorityClassName=class_name)
        return cluster.api.request("POST", PODS, probe, dryRun="All")
    return None


async def test_the_example_job_waits_for_room_and_runs_in_the_tightest_zone(cluster, start_daemon):
    def zone(name, size):
        return nodes(size, name, cpu=2, labels={"topology.kubernetes.io/zone": name})

    terms, job = yaml.safe_load_all((ROOT / "examples/gang.yaml").read_text())
    cluster.api.create_all([*zone("a", 3), terms, job])
    cluster.controller_manager(["job"])
    await start_daemon()
    await eventually(lambda: len(cluster.api.list(PODS)) == 4, "the Job's pods", timeout=60)
    names = [each["metadata"]["name"] for each in cluster.api.list(PODS)]
    for name in names:
        await told(cluster, name, "gang default/train: room for 3 of 4: 0/3 nodes are available")
    assert (condition(cluster, names[0])["reason"], places(cluster, "")) == ("Unschedulable", [])

    with cluster.kubelet():
        cluster.api.create(node("b", cpu=8, labels={"topology.kubernetes.io/zone": "b"}))
        await eventually(lambda: status(cluster, terms).get("running") == 4, "the gang", timeout=60)
        assert places(cluster, "train") == ["b"] * 4
        for name in names:
            cluster.api.patch(f"{PODS}/{name}/status", {"status": {"phase": "Succeeded"}})
        await eventually(lambda: status(cluster, terms)["phase"] == "Finished", "its end")
    assert status(cluster, terms)["occupiedBy"] == "default/train"


async def test_a_gang_is_not_starved_by_small_pods(cluster, start_daemon):
    old = [pod(f"old{index}", cpu=1, nodeName=f"n{index % 2}") for index in range(4)]
    terms = group("w", 2, KOORDINATOR)
    cluster.api.create_all([*nodes(2, cpu=2), *old, terms, *members("w", 2, KOORDINATOR, cpu=2)])
    await start_daemon()
    await told(cluster, "w-0", "Room on 2 node(s) is held for it until")
    for index, each in enumerate(old[:-1]):
        cluster.api.delete(cluster.api.path(each))
        cluster.api.create(pod(f"new{index}", cpu=1))
        await told(cluster, f"new{index}", "node(s) had room held for gang default/w")
    cluster.api.delete(cluster.api.path(old[-1]))
    await eventually(lambda: status(cluster, terms).get("phase") == "Scheduled", "it", timeout=60)
    assert (places(cluster, "w"), places(cluster, "new")) == (["n0", "n1"], [])


async def test_a_gang_preempts_as_a_unit_in_one_rack(cluster, start_daemon):
    fleet = [each for rack in "ab" for each in nodes(2, rack, labels={"rack": rack})]
    cluster.api.create_all([priority_class("high", 5), priority_class("top", 9), *fleet])
    wait_until(lambda: admits(cluster, "high") and admits(cluster, "top"), "the priority classes")
    occupants = [pod(f"low-{name}", cpu=4, nodeName=name) for name in ("a0", "b0", "b1")]
    occupants.append(pod("top", cpu=4, nodeName="a1", priorityClassName="top"))
    terms = group("w", 2, annotations={REQUIRED: "rack"})
    cluster.api.create_all([*occupants, terms, *members("w", 2, cpu=4, priorityClassName="high")])
    await start_daemon()
    await told(cluster, "w-1", "It waits for 2 pod(s) to leave.")

    def leaving():
        pods = (each["metadata"] for each in cluster.api.list(PODS))
        return sorted(each["name"] for each in pods if "deletionTimestamp" in each)

    await eventually(lambda: leaving() == ["low-b0", "low-b1"], "the evictions")
    cluster.api.delete(f"{PODS}/low-b0")
    cluster.api.create(pod("thief", cpu=4))
    await told(cluster, "thief", "had room held for gang default/w")
    cluster.api.delete(f"{PODS}/low-b1")
    await eventually(lambda: places(cluster, "w") == ["b0", "b1"], "the gang")
    assert (leaving(), node_of(cluster, "low-a0")) == ([], "a0")


def test_a_gang_is_completed_first_after_a_kill_in_the_middle_of_its_binds(cluster):
    alone = {"leaderElection": {"leaderElect": False, **BRIEF_LEASE}}
    cluster.api.create_all([*nodes(6), group("w", 6), *members("w", 6, cpu=4)])
    with Proxy(cluster) as proxy:
        proxy.inject(Answer(503), r"POST .*/pods/w-[345]/binding", times=math.inf)
        berth = cluster.berth(alone, "--kubeconfig", str(proxy.kubeconfig))
        wait_until(lambda: len(places(cluster, "w")) == 3, "half of the binds")
        berth.kill()
    # The next process finds them first, as it lists pods by name.
    cluster.api.create_all([pod(f"a-rival-{index}", cpu=4) for index in range(3)])
    cluster.berth(alone)
    wait_until(lambda: len(places(cluster, "")) == 6, "the other nodes to be taken")
    assert places(cluster, "w") == [f"n{index}" for index in range(6)]
