"""Nodes and running pods with the fields that a kubelet and a Deployment give them."""

from typing import Final

from benchmarks.workloads import SCHEDULER_NAME, ZONE
from scheduler.model.formats import format_time
from scheduler.sandbox import manifests
from scheduler.sandbox.api import Object

LAST_REPORT: Final = 1_750_000_000
"""The time in the fields that a routine status update moves on."""

_STARTED: Final = format_time(1_700_000_000)
_DIGEST: Final = "sha256:" + "5e" * 32


def plain_pod(name: str, **fields: object) -> Object:
    spec: Object = {"cpu": "100m", "memory": "100Mi", "scheduler_name": SCHEDULER_NAME, **fields}
    return manifests.pod(name, **spec)


def node(name: str, zone: str) -> Object:
    labels = {
        ZONE: zone,
        "topology.kubernetes.io/region": "north",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "standard-64",
    }
    images = [
        {"names": [f"images.example/base-{n}@{_DIGEST}", f"images.example/base-{n}:1.0"]}
        | {"sizeBytes": 10_000_000 * n}
        for n in range(1, 21)
    ]
    annotations = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
    made = manifests.node(
        name, cpu=64, memory="256Gi", labels=labels, annotations=annotations, images=images
    )
    made["status"]["addresses"] = [{"type": "Hostname", "address": name}]
    made["status"]["conditions"] = [
        {
            "type": kind,
            "status": str(kind == "Ready"),
            "reason": f"KubeletReports{kind}",
            "message": f"the kubelet has checked {kind}",
            "lastHeartbeatTime": format_time(LAST_REPORT),
            "lastTransitionTime": _STARTED,
        }
        for kind in ("MemoryPressure", "DiskPressure", "PIDPressure", "Ready")
    ]
    return made


def running_pod(name: str, namespace: str, app: str, node_name: str) -> Object:
    """About 8 KiB of JSON once the API server has added defaults and `managedFields`."""
    containers = [_container("main", app), _container("proxy", "proxy")]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app}
    token = {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}}
    made = manifests.pod(
        name,
        namespace=namespace,
        scheduler_name="default-scheduler",
        labels={"app": app, "pod-template-hash": "7d9c6b5f48", "tier": "backend"},
        annotations={"prometheus.io/scrape": "true", "prometheus.io/port": "9090"},
        nodeName=node_name,
        serviceAccountName="default",
        containers=containers,
        volumes=[{"name": "api-access", "projected": {"sources": [token]}}],
    )
    made["metadata"]["ownerReferences"] = [{**owner, "controller": True}]
    steps = ("PodReadyToStartContainers", "Initialized", "ContainersReady", "PodScheduled")
    since = {**dict.fromkeys(steps, _STARTED), "Ready": format_time(LAST_REPORT)}
    made["status"] = {
        "phase": "Running",
        "startTime": _STARTED,
        "hostIP": "10.0.0.1",
        "podIP": "10.1.0.1",
        "conditions": [
            {"type": kind, "status": "True", "lastTransitionTime": time}
            for kind, time in since.items()
        ],
        "containerStatuses": [_container_status(each) for each in containers],
    }
    return made


def _container(name: str, image: str) -> Object:
    return {
        "name": name,
        "image": f"images.example/{image}:1.0",
        "env": [{"name": f"SETTING_{n}", "value": f"the value of setting {n}"} for n in range(5)],
        "ports": [{"name": name, "containerPort": 8000 + len(name)}],
        "resources": {
            "requests": {"cpu": "100m", "memory": "256Mi"},
            "limits": {"memory": "512Mi"},
        },
        "readinessProbe": {"httpGet": {"path": "/ready", "port": name}},
        "volumeMounts": [{"name": "api-access", "mountPath": "/var/run/secrets/api"}],
    }


def _container_status(container: Object) -> Object:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": f"{container['image']}@{_DIGEST}",
        "containerID": "containerd://" + "c4" * 32,
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": _STARTED}},
        "resources": container["resources"],
        "allocatedResources": container["resources"]["requests"],
    }
