"""Defines the suggested changes that no plugin proposes, and turns changes into a JSON patch."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Final

from scheduler.model.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    MEMORY,
    format_quantity,
    parse_resources,
)
from scheduler.offline.amounts import step_of
from scheduler.offline.store import Manifest
from scheduler.sdk import Edit

_MAY_BE_BELOW_LIMIT: Final = (CPU, MEMORY, EPHEMERAL_STORAGE)


@dataclass(frozen=True)
class Lower:
    """Lowers a request. Every container's request shrinks by the same share."""

    resource: str
    was: int
    to: int
    """Equal to `was` until a search has found the size that fits."""
    with_limit: bool = False

    def __str__(self) -> str:
        was, to = (format_quantity(self.resource, each) for each in (self.was, self.to))
        what = "request and limit" if self.with_limit else "request"
        return f"lower the {self.resource} {what} from {was} to {to}"

    def apply(self, pod: Manifest) -> None:
        spec, name, step = pod["spec"], self.resource, step_of(self.resource)
        overhead = parse_resources(spec.get("overhead", {})).get(name, 0)
        for holder in (spec, *spec.get("initContainers", ()), *spec["containers"]):
            resources = holder.get("resources", {})
            if amount := parse_resources(resources.get("requests", {})).get(name):
                share = amount * max(self.to - overhead, 0) // max(self.was - overhead, 1)
                resources["requests"][name] = lower = format_quantity(name, share // step * step)
                follows = self.with_limit or name not in _MAY_BE_BELOW_LIMIT
                if follows and name in resources.get("limits", {}):
                    resources["limits"][name] = lower


Change = Edit | Lower

DROP_GATES: Final = Edit(
    "remove the schedulingGates", lambda pod: pod["spec"].pop("schedulingGates", None)
)


def cost_of(edit: Change) -> float:
    return 0.5 + (edit.was - edit.to) / edit.was if isinstance(edit, Lower) else 1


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
