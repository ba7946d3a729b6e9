"""The objects that workloads need beside nodes and pods, and pods' rules about each other."""

import time
from pathlib import Path
from random import Random

import yaml

from scheduler.model.formats import format_time
from scheduler.sandbox.api import Object

CSI_DRIVER = "disk.example.com"
GPU_DRIVER = "gpu.example.com"
TEAM = {"purpose": "team"}
"""The labels of the namespaces that `across_teams` selects."""
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_CRDS = Path(__file__).parents[1] / "charts/berth/definitions"


def pod_group(name: str, size: int, namespace: str = "default") -> Object:
    header = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup"}
    metadata = {"name": name, "namespace": namespace}
    return {**header, "metadata": metadata, "spec": {"minMember": size}}


def berths_definitions() -> list[Object]:
    return [yaml.safe_load(file.read_text()) for file in sorted(_CRDS.glob("*.yaml"))]


def node_metric(node: Object, random: Random) -> Object:
    """Up to 80% busy, so that the default threshold rules out about a fifth of the nodes."""
    cores = int(node["status"]["allocatable"]["cpu"]) * random.uniform(0, 0.8)
    usage = {"resources": {"cpu": f"{cores * 1000:.0f}m", "memory": f"{cores * 4096:.0f}Mi"}}
    return {
        "apiVersion": "slo.koordinator.sh/v1alpha1",
        "kind": "NodeMetric",
        "metadata": {"name": node["metadata"]["name"]},
        "status": {"updateTime": format_time(time.time()), "nodeMetric": {"nodeUsage": usage}},
    }


def replica_set(app: str, pod: Object) -> Object:
    template = {"metadata": {"labels": {"app": app}}, "spec": pod["spec"]}
    spec = {"selector": {"matchLabels": {"app": app}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": app}, "spec": spec}


def owned(pod: Object, kind: str, name: str) -> Object:
    """Schedulers find an owner by name, and no garbage collector runs to check its UID."""
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}
    return pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner]}}


def service(app: str, namespace: str = "default") -> Object:
    spec = {"selector": {"app": app}, "ports": [{"port": 80}]}
    metadata = {"name": app, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def csi_node(name: str, limit: int) -> Object:
    drivers = [{"name": CSI_DRIVER, "nodeID": name, "allocatable": {"count": limit}}]
    header = {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode"}
    return {**header, "metadata": {"name": name}, "spec": {"drivers": drivers}}


def bound_disk(name: str, key: str, domain: str) -> list[Object]:
    """A CSI volume that only nodes with this label can reach, and the claim that is bound to it."""
    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"]}
    near = {"matchExpressions": [{"key": key, "operator": "In", "values": [domain]}]}
    volume = {
        "capacity": size,
        "csi": {"driver": CSI_DRIVER, "volumeHandle": name},
        "claimRef": {"namespace": "default", "name": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [near]}},
    }
    claim = {"resources": {"requests": size}, "volumeName": name}
    completed = {"pv.kubernetes.io/bind-completed": "yes"}
    bound = {"name": name, "namespace": "default", "annotations": completed}
    return [
        {"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": modes | spec}
        for kind, metadata, spec in (
            ("PersistentVolume", {"name": name}, volume),
            ("PersistentVolumeClaim", bound, claim),
        )
    ]


def gpu_class() -> Object:
    selector = {"cel": {"expression": f"device.driver == '{GPU_DRIVER}'"}}
    return _of_devices("DeviceClass", GPU_DRIVER, {"selectors": [selector]})


def gpu_slice(node_name: str, count: int) -> Object:
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {
                "model": {"string": "large"},
                "uuid": {"string": f"{node_name}-{index}"},
            },
            "capacity": {"memory": {"value": "80Gi"}},
        }
        for index in range(count)
    ]
    pool = {"name": node_name, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": GPU_DRIVER, "nodeName": node_name, "pool": pool, "devices": devices}
    return _of_devices("ResourceSlice", node_name, spec)


def gpu_claim(name: str, *requests: Object) -> Object:
    """Each request has further fields of `exactly`."""
    listed = [
        {"name": f"gpu-{index}", "exactly": {"deviceClassName": GPU_DRIVER, **each}}
        for index, each in enumerate(requests)
    ]
    return _of_devices("ResourceClaim", name, {"devices": {"requests": listed}})


def gpu_template(name: str) -> Object:
    return _of_devices("ResourceClaimTemplate", name, {"spec": gpu_claim(name, {})["spec"]})


def _of_devices(kind: str, name: str, spec: Object) -> Object:
    metadata = {"name": name} | ({"namespace": "default"} if "Claim" in kind else {})
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}


def _term(app: str, key: str) -> Object:
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}


def spread(app: str, key: str, when: str) -> Object:
    constraint = {**_term(app, key), "maxSkew": 1, "whenUnsatisfiable": when}
    return {"topologySpreadConstraints": [constraint]}


def across_teams(app: str, key: str) -> Object:
    """A term for the teams' namespaces and that of the timed pods."""
    return _term(app, key) | {"namespaces": ["default"], "namespaceSelector": {"matchLabels": TEAM}}


def required(kind: str, term: Object) -> Object:
    return {"affinity": {kind: {_REQUIRED: [term]}}}


def only_on(node_name: str) -> Object:
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    return {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [term]}}}}


def apart(app: str, key: str) -> Object:
    return required("podAntiAffinity", _term(app, key))


def together(app: str, key: str) -> Object:
    wish = {"weight": 1, "podAffinityTerm": _term(app, key)}
    terms = {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}
    return {"affinity": {"podAffinity": terms}}
