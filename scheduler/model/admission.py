"""Applies the API server's defaults to a new pod, and decodes the objects that supply them."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Final, Literal

from msgspec import Meta, field

from scheduler.model.frozen import Frozen
from scheduler.model.kind import Kind, Object, decoder_for
from scheduler.model.quantity import Quantity, to_nanos

Quantities = dict[str, Quantity]
_Tree = dict[str, Any]


class PriorityClass(Object, frozen=True, kw_only=True):
    value: Annotated[int, Meta(ge=-(2**31), lt=2**31)] = 0
    global_default: bool = False
    preemption_policy: Literal["PreemptLowerPriority", "Never"] = "PreemptLowerPriority"


class _Overhead(Frozen, frozen=True):
    pod_fixed: Quantities = field(default_factory=dict)


class _Scheduling(Frozen, frozen=True):
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[_Tree, ...] = ()


class RuntimeClass(Object, frozen=True, kw_only=True):
    overhead: _Overhead = field(default_factory=_Overhead)
    scheduling: _Scheduling = field(default_factory=_Scheduling)

    def add_to(self, spec: dict[str, Any]) -> str:
        """Changes a pod's spec. Returns the conflict with its `nodeSelector`, or ""."""
        spec.setdefault("overhead", self.overhead.pod_fixed)
        tolerations = spec.setdefault("tolerations", [])
        tolerations += [each for each in self.scheduling.tolerations if each not in tolerations]
        selector = spec.setdefault("nodeSelector", {})
        for key, value in self.scheduling.node_selector.items():
            if selector.setdefault(key, value) != value:
                return f"RuntimeClass {self.name} needs {key}={value}"
        return ""


class _Limit(Frozen, frozen=True):
    type: str = ""
    min: Quantities = field(default_factory=dict)
    max: Quantities = field(default_factory=dict)
    default: Quantities = field(default_factory=dict)
    default_request: Quantities = field(default_factory=dict)

    def __post_init__(self) -> None:
        for quantity in (*self.requests.values(), *self.limits.values()):
            to_nanos(quantity)

    @property
    def limits(self) -> Quantities:
        return self.max | self.default

    @property
    def requests(self) -> Quantities:
        return self.min | self.limits | self.default_request


class _LimitRangeSpec(Frozen, frozen=True):
    limits: tuple[_Limit, ...] | None = None


class LimitRange(Object, frozen=True, kw_only=True):
    spec: _LimitRangeSpec = _LimitRangeSpec()

    @property
    def container_defaults(self) -> list[_Limit]:
        return [each for each in self.spec.limits or () if each.type == "Container"]


PRIORITY_CLASSES: Final = Kind(
    "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", decoder_for(PriorityClass)
)
"""PriorityClasses."""
RUNTIME_CLASSES: Final = Kind(
    "node.k8s.io/v1", "RuntimeClass", "runtimeclasses", decoder_for(RuntimeClass)
)
"""RuntimeClasses."""
LIMIT_RANGES: Final = Kind(
    "v1", "LimitRange", "limitranges", decoder_for(LimitRange), index=lambda each: [each.namespace]
)
"""LimitRanges, indexed by namespace."""


def set_pod_defaults(spec: dict[str, Any], labels: Mapping[str, str]) -> None:
    """Adds the API server's defaults to a spec.

    It sets containers' requests and host ports, and folds label keys into affinity selectors.
    """
    set_container_defaults(spec)
    for term in pod_affinity_terms(spec):
        if "labelSelector" in term:
            fold_label_keys(term, labels)


def set_container_defaults(spec: _Tree) -> None:
    """Defaults requests from limits and, under `hostNetwork`, host ports from container ports."""
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        resources = container.setdefault("resources", {})
        resources["requests"] = resources.get("limits", {}) | resources.get("requests", {})
        for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
            port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)


def pod_affinity_terms(spec: _Tree) -> Iterator[_Tree]:
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = spec.get("affinity", {}).get(kind, {})
        yield from rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        for preferred in rules.get("preferredDuringSchedulingIgnoredDuringExecution", ()):
            yield preferred["podAffinityTerm"]


def fold_label_keys(term: _Tree, labels: Mapping[str, str]) -> None:
    for name, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        keys = term.get(name, [])
        if not (isinstance(keys, list) and all(isinstance(key, str) for key in keys)):
            raise ValueError(f"`{name}` must be a list of label keys - at `$.spec.affinity`")
        for key in keys:
            if key in labels and "labelSelector" in term:
                requirement = {"key": key, "operator": operator, "values": [labels[key]]}
                term["labelSelector"].setdefault("matchExpressions", []).append(requirement)
