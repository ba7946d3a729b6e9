"""The objects that the API server consults when it gives a pod or a claim its defaults."""

from collections import defaultdict
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import field

from scheduler.model.frozen import Frozen
from scheduler.model.quantity import Quantity, to_nanos
from scheduler.offline.store import Manifest

_IS_DEFAULT: Final = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)

Quantities = dict[str, Quantity]


class PriorityClass(Frozen, frozen=True):
    value: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] = 0
    global_default: bool = False
    preemption_policy: Literal["PreemptLowerPriority", "Never"] = "PreemptLowerPriority"


class _Overhead(Frozen, frozen=True):
    pod_fixed: Quantities = field(default_factory=dict)


class _Scheduling(Frozen, frozen=True):
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[dict[str, Any], ...] = ()


class RuntimeClass(Frozen, frozen=True):
    overhead: _Overhead = field(default_factory=_Overhead)
    scheduling: _Scheduling = field(default_factory=_Scheduling)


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
    limits: tuple[_Limit, ...] = ()


class _LimitRange(Frozen, frozen=True):
    spec: _LimitRangeSpec = _LimitRangeSpec()


class Policies:
    def __init__(self) -> None:
        self.priority_classes = {
            "system-cluster-critical": PriorityClass(2_000_000_000),
            "system-node-critical": PriorityClass(2_000_001_000),
        }
        self.runtime_classes: dict[str, RuntimeClass] = {}
        self.default_requests = defaultdict[str, Quantities](dict)
        """A container's default requests, by namespace."""
        self.default_limits = defaultdict[str, Quantities](dict)
        self._default_storage_classes: list[tuple[str, str]] = []

    def learn(self, manifest: Manifest) -> None:
        """Records a normalized object if it is a policy, and ignores other kinds."""
        metadata = manifest["metadata"]
        match manifest["kind"]:
            case "PriorityClass":
                self.priority_classes[metadata["name"]] = msgspec.convert(manifest, PriorityClass)
            case "RuntimeClass":
                self.runtime_classes[metadata["name"]] = msgspec.convert(manifest, RuntimeClass)
            case "LimitRange":
                for limit in msgspec.convert(manifest, _LimitRange).spec.limits:
                    if limit.type == "Container":
                        self.default_requests[metadata["namespace"]] |= limit.requests
                        self.default_limits[metadata["namespace"]] |= limit.limits
            case "StorageClass":
                if "true" in map(metadata.get("annotations", {}).get, _IS_DEFAULT):
                    created = metadata.get("creationTimestamp", "not yet")
                    self._default_storage_classes.append((created, metadata["name"]))

    @property
    def default_priority(self) -> PriorityClass:
        defaults = (each for each in self.priority_classes.values() if each.global_default)
        return min(defaults, key=lambda each: each.value, default=PriorityClass())

    @property
    def default_storage_class(self) -> str:
        """The name of the newest default StorageClass, or ""."""
        return max(self._default_storage_classes, default=("", ""))[1]
