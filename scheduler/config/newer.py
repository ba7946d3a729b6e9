"""Accepts the profile fields of kube-scheduler 1.35 to 1.37, and notes which are ignored."""

from collections.abc import Container, Iterator, Mapping, Set
from typing import Final

from scheduler.config.schema import Plugins
from scheduler.engine.settings import Point

POINTS: Final[Mapping[str, Set[Point]]] = {
    "NodeName": {Point.PRE_FILTER},
    "NodeUnschedulable": {Point.PRE_FILTER},
    "TaintToleration": {Point.PRE_FILTER},
    "DynamicResources": {Point.SCORE},
    "GangScheduling": {Point.PRE_ENQUEUE, Point.PERMIT},
}
"""Extension points that a newer kube-scheduler's plugin implements, and Berth's does not."""

_NO_GROUPS: Final = "Coscheduling places Kubernetes' own pod groups"

ABSENT_PLUGINS: Final = {
    "DeferredPodScheduling": "Berth does not preempt for a deferred resize",
    "TopologyPlacementGenerator": _NO_GROUPS,
    "PodGroupPodsCount": _NO_GROUPS,
}


def why_ignored(name: str, point: Point | None, registry: Container[str]) -> str:
    """Returns why the plugin has no effect at this point, or "". None means `multiPoint`."""
    if name not in registry:
        return ABSENT_PLUGINS.get(name, "")
    return f"Berth's {name} has no {point} step" if point in POINTS.get(name, ()) else ""


def notes_on_points(plugins: Plugins, where: str) -> Iterator[str]:
    of_groups = {
        "placementGenerate": plugins.placement_generate,
        "placementScore": plugins.placement_score,
        "podGroupPostFilter": plugins.pod_group_post_filter,
    }
    for point, own in of_groups.items():
        if own.enabled or own.disabled:
            yield f"{where}.{point}: ignored, since {_NO_GROUPS}"
