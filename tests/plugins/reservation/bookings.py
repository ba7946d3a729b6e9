"""Reservations and their owners, as manifests."""

import json

from scheduler.sandbox.manifests import pod

GROUP = "scheduling.koordinator.sh"
AFFINITY = f"{GROUP}/reservation-affinity"
ALLOCATED = f"{GROUP}/reservation-allocated"
ORDER = f"{GROUP}/reservation-order"
WEB = {"app": "web"}
SANDBOXED = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "sandboxed"},
    "handler": "sandboxed",
    "overhead": {"podFixed": {"cpu": "250m"}},
    "scheduling": {
        "nodeSelector": {"sandbox": "yes"},
        "tolerations": [{"key": "sandbox", "operator": "Exists"}],
    },
}
DEFAULTS = {
    "apiVersion": "v1",
    "kind": "LimitRange",
    "metadata": {"name": "defaults", "namespace": "default"},
    "spec": {"limits": [{"type": "Container", "default": {"cpu": "2", "memory": "1Gi"}}]},
}


def reservation(name="r", *, template=None, labels=None, annotations=None, status=None, **spec):
    """For pods labelled `WEB`. `cpu`, `memory` and `on` (a node) go into the template."""
    amounts = {key: spec.pop(key, None) for key in ("cpu", "memory")}
    inner = pod(name, **amounts)["spec"] | ({"nodeName": spec.pop("on")} if "on" in spec else {})
    return {
        "apiVersion": f"{GROUP}/v1alpha1",
        "kind": "Reservation",
        "metadata": {"name": name, "labels": labels or {}, "annotations": annotations or {}},
        "spec": {
            "template": {"spec": inner | (template or {})},
            "owners": [{"labelSelector": {"matchLabels": WEB}}],
            **spec,
        },
        **({"status": status} if status else {}),
    }


def reusable(name="r", **fields):
    return reservation(name, allocateOnce=False, **fields)


def owner(name="owner", *, affinity=None, annotations=None, labels=None, **fields):
    wishes = {} if affinity is None else {AFFINITY: json.dumps(affinity)}
    return pod(
        name, labels=WEB | (labels or {}), annotations=wishes | (annotations or {}), **fields
    )


def with_port(port, **requests):
    """The `containers` of a pod or a template."""
    ports = [{"containerPort": port, "hostPort": port}]
    return [{"name": "main", "image": "pause", "ports": ports, "resources": {"requests": requests}}]


def status(cluster, name="r"):
    return cluster.get(reservation(name)).get("status", {})


def said(status):
    """Each condition as `type/status/reason`."""
    return [f"{c['type']}/{c['status']}/{c['reason']}" for c in status.get("conditions", [])]


def standing(cluster, name="r"):
    """Its phase and its node."""
    return status(cluster, name).get("phase"), status(cluster, name).get("nodeName")


def why_not_ready(status):
    return next(c.get("message") for c in status["conditions"] if c["type"] == "Ready")


def intruder(name="intruder", on="a", **fields):
    """A pod that another scheduler has placed."""
    return pod(name, scheduler_name="default-scheduler", nodeName=on, **fields)


def link(stored):
    """The name of the Reservation that a stored pod is annotated with."""
    text = stored["metadata"].get("annotations", {}).get(ALLOCATED)
    return json.loads(text)["name"] if text else None


def home(cluster, name="owner"):
    return link(cluster.get(pod(name)))
