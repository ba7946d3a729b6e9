"""Gives a new pod the API server's defaults, as far as they affect scheduling."""

import copy
from collections.abc import Sequence
from typing import Annotated, Any, Final

import msgspec
from msgspec import field

from scheduler.model import admission, api_types
from scheduler.model.decode import PODS
from scheduler.model.frozen import Frozen
from scheduler.model.quantity import CPU, MEMORY, to_nanos
from scheduler.offline.admission.objects import check, fault
from scheduler.offline.admission.policies import Policies
from scheduler.offline.store import Manifest

_TOLERATED_FOR_A_WHILE: Final = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class _Resources(Frozen, frozen=True, forbid_unknown_fields=True):
    requests: admission.Quantities = field(default_factory=dict)
    limits: admission.Quantities = field(default_factory=dict)
    claims: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        for name, quantity in (*self.requests.items(), *self.limits.items()):
            if to_nanos(quantity) < 0:
                raise ValueError(f"{name} cannot be negative")


class _Container(Frozen, frozen=True):
    resources: _Resources | None = None


class _Spec(Frozen, frozen=True):
    """The fields that admission reads and the engine does not."""

    containers: Annotated[tuple[_Container, ...], msgspec.Meta(min_length=1)]
    init_containers: tuple[_Container, ...] = ()
    resources: _Resources | None = None
    host_network: bool = False
    priority_class_name: str = ""
    runtime_class_name: str = ""


class _Pod(Frozen, frozen=True):
    spec: _Spec


def admitted(manifest: Manifest, policies: Policies) -> Manifest:
    """Returns a normalized pod with its defaults. Raises `ValueError` if it would be refused."""
    msgspec.convert(manifest, _Pod)
    msgspec.convert(manifest, api_types.Pod)
    metadata, spec = manifest["metadata"], copy.deepcopy(manifest["spec"])
    pod = {**manifest, "spec": spec}
    containers = [*spec.get("initContainers", ()), *spec["containers"]]
    admission.set_container_defaults(spec)
    _set_pod_level_requests(spec, containers)
    namespace = metadata["namespace"]
    for resources in (container["resources"] for container in containers):
        resources["limits"] = policies.default_limits[namespace] | resources.get("limits", {})
        requests = policies.default_requests[namespace] | resources["requests"]
        resources["requests"] = dict(sorted(requests.items()))  # reasons follow this order
    _set_priority(spec, policies)
    _set_tolerations(spec)
    _set_runtime(spec, policies)
    for term in admission.pod_affinity_terms(spec):
        admission.fold_label_keys(term, metadata.get("labels", {}))
    check(pod, [PODS])
    return pod


def _set_pod_level_requests(spec: Manifest, containers: Sequence[Manifest]) -> None:
    """With pod-level limits, requests default to the containers' sum, or else to those limits."""
    resources = spec.get("resources", {})
    if limits := resources.get("limits"):
        lists = {name: spec.get(name, []) for name in ("containers", "initContainers")}
        total = PODS.decode(msgspec.json.encode({"spec": lists})).requests
        summed = {
            name: f"{total.get(name, 0)}{unit}"
            for name, unit in ((CPU, "m"), (MEMORY, ""))
            if any(name in each["resources"]["requests"] for each in containers)
        }
        resources["requests"] = limits | summed | resources.get("requests", {})


def _set_priority(spec: Manifest, policies: Policies) -> None:
    name = spec.get("priorityClassName")
    found = policies.priority_classes.get(name) if name else policies.default_priority
    if found:
        spec.setdefault("priority", found.value)
        spec.setdefault("preemptionPolicy", found.preemption_policy)
    elif "priority" not in spec:
        raise fault("spec.priorityClassName", f"there is no PriorityClass {name}; add it with -f")


def _set_tolerations(spec: Manifest) -> None:
    tolerations = spec.setdefault("tolerations", [])
    keys = {e.get("key", "") for e in tolerations if e.get("effect", "") in ("", "NoExecute")}
    tolerations += [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in _TOLERATED_FOR_A_WHILE
        if keys.isdisjoint(("", key))
    ]


def _set_runtime(spec: Manifest, policies: Policies) -> None:
    if not (name := spec.get("runtimeClassName")):
        return
    if not (runtime := policies.runtime_classes.get(name)):
        raise fault("spec.runtimeClassName", f"there is no RuntimeClass {name}; add it with -f")
    if conflict := runtime.add_to(spec):
        raise fault("spec.nodeSelector", conflict)
