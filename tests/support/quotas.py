"""Manifests of quotas and their pods, and what a user would see of them."""

import json

from scheduler.plugins.elastic_quota import ElasticQuota
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk.testing import Cluster

GPU = "nvidia.com/gpu"
Q = "quota.scheduling.koordinator.sh/"
PLUGINS, KOORDINATOR = "scheduling.x-k8s.io", "scheduling.sigs.k8s.io"


def quota(name, min=None, max=None, *, dialect=KOORDINATOR, namespace=None, **more):  # noqa: A002
    """It lives in, and governs, the namespace of its name. A bare amount is of GPUs."""
    labels = {f"{Q}parent": more.pop("parent", ""), **more.pop("labels", {})}
    labels[f"{Q}is-parent"] = str(more.pop("is_parent", False)).lower()
    labels[f"{Q}allow-lent-resource"] = str(more.pop("lends", True)).lower()
    annotations = more.pop("annotations", {})
    if "namespaces" in more:
        annotations[f"{Q}namespaces"] = json.dumps(more.pop("namespaces"))
    if "weight" in more:
        annotations[f"{Q}shared-weight"] = json.dumps(_amounts(more.pop("weight")))
    assert not more
    metadata = {"name": name, "namespace": namespace or name}
    return {
        "apiVersion": f"{dialect}/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": metadata | {"labels": labels, "annotations": annotations},
        "spec": {"min": _amounts(min), "max": _amounts(max)},
    }


def _amounts(amounts):
    return {GPU: amounts} if isinstance(amounts, int) else amounts or {}


def gpu_nodes(count, gpus=2, **fields):
    return [node(f"n{index}", resources={GPU: gpus}, **fields) for index in range(count)]


def team(namespace, indexes, gpus=1, **fields):
    """Pods named like `a-0`. `indexes` may be a count."""
    indexes = range(indexes) if isinstance(indexes, int) else indexes
    resources = {GPU: gpus} if gpus else {}
    return [
        pod(f"{namespace}-{i}", namespace=namespace, resources=resources, **fields) for i in indexes
    ]


def in_gang(minimum, name="g"):
    prefix = "gang.scheduling.koordinator.sh"
    return {"annotations": {f"{prefix}/name": name, f"{prefix}/min-available": str(minimum)}}


def with_quotas(*manifests, plugins=(), **args):
    return Cluster(*manifests, plugins=["ElasticQuota", *plugins], args={"ElasticQuota": args})


def running(cluster, pods):
    return sum(bool(each and each["spec"].get("nodeName")) for each in map(cluster.get, pods))


def gone(cluster, pods):
    return [each for each in pods if cluster.get(each) is None]


def condition(cluster, manifest):
    [found] = cluster.get(manifest)["status"]["conditions"]
    return found.get("reason"), found.get("message")


def reasons(cluster, pods):
    return [condition(cluster, each)[0] for each in pods]


def figures(cluster):
    """What the debug port says of each quota, by name."""
    served = cluster._run.loop.run_until_complete(cluster.plugin(ElasticQuota).quotas())
    return {each["name"]: each for each in served["items"]}


def slow_deletions(cluster):
    """From now on a victim only becomes terminating, until the test deletes it."""
    writer = cluster._run.writer
    request = writer.request

    async def slowly(method, path, body=None, **options):
        if method == "DELETE":
            method, body = "PATCH", {"metadata": {"deletionTimestamp": "2030-01-08T00:00:00Z"}}
        return await request(method, path, body, **options)

    writer.request = slowly
