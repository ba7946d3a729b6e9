"""Pods that need objects of other kinds: volumes, devices, groups and quotas."""

import math
from random import Random
from typing import Any

from benchmarks import objects
from benchmarks.quotas import three_levels
from benchmarks.workloads.cluster import (
    ZONE,
    ZONES,
    Cluster,
    make_nodes,
    make_pod,
)
from benchmarks.workloads.placement import plain
from scheduler.sandbox import manifests
from scheduler.sandbox.api import Object

ATTACH_LIMIT = 3
GANG_SIZES = (1000, 64, 8)
DEVICES_PER_NODE = 10


def volumes(nodes: int, pods: int, random: Random) -> Cluster:
    """Each pod has a bound CSI volume in one zone, and a node can attach only a few."""
    machines, zones = make_nodes(nodes, random), min(ZONES, nodes)
    limit = max(ATTACH_LIMIT, 2 * math.ceil(pods / nodes))
    others = [objects.csi_node(node["metadata"]["name"], limit) for node in machines]
    pending = []
    for index in range(pods):
        disk = f"disk-{index:06}"
        others += objects.bound_disk(disk, ZONE, f"zone-{index % zones}")
        mount = {"name": "data", "persistentVolumeClaim": {"claimName": disk}}
        pending.append(make_pod(index, "stateful", volumes=[mount]))
    return Cluster(machines, pending, others=others)


def devices(nodes: int, pods: int, random: Random) -> Cluster:
    """Each pod has a claim for one device, from a template. There are no more pods than devices."""
    machines = make_nodes(nodes, random)
    others = [objects.gpu_slice(node["metadata"]["name"], DEVICES_PER_NODE) for node in machines]
    others += [objects.gpu_class(), objects.gpu_template("one-gpu")]
    claims = [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]
    count = min(pods, nodes * DEVICES_PER_NODE)
    pending = [make_pod(index, "trainer", resourceClaims=claims) for index in range(count)]
    return Cluster(machines, pending, others=others)


def features(nodes: int, pods: int, random: Random) -> Cluster:
    """Plain pods, on a cluster that has the custom resources which Berth's variants need."""
    cluster = plain(nodes, pods, random)
    reports = [objects.node_metric(node, random) for node in cluster.nodes]
    metrics = manifests.definition("slo.koordinator.sh/v1alpha1", "NodeMetric", "Cluster")
    definitions = [*objects.berths_definitions(), metrics]
    return Cluster(cluster.nodes, cluster.pending, others=reports, definitions=definitions)


def gangs(nodes: int, pods: int, random: Random) -> Cluster:
    """Plain pods in gangs, about a third of them in gangs of each size."""
    sizes: list[int] = []
    for size in GANG_SIZES:
        left = pods - sum(sizes)
        sizes += [size] * (left // size if size == GANG_SIZES[-1] else round(pods / 3 / size))
    random.shuffle(sizes)
    size_of = {f"gang-{number:04}": size for number, size in enumerate(sizes)}
    pending = [gang_member(index, gang) for gang, size in size_of.items() for index in range(size)]
    groups = [objects.pod_group(gang, size) for gang, size in size_of.items()]
    return Cluster(
        make_nodes(nodes, random), pending, others=groups, definitions=objects.berths_definitions()
    )


def quotas(nodes: int, pods: int, random: Random, nodes_each: int = 5) -> Cluster:
    """Plain pods in a tree of three levels, with a quota for every few nodes."""
    cluster = plain(nodes, pods, random)
    tree = three_levels(nodes // nodes_each, cluster.pending)
    definitions = objects.berths_definitions()
    return Cluster(cluster.nodes, cluster.pending, others=tree, definitions=definitions)


def gang_member(index: int, gang: str, **fields: Any) -> Object:
    pod = make_pod(index, gang, **fields)
    pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = gang
    return pod
