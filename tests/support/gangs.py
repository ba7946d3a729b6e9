"""Manifests of gangs, and what a user would see of them."""

from scheduler.plugins.coscheduling import Coscheduling
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import format_time

PLUGINS, KOORDINATOR = "scheduling.x-k8s.io", "scheduling.sigs.k8s.io"
LABELS = {PLUGINS: "scheduling.x-k8s.io/pod-group", KOORDINATOR: f"pod-group.{KOORDINATOR}"}
GANG = "gang.scheduling.koordinator.sh"
REQUIRED = "scheduler.berth/gang-topology-required"
PREFERRED = "scheduler.berth/gang-topology-preferred"


def nodes(count, prefix="n", **fields):
    return [node(f"{prefix}{index}", **fields) for index in range(count)]


def group(name, minimum, dialect=PLUGINS, annotations=None, **spec):
    metadata = {"name": name, "namespace": "default", "annotations": annotations or {}}
    header = {"apiVersion": f"{dialect}/v1alpha1", "kind": "PodGroup"}
    return {**header, "metadata": metadata, "spec": {"minMember": minimum, **spec}}


def members(gang, indexes, dialect=PLUGINS, labels=None, **fields):
    """Pods named like `gang-0` that name a PodGroup. `indexes` may be a count."""
    labels = {LABELS[dialect]: gang, **(labels or {})}
    return [pod(f"{gang}-{i}", labels=labels, **fields) for i in _spread_out(indexes)]


def declared(gang, indexes, minimum, annotations=None, **fields):
    """The same for a gang without a PodGroup."""
    own = {f"{GANG}/name": gang, f"{GANG}/min-available": str(minimum), **(annotations or {})}
    return [pod(f"{gang}-{i}", annotations=own, **fields) for i in _spread_out(indexes)]


def _spread_out(indexes):
    return range(indexes) if isinstance(indexes, int) else indexes


def owned(pods, owner, kind="Job"):
    reference = {"kind": kind, "name": owner, "uid": owner, "controller": True}
    return [{**p, "metadata": {**p["metadata"], "ownerReferences": [reference]}} for p in pods]


def reservation(index):
    template = {"spec": pod("", cpu=2)["spec"]}
    owners = [{"labelSelector": {"matchLabels": {"team": "ml"}}}]
    return {
        "apiVersion": "scheduling.koordinator.sh/v1alpha1",
        "kind": "Reservation",
        "metadata": {"name": f"r{index}"},
        "spec": {"template": template, "owners": owners, "allocateOnce": True, "ttl": "0s"},
    }


# For `scheduler.sdk.testing.Cluster`


def places(cluster, pods):
    return [cluster.get(each)["spec"].get("nodeName") for each in pods]


def bound(cluster, pods):
    return sum(map(bool, places(cluster, pods)))


def reasons(cluster, pods):
    return {cluster.why_pending(each["metadata"]["name"]) for each in pods}


def told(cluster, pods):
    """The one reason that all these pods give, once a growing gang has been told it."""
    cluster.advance(3)
    (reason,) = reasons(cluster, pods)
    return reason


def set_phase(cluster, pods, phase):
    for each in pods:
        cluster.patch(each, {"status": {"phase": phase}})


def terminate(cluster, pods, grace=30):
    for each in pods:
        cluster.patch(each, {"metadata": {"deletionTimestamp": format_time(cluster.now + grace)}})


def existing(cluster, pods):
    return [each["metadata"]["name"] for each in pods if cluster.get(each)]


def holds(cluster):
    shown = cluster.plugin(Coscheduling).gangs()
    return {each["gang"].removeprefix("default/"): each["hold"] for each in shown if each["hold"]}
