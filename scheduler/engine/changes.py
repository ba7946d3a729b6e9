"""What an update changed that could matter to a waiting pod. Heartbeats change nothing."""

from collections.abc import Callable, Mapping
from itertools import chain
from operator import attrgetter
from typing import Any, Final

from scheduler.explain import keys
from scheduler.sdk import Change, Node, Pod

_NOTHING: Final = Change(0)
_NODE_FIELDS: Final = {
    Change.LABELS: ("labels",),
    Change.ANNOTATIONS: ("annotations",),
    Change.TAINTS: ("taints", "unschedulable"),
    Change.RESOURCES: ("allocatable",),
    Change.CONDITIONS: ("conditions",),
}
_POD_FIELDS: Final = {
    Change.LABELS: ("labels",),
    Change.ANNOTATIONS: ("annotations",),
    Change.RESOURCES: ("requests",),
    Change.TOLERATIONS: ("tolerations",),
    Change.OTHER: (
        *("scheduling_gates", "node_selector", "affinity"),
        *("owners", "terminating", "problem"),
    ),
}


def _readers(fields: Mapping[Change, tuple[str, ...]]) -> dict[Change, Callable[[Any], object]]:
    """Berth's own annotations are left out, or each explanation would wake its pod."""
    readers = {change: attrgetter(*names) for change, names in fields.items()}
    return {**readers, Change.ANNOTATIONS: lambda obj: keys.without_results(obj.annotations)}


_OF_NODES: Final = _readers(_NODE_FIELDS)
_OF_PODS: Final = _readers(_POD_FIELDS)
_all_of_a_pod: Final = attrgetter(*chain(*_POD_FIELDS.values()))


def change_between(old: Node | Pod, new: Node | Pod) -> Change:
    if isinstance(new, Pod) and _all_of_a_pod(old) == _all_of_a_pod(new):  # as after every bind
        return _NOTHING
    fields = _OF_NODES if isinstance(new, Node) else _OF_PODS
    return Change(sum(change for change, read in fields.items() if read(old) != read(new)))
