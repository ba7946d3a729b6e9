"""Changes that might let a pod run. An edit does nothing to a manifest that it does not fit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Final

import msgspec

from scheduler.model.affinity import PodAffinityTerm
from scheduler.model.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    MEMORY,
    format_quantity,
    parse_resources,
)
from scheduler.model.selectors import Requirement
from scheduler.offline.amounts import step_of
from scheduler.offline.store import Manifest
from scheduler.sdk import Taint

_REQUIRED: Final = "requiredDuringSchedulingIgnoredDuringExecution"
_MAY_BE_BELOW_LIMIT: Final = (CPU, MEMORY, EPHEMERAL_STORAGE)


class Edit:
    """A change to a pod. `str(edit)` is the advice that the user sees."""

    @property
    def cost(self) -> float:
        return 1

    def apply(self, pod: Manifest) -> None:
        """Changes the manifest in place."""


@dataclass(frozen=True)
class Lower(Edit):
    """Lowers a request. Every container's request shrinks by the same share."""

    resource: str
    was: int
    to: int
    """The same as `was` while the size is still to be searched for."""
    with_limit: bool = False

    def __str__(self) -> str:
        was, to = (format_quantity(self.resource, each) for each in (self.was, self.to))
        what = "request and limit" if self.with_limit else "request"
        return f"lower the {self.resource} {what} from {was} to {to}"

    @property
    def cost(self) -> float:
        return 0.5 + (self.was - self.to) / self.was

    def apply(self, pod: Manifest) -> None:
        spec, name, step = pod["spec"], self.resource, step_of(self.resource)
        overhead = parse_resources(spec.get("overhead", {})).get(name, 0)
        for holder in (spec, *_containers(pod)):
            resources = holder.get("resources", {})
            if amount := parse_resources(resources.get("requests", {})).get(name):
                share = amount * max(self.to - overhead, 0) // max(self.was - overhead, 1)
                resources["requests"][name] = lower = format_quantity(name, share // step * step)
                follows = self.with_limit or name not in _MAY_BE_BELOW_LIMIT
                if follows and name in resources.get("limits", {}):
                    resources["limits"][name] = lower


@dataclass(frozen=True)
class Tolerate(Edit):
    taint: Taint

    def __str__(self) -> str:
        return f"tolerate the taint {taint_text(self.taint)}"

    def apply(self, pod: Manifest) -> None:
        taint = self.taint
        match = {"value": taint.value} if taint.value else {"operator": "Exists"}
        toleration = {"key": taint.key, **match, "effect": taint.effect}
        pod["spec"].setdefault("tolerations", []).append(toleration)


@dataclass(frozen=True)
class Uncordon(Edit):
    """Changes the node, so `apply` leaves the pod as it is."""

    node: str

    def __str__(self) -> str:
        return f"uncordon {self.node}"


@dataclass(frozen=True)
class DropSelector(Edit):
    key: str
    value: str

    def __str__(self) -> str:
        return f"remove {self.key}={self.value} from the nodeSelector"

    def apply(self, pod: Manifest) -> None:
        pod["spec"].get("nodeSelector", {}).pop(self.key, None)


@dataclass(frozen=True)
class DropRequirement(Edit):
    requirement: Requirement

    def __str__(self) -> str:
        return f"remove {requirement_text(self.requirement)} from the required node affinity"

    def apply(self, pod: Manifest) -> None:
        rules = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
        for term in rules.get(_REQUIRED, {}).get("nodeSelectorTerms", ()):
            parts = [term.get(part, []) for part in ("matchExpressions", "matchFields")]
            removed = [_remove(part, self.requirement) for part in parts]
            if any(removed) and not any(parts):  # an empty term would match no node
                rules.pop(_REQUIRED, None)


@dataclass(frozen=True)
class DropTerm(Edit):
    term: PodAffinityTerm
    is_anti: bool

    def __str__(self) -> str:
        selector = self.term.label_selector
        pods = ", ".join(map(requirement_text, selector.requirements())) if selector else "no pod"
        kind = "anti-affinity" if self.is_anti else "affinity"
        return f"remove the required pod {kind} to {pods or 'any pod'} by {self.term.topology_key}"

    def apply(self, pod: Manifest) -> None:
        section = "podAntiAffinity" if self.is_anti else "podAffinity"
        _remove(pod["spec"].get("affinity", {}).get(section, {}).get(_REQUIRED, []), self.term)


@dataclass(frozen=True)
class RelaxSpread(Edit):
    key: str

    def __str__(self) -> str:
        return f"make the spread over {self.key} ScheduleAnyway"

    def apply(self, pod: Manifest) -> None:
        constraints = pod["spec"].get("topologySpreadConstraints", [])
        same = [each for each in constraints if each["topologyKey"] == self.key]
        for each in (each for each in same if each["whenUnsatisfiable"] == "DoNotSchedule"):
            if len(same) > 1:  # the API server allows a key only one of each sort
                constraints.remove(each)
            else:
                each["whenUnsatisfiable"] = "ScheduleAnyway"
                each.pop("minDomains", None)


@dataclass(frozen=True)
class DropHostPort(Edit):
    port: int

    def __str__(self) -> str:
        return f"give up hostPort {self.port}"

    def apply(self, pod: Manifest) -> None:
        if pod["spec"].get("hostNetwork"):  # the API server would put it back
            return
        for port in (port for each in _containers(pod) for port in each.get("ports", ())):
            if port.get("hostPort") == self.port:
                del port["hostPort"]


@dataclass(frozen=True)
class DropAnnotation(Edit):
    key: str

    def __str__(self) -> str:
        return f"remove the annotation {self.key}"

    def apply(self, pod: Manifest) -> None:
        pod["metadata"].get("annotations", {}).pop(self.key, None)


@dataclass(frozen=True)
class DropGates(Edit):
    def __str__(self) -> str:
        return "remove the schedulingGates"

    def apply(self, pod: Manifest) -> None:
        pod["spec"].pop("schedulingGates", None)


def json_patch(old: Any, new: Any, path: str = "") -> Iterator[dict[str, Any]]:
    """Yields JSON patch operations for the changed fields only, so no environment value leaks."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            here = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if key not in new:
                yield {"op": "remove", "path": here}
            elif key not in old:
                yield {"op": "add", "path": here, "value": new[key]}
            else:
                yield from json_patch(old[key], new[key], here)
    elif isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        for index, each in enumerate(old):
            yield from json_patch(each, new[index], f"{path}/{index}")
        yield from ({"op": "add", "path": f"{path}/-", "value": v} for v in new[len(old) :])
    elif old != new:
        yield {"op": "replace", "path": path, "value": new}


def taint_text(taint: Taint) -> str:
    return f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"


def requirement_text(each: Requirement) -> str:
    if each.operator == "In" and len(each.values) == 1:
        return f"{each.key}={each.values[0]}"
    return f"{each.key} {each.operator}" + (f" ({', '.join(each.values)})" if each.values else "")


def _containers(pod: Manifest) -> Iterable[Manifest]:
    return (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])


def _remove(items: list[Manifest], unwanted: msgspec.Struct) -> bool:
    before = len(items)
    items[:] = [each for each in items if msgspec.convert(each, type(unwanted)) != unwanted]
    return len(items) < before
