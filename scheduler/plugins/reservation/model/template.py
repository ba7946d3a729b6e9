"""Converts a pod template to the pod that the API server would make of it."""

from collections.abc import Mapping
from typing import Any

import msgspec

from scheduler.sdk import PODS, Frozen, Pod, Quantity, parse_resources, set_pod_defaults

_Tree = dict[str, Any]


class _Metadata(Frozen, frozen=True):
    namespace: str = ""
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)


class _Resources(Frozen, frozen=True):
    requests: dict[str, Quantity] = msgspec.field(default_factory=dict)
    limits: dict[str, Quantity] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, amount in parse_resources(self.limits | self.requests).items():
            if amount < 0:
                raise ValueError(f"the amount of {name} is below zero")


class _Container(Frozen, frozen=True):
    resources: _Resources = _Resources()
    ports: tuple[_Tree, ...] = ()


class _Spec(Frozen, frozen=True):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    resources: _Resources = _Resources()
    volumes: tuple[_Tree, ...] = ()


class _Template(Frozen, frozen=True):
    """The fields that this module defaults. Decoding the pod validates the others."""

    metadata: _Metadata = _Metadata()
    spec: _Spec = _Spec()


def pod_from(template: object, metadata: Mapping[str, Any], priority: int) -> Pod:
    """Returns the pod, with `metadata` over the template's. Raises `ValueError` if invalid."""
    tree = _without_nulls(template)
    try:
        own = msgspec.convert(tree, _Template).metadata
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    spec = {"priority": priority, **tree.get("spec", {})}
    spec.pop("nodeName", None)
    labels = own.labels | metadata["labels"]
    merged = {
        **metadata,
        "namespace": own.namespace or "default",
        "labels": labels,
        "annotations": own.annotations | metadata["annotations"],
    }
    manifest = {"metadata": merged, "spec": spec}
    decode_pod(manifest)  # validates the affinity, which defaulting reads
    set_pod_defaults(spec, labels)
    _default_pod_level_requests(spec)
    # Only a real pod gets a claim for an ephemeral volume, so a stand-in would wait forever.
    spec["volumes"] = [each for each in spec.get("volumes", ()) if "ephemeral" not in each]
    return decode_pod(manifest)


def decode_pod(manifest: Mapping[str, Any]) -> Pod:
    pod = PODS.decode(msgspec.json.encode(manifest))
    if pod.problem:
        raise ValueError(pod.problem)
    return pod


def _without_nulls(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _without_nulls(value) for key, value in tree.items() if value is not None}
    return list(map(_without_nulls, tree)) if isinstance(tree, list) else tree


def _default_pod_level_requests(spec: _Tree) -> None:
    containers = (*spec.get("initContainers", ()), *spec.get("containers", ()))
    requested = {name for each in containers for name in each["resources"]["requests"]}
    if whole := spec.get("resources"):
        limits = {name: n for name, n in whole.get("limits", {}).items() if name not in requested}
        whole["requests"] = limits | whole.get("requests", {})
