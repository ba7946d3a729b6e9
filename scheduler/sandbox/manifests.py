"""Small builders of Kubernetes objects, as plain dicts."""

from collections.abc import Mapping, Sequence
from typing import Any

from scheduler.sandbox.api import Object

Quantity = str | int | float


def node(
    name: str,
    *,
    cpu: Quantity = 4,
    memory: Quantity = "16Gi",
    pods: int = 110,
    resources: Mapping[str, Quantity] | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    taints: Sequence[Object] = (),
    images: Sequence[Object] = (),
    **spec: Any,
) -> Object:
    """A Ready node with its hostname label. Further keywords are fields of its spec."""
    amounts = _amounts({"cpu": cpu, "memory": memory, "pods": pods, **(resources or {})})
    labels = {"kubernetes.io/hostname": name, **(labels or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": _present(name=name, labels=labels, annotations=dict(annotations or {})),
        "spec": _present(taints=list(taints)) | spec,
        "status": _present(
            capacity=amounts,
            allocatable=dict(amounts),
            conditions=[{"type": "Ready", "status": "True"}],
            images=list(images),
        ),
    }


def pod(
    name: str,
    *,
    namespace: str = "default",
    scheduler_name: str = "berth",
    cpu: Quantity | None = None,
    memory: Quantity | None = None,
    resources: Mapping[str, Quantity] | None = None,
    image: str = "pause",
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    **spec: Any,
) -> Object:
    """A pod of one container. Further keywords are fields of its spec, such as `nodeName`."""
    # The API server wants a limit equal to the request for what cannot be overcommitted.
    limits = _amounts(resources or {})
    requests = _amounts({"cpu": cpu, "memory": memory}) | limits
    container = _present(
        name="main", image=image, resources=_present(requests=requests, limits=limits)
    )
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _present(
            name=name,
            namespace=namespace,
            labels=dict(labels or {}),
            annotations=dict(annotations or {}),
        ),
        "spec": {"schedulerName": scheduler_name, "containers": [container], **spec},
    }


def namespace(name: str, *, labels: Mapping[str, str] | None = None) -> Object:
    metadata = _present(name=name, labels=dict(labels or {}))
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def priority_class(name: str, value: int, **fields: Any) -> Object:
    header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return {**header, "metadata": {"name": name}, "value": value, **fields}


def definition(
    api_version: str,
    kind: str,
    scope: str = "Namespaced",
    plural: str | None = None,
    *,
    status: bool = False,
) -> Object:
    """A CustomResourceDefinition that takes any field. `status` gives it that subresource."""
    (group, version), plural = api_version.split("/"), plural or f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    approval = {"api-approved.kubernetes.io": "unapproved"}  # which groups in k8s.io need
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": approval},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [served | ({"subresources": {"status": {}}} if status else {})],
        },
    }


def _amounts(amounts: Mapping[str, Quantity | None]) -> dict[str, str]:
    return {name: str(amount) for name, amount in amounts.items() if amount is not None}


def _present(**fields: Any) -> Object:
    return {name: value for name, value in fields.items() if value}
