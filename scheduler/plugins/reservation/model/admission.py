"""Applies to a Reservation's template what the API server's admission would add to a pod."""

from typing import Any, Final, NamedTuple

from scheduler.plugins.reservation.model.template import decode_pod
from scheduler.sdk import LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES, Kind, Object, Pod, View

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
        if conflict := runtime.add_to(spec):
            raise ValueError(f"nodeSelector: {conflict}")
    if needs.namespace:
        _add_default_requests(spec, needs.namespace, view)
    return decode_pod(manifest).replace(uid=stand_in.uid, stand_in_of=stand_in.stand_in_of)


def _add_default_requests(spec: dict[str, Any], namespace: str, view: View) -> None:
    """Applies LimitRanges. Each container already has `requests`, filled in from its limits."""
    defaults: dict[str, Any] = {}
    for each in sorted(view.find(LIMIT_RANGES, namespace), key=lambda each: each.name):
        for limit in each.container_defaults:
            defaults = limit.requests | defaults
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        container["resources"]["requests"] = defaults | container["resources"]["requests"]
