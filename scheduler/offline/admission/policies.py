"""Collects the objects that the API server consults for the defaults of a pod or a claim."""

from collections import defaultdict
from typing import Final

import msgspec

from scheduler.model.admission import LimitRange, PriorityClass, Quantities, RuntimeClass
from scheduler.offline.store import Manifest

_BUILT_IN: Final = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_IS_DEFAULT: Final = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class Policies:
    def __init__(self) -> None:
        self.priority_classes = {
            name: PriorityClass(name=name, value=value) for name, value in _BUILT_IN.items()
        }
        self.runtime_classes: dict[str, RuntimeClass] = {}
        self.default_requests = defaultdict[str, Quantities](dict)
        """A container's default requests, by namespace."""
        self.default_limits = defaultdict[str, Quantities](dict)
        self._default_storage_classes: dict[str, str] = {}
        """Creation times by name. "not yet" sorts after every timestamp."""

    def learn(self, manifest: Manifest) -> None:
        """Records a normalized object if it is a policy, and ignores other kinds."""
        metadata = manifest["metadata"]
        name = metadata["name"]
        named = manifest | {"name": name}
        match manifest["kind"]:
            case "PriorityClass":
                self.priority_classes[name] = msgspec.convert(named, PriorityClass)
            case "RuntimeClass":
                self.runtime_classes[name] = msgspec.convert(named, RuntimeClass)
            case "LimitRange":
                for limit in msgspec.convert(named, LimitRange).container_defaults:
                    self.default_requests[metadata["namespace"]] |= limit.requests
                    self.default_limits[metadata["namespace"]] |= limit.limits
            case "StorageClass":
                if "true" in map(metadata.get("annotations", {}).get, _IS_DEFAULT):
                    created = metadata.get("creationTimestamp", "not yet")
                    self._default_storage_classes[name] = created

    @property
    def default_priority(self) -> PriorityClass:
        defaults = (each for each in self.priority_classes.values() if each.global_default)
        return min(defaults, key=lambda each: each.value, default=PriorityClass(name=""))

    @property
    def default_storage_class(self) -> str:
        """The newest default StorageClass, or "". Of equally new classes, the first by name."""
        classes = self._default_storage_classes
        return max(sorted(classes), key=classes.__getitem__, default="")
