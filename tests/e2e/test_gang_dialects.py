"""Other projects' gangs on the real API server. Kubernetes 1.34 has no PodGroup of its own."""

import asyncio
import math

import yaml

from scheduler.sandbox.manifests import definition, node, pod
from tests.support import dialects
from tests.support.commands import berth
from tests.support.dialects import JOB_SETS, KAI, LWS, VOLCANO, reference, resource, template
from tests.support.explaining import answer_of
from tests.support.gangs import nodes
from tests.support.kubectl import PODS, condition
from tests.support.proxy import Answer, Proxy
from tests.support.simulating import report_of
from tests.support.waiting import eventually

GANGS = {
    "volcano:w": dialects.volcano,
    "kai:w": dialects.kai,
    "yunikorn:w": dialects.yunikorn,
    "kueue:w": dialects.kueue,
    "jobset:w": dialects.job_set,
    "lws:w-0": dialects.lws,
}


def bound(cluster):
    return [
        each["metadata"]["name"] for each in cluster.api.list(PODS) if "nodeName" in each["spec"]
    ]


def told(cluster, name, words):
    def says_so():
        return words in (condition(cluster, name) or {}).get("message", "")

    return eventually(says_so, f"pod {name} to be told {words!r}", timeout=60)


def phase(cluster, manifest):
    return cluster.api.get(cluster.api.path(manifest)).get("status", {}).get("phase")


async def test_in_each_dialect_four_pods_wait_for_a_fourth_node(cluster, start_daemon, tmp_path):
    kinds = (VOLCANO, "PodGroup"), (KAI, "PodGroup"), (JOB_SETS, "JobSet"), (LWS, "LeaderWorkerSet")
    cluster.api.create_all(definition(*each) for each in kinds)
    first_pods, fourth_nodes = {}, []
    for name, make in GANGS.items():
        pool = {"pool": name.partition(":")[0]}
        objects, pods = make("w", 4, cpu=4, nodeSelector=pool)
        *fleet, fourth = nodes(4, pool["pool"], labels=pool)
        cluster.api.create_all([*fleet, *objects, *pods])
        first_pods[name] = pods[0]["metadata"]["name"]
        fourth_nodes.append(fourth)
    await start_daemon()
    for name, first in first_pods.items():
        await told(cluster, first, f"gang default/{name}: room for 3 of 4")
    (volcano_group,), _ = dialects.volcano("w", 4)
    await eventually(lambda: phase(cluster, volcano_group) == "Inqueue", "Volcano's status")
    assert bound(cluster) == []

    snapshot, more = tmp_path / "cluster.json", tmp_path / "nodes.yaml"
    more.write_text(yaml.safe_dump_all(fourth_nodes))
    await asyncio.to_thread(berth, "snapshot", snapshot, "--kubeconfig", cluster.kubeconfig)
    report = await asyncio.to_thread(report_of, "-f", snapshot, "-f", more)
    assert len(report["placed"]) == 4 * len(GANGS)
    answer = await asyncio.to_thread(answer_of, cluster, first_pods["jobset:w"])
    assert (answer["peers"]["gang"], answer["peers"]["fitting"]) == ("default/jobset:w", 3)

    cluster.api.create_all(fourth_nodes)
    await eventually(lambda: len(bound(cluster)) == 4 * len(GANGS), "every gang", timeout=60)
    await eventually(lambda: phase(cluster, volcano_group) == "Running", "Volcano's status")


async def test_a_volcano_group_without_pods_is_admitted_if_its_job_names_berth(
    cluster, start_daemon
):
    def submit(name, scheduler_name):
        replicas = {
            "Worker": {"replicas": 2, "template": template({}, scheduler_name=scheduler_name)}
        }
        job = resource("kubeflow.org/v1", "PyTorchJob", name, {"pytorchReplicaSpecs": replicas})
        owners = reference(cluster.api.create(job))
        group = resource(VOLCANO, "PodGroup", name, {"minMember": 2}, ownerReferences=owners)
        return cluster.api.create(group | {"status": {"phase": "Pending"}})

    kinds = (VOLCANO, "PodGroup"), ("kubeflow.org/v1", "PyTorchJob")
    cluster.api.create_all(definition(*each) for each in kinds)
    theirs = submit("theirs", "volcano")
    await start_daemon()
    ours = submit("ours", "berth")
    await eventually(lambda: phase(cluster, ours) == "Inqueue", "the group to be admitted")
    assert cluster.api.get(cluster.api.path(theirs)) == theirs


async def test_one_annotation_makes_a_gang_of_an_indexed_job_and_of_its_tail(cluster, start_daemon):
    spec = {"completionMode": "Indexed", "parallelism": 4, "completions": 6}
    job = resource("batch/v1", "Job", "train", spec | {"template": template(cpu=4)})
    cluster.api.create_all([*nodes(3), job])
    cluster.controller_manager(["job"])
    await start_daemon()
    await eventually(lambda: len(cluster.api.list(PODS)) == 4, "the Job's pods", timeout=60)
    first_wave = [each["metadata"]["name"] for each in cluster.api.list(PODS)]
    await told(cluster, first_wave[0], "gang default/job:train: room for 3 of 4")
    assert bound(cluster) == []
    cluster.api.create(node("more"))
    await eventually(lambda: len(bound(cluster)) == 4, "the first wave")

    for name in "n0", "n1", "n2":
        cluster.api.patch(f"/api/v1/nodes/{name}", {"spec": {"unschedulable": True}})
    for name in first_wave:
        cluster.api.patch(f"{PODS}/{name}/status", {"status": {"phase": "Succeeded"}})
    await eventually(lambda: len(cluster.api.list(PODS)) == 6, "the last two pods", timeout=60)
    last = cluster.api.list(PODS)[-1]["metadata"]["name"]
    await told(cluster, last, "gang default/job:train: room for 1 of 2")
    cluster.api.create(node("another"))
    await eventually(lambda: len(bound(cluster)) == 6, "the tail")


async def test_without_the_right_to_list_jobs_only_their_gangs_wait(cluster):
    job = resource("batch/v1", "Job", "w", {"parallelism": 2, "template": template()})
    pods = dialects.copies("w", 2, cluster.api.create(job), annotations=dialects.ONE_ANNOTATION)
    cluster.api.create_all([*nodes(1), *pods, pod("plain")])
    with Proxy(cluster) as proxy:
        proxy.inject(Answer(403), r"GET /apis/batch/v1/jobs\?", times=math.inf)
        alone = {"leaderElection": {"leaderElect": False}}
        await asyncio.to_thread(cluster.berth, alone, "--kubeconfig", str(proxy.kubeconfig))
        await told(cluster, "w-0", "Berth may not list jobs in batch/v1")
        assert await eventually(lambda: bound(cluster), "the plain pod") == ["plain"]
        proxy.heal()
        await eventually(lambda: len(bound(cluster)) == 3, "the gang", timeout=60)
