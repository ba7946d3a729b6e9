"""The objects that scenes are made of, and changes to their pods."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Final

from benchmarks import objects
from benchmarks.workloads import ZONE, ZONES
from scheduler.sandbox import manifests
from scheduler.sandbox.api import Object

REGION: Final = "topology.kubernetes.io/region"
"""All nodes share one value of it."""
_GANG: Final = "scheduling.x-k8s.io/pod-group"
_CLASS: Final = "on-first-use"


def name_of(obj: Object) -> str:
    return str(obj["metadata"]["name"])


def zone(index: int) -> str:
    return f"zone-{index % ZONES}"


def nodes(count: int) -> list[Object]:
    """Returns nodes of four cores each."""
    return [
        manifests.node(f"node-{index}", labels={ZONE: zone(index), REGION: "only"})
        for index in range(count)
    ]


def pods(app: str, count: int, **fields: Any) -> list[Object]:
    """Two sizes take turns, so that each pod gets a whole cycle and none is part of a batch."""
    return [
        manifests.pod(f"{app}-{index}", labels={"app": app}, memory=f"{1 + index % 2}Mi", **fields)
        for index in range(count)
    ]


def running(app: str, count: int, on: Sequence[Object], **fields: Any) -> list[Object]:
    """Pods that are dealt out to these nodes in turn."""
    made = pods(app, count, **fields)
    for index, pod in enumerate(made):
        pod["spec"]["nodeName"] = name_of(on[index % len(on)])
    return made


def label(obj: Object, key: str, value: object) -> None:
    obj["metadata"]["labels"][key] = str(value)


def term(key: str, **labels: object) -> Object:
    selector = {"matchLabels": {name: str(value) for name, value in labels.items()}}
    return {"topologyKey": key, "labelSelector": selector}


def avoid(pod: Object, terms: Sequence[Object]) -> None:
    _anti_affinity(pod, "required").extend(terms)


def rather_avoid(pod: Object, terms: Sequence[Object]) -> None:
    _anti_affinity(pod, "preferred").extend({"weight": 1, "podAffinityTerm": t} for t in terms)


def _anti_affinity(pod: Object, strength: str) -> list[Object]:
    rules = pod["spec"].setdefault("affinity", {}).setdefault("podAntiAffinity", {})
    terms: list[Object] = rules.setdefault(f"{strength}DuringSchedulingIgnoredDuringExecution", [])
    return terms


def spread(pod: Object, terms: Sequence[Object], max_skew: int) -> None:
    rule = {"maxSkew": max_skew, "whenUnsatisfiable": "DoNotSchedule"}
    pod["spec"]["topologySpreadConstraints"] = [each | rule for each in terms]


def gang(members: Sequence[Object]) -> Object:
    """Makes the pods a gang, which is named after the first, and returns its PodGroup."""
    name = name_of(members[0])
    for pod in members:
        label(pod, _GANG, name)
    return objects.pod_group(name, len(members))


def gang_with_roles(members: Sequence[Object], roles: int) -> Object:
    """Makes the pods a Volcano gang. They are dealt out to roles, and every pod is required."""
    name, minimums = name_of(members[0]), Counter[str]()
    for index, pod in enumerate(members):
        minimums[role := f"role-{index % roles}"] += 1
        marks = {"scheduling.k8s.io/group-name": name, "volcano.sh/task-spec": role}
        pod["metadata"].setdefault("annotations", {}).update(marks)
    spec = {"minMember": len(members), "minTaskMember": dict(minimums)}
    return _namespaced("scheduling.volcano.sh/v1beta1", "PodGroup", name) | {"spec": spec}


def gang_in_levels(members: Sequence[Object], levels: Sequence[str]) -> Object:
    group = gang(members)
    group["metadata"]["annotations"] = {"scheduler.berth/gang-topology-preferred": ",".join(levels)}
    return group


def service(name: str, labels: Mapping[str, str]) -> Object:
    spec = {"selector": dict(labels)}
    return _namespaced("v1", "Service", name) | {"spec": spec}


def budget(name: str, labels: Mapping[str, str], allowed: int) -> Object:
    spec, status = {"selector": {"matchLabels": dict(labels)}}, {"disruptionsAllowed": allowed}
    return _namespaced("policy/v1", "PodDisruptionBudget", name) | {"spec": spec, "status": status}


def reservation(name: str, owners: Mapping[str, str], **template: Any) -> Object:
    spec = {
        "template": {"spec": manifests.pod(name, **template)["spec"]},
        "owners": [{"labelSelector": {"matchLabels": dict(owners)}}],
    }
    header = {"apiVersion": "scheduling.koordinator.sh/v1alpha1", "kind": "Reservation"}
    return {**header, "metadata": {"name": name}, "spec": spec}


def storage_class() -> Object:
    header = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"}
    mode = {
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    return {**header, "metadata": {"name": _CLASS}, **mode}


def mount(pod: Object, in_zone: str, *, is_bound: bool) -> list[Object]:
    """Gives the pod one more claim, and returns it with a volume that is or could be its own."""
    mounts = pod["spec"].setdefault("volumes", [])
    name = f"{name_of(pod)}-{len(mounts)}"
    mounts.append({"name": name, "persistentVolumeClaim": {"claimName": name}})
    volume, claim = objects.bound_disk(name, ZONE, in_zone)
    if not is_bound:
        del volume["spec"]["claimRef"], claim["spec"]["volumeName"]
        del claim["metadata"]["annotations"]
        volume["spec"]["storageClassName"] = claim["spec"]["storageClassName"] = _CLASS
        volume["status"] = {"phase": "Available"}
    return [volume, claim]


def claim_gpus(pod: Object, requests: int, unwanted_model: str) -> Object:
    """Gives the pod a claim with so many requests for one GPU, and returns the claim."""
    pod["spec"]["resourceClaims"] = [{"name": "gpus", "resourceClaimName": name_of(pod)}]
    expression = f"device.attributes['{objects.GPU_DRIVER}'].model != '{unwanted_model}'"
    request = {"selectors": [{"cel": {"expression": expression}}]}
    return objects.gpu_claim(name_of(pod), *[request] * requests)


def _namespaced(api_version: str, kind: str, name: str) -> Object:
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}
