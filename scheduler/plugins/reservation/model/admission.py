"""What the API server's admission would add to a pod that is made from a template."""

from collections.abc import Iterable
from typing import Any, Final, NamedTuple

from msgspec import field

from scheduler.plugins.reservation.model.template import decode_pod
from scheduler.sdk import Frozen, Kind, Object, Pod, Quantity, View, decoder_for

_Tree = dict[str, Any]


class _PriorityClass(Object, frozen=True, kw_only=True):
    value: int = 0
    preemption_policy: str = "PreemptLowerPriority"


class _Overhead(Frozen, frozen=True):
    pod_fixed: dict[str, Quantity] = field(default_factory=dict)


class _Scheduling(Frozen, frozen=True):
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[_Tree, ...] = ()


class _RuntimeClass(Object, frozen=True, kw_only=True):
    overhead: _Overhead = field(default_factory=_Overhead)
    scheduling: _Scheduling = field(default_factory=_Scheduling)


class _Limit(Frozen, frozen=True):
    type: str = ""
    min: dict[str, Quantity] = field(default_factory=dict)
    max: dict[str, Quantity] = field(default_factory=dict)
    default: dict[str, Quantity] = field(default_factory=dict)
    default_request: dict[str, Quantity] = field(default_factory=dict)


class _Limits(Frozen, frozen=True):
    limits: tuple[_Limit, ...] | None = None


class _LimitRange(Object, frozen=True, kw_only=True):
    spec: _Limits = _Limits()


PRIORITY_CLASSES: Final = Kind(
    "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", decoder_for(_PriorityClass)
)
RUNTIME_CLASSES: Final = Kind(
    "node.k8s.io/v1", "RuntimeClass", "runtimeclasses", decoder_for(_RuntimeClass)
)
LIMIT_RANGES: Final = Kind(
    "v1", "LimitRange", "limitranges", decoder_for(_LimitRange), index=lambda each: [each.namespace]
)
POLICIES: Final = (PRIORITY_CLASSES, RUNTIME_CLASSES, LIMIT_RANGES)


class Needs(NamedTuple):
    """The names of the objects that admission would read for one template. Empty means unused."""

    priority_class: str = ""
    runtime_class: str = ""
    namespace: str = ""
    """The namespace whose LimitRanges apply."""

    def include(self, kind: Kind[Any], policy: Object) -> bool:
        if kind is LIMIT_RANGES:
            return policy.namespace == self.namespace
        name = self.priority_class if kind is PRIORITY_CLASSES else self.runtime_class
        return policy.name == name


def admitted(stand_in: Pod, needs: Needs, view: View) -> Pod:
    """Returns the pod as admission would change it. Raises `ValueError` if it would be refused."""
    if not any(needs):
        return stand_in
    manifest = stand_in.manifest()
    spec = manifest["spec"]
    if name := needs.priority_class:
        if (priority := view.get(PRIORITY_CLASSES, name)) is None:
            raise ValueError(f"priorityClassName: there is no PriorityClass {name}; create it")
        spec["priority"] = priority.value
        spec.setdefault("preemptionPolicy", priority.preemption_policy)
    if name := needs.runtime_class:
        if (runtime := view.get(RUNTIME_CLASSES, name)) is None:
            raise ValueError(f"runtimeClassName: there is no RuntimeClass {name}; create it")
        _add_runtime(spec, runtime)
    if needs.namespace:
        _add_default_requests(spec, view.find(LIMIT_RANGES, needs.namespace))
    return decode_pod(manifest).replace(uid=stand_in.uid, stand_in_of=stand_in.stand_in_of)


def _add_runtime(spec: _Tree, runtime: _RuntimeClass) -> None:
    spec.setdefault("overhead", runtime.overhead.pod_fixed)
    spec["tolerations"] = [*spec.get("tolerations", ()), *runtime.scheduling.tolerations]
    selector = spec.setdefault("nodeSelector", {})
    for key, value in runtime.scheduling.node_selector.items():
        if selector.setdefault(key, value) != value:
            raise ValueError(f"nodeSelector: RuntimeClass {runtime} needs {key}={value}")


def _add_default_requests(spec: _Tree, ranges: Iterable[_LimitRange]) -> None:
    """Each container already has `requests`, filled in from its limits."""
    defaults: dict[str, Quantity] = {}
    for each in sorted(ranges, key=lambda each: each.name):
        for limit in each.spec.limits or ():
            if limit.type == "Container":
                defaults = limit.min | limit.max | limit.default | limit.default_request | defaults
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        container["resources"]["requests"] = defaults | container["resources"]["requests"]
