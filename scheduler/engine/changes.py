"""What an update changed that could matter to a waiting pod. Heartbeats change nothing."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, Final

from scheduler.explain import keys
from scheduler.sdk import Change, Node, Pod

_Fields = Mapping[Change, Callable[[Any], object]]


def _users_annotations(obj: Node | Pod) -> Mapping[str, str]:
    return keys.without_results(obj.annotations)


_NOTHING: Final = Change(0)
_SHARED: Final[_Fields] = {
    Change.LABELS: attrgetter("labels"),
    Change.ANNOTATIONS: _users_annotations,
}
_OF_NODES: Final[_Fields] = {
    **_SHARED,
    Change.TAINTS: attrgetter("taints", "unschedulable"),
    Change.RESOURCES: attrgetter("allocatable"),
    Change.CONDITIONS: attrgetter("conditions"),
}
_OTHER: Final = "scheduling_gates", "node_selector", "affinity", "owners", "terminating", "problem"
_OF_PODS: Final[_Fields] = {
    **_SHARED,
    Change.RESOURCES: attrgetter("requests"),
    Change.TOLERATIONS: attrgetter("tolerations"),
    Change.OTHER: attrgetter(*_OTHER),
}
_all_of_a_pod: Final = attrgetter("labels", "annotations", "requests", "tolerations", *_OTHER)


def change_between(old: Node | Pod, new: Node | Pod) -> Change:
    if isinstance(new, Pod) and _all_of_a_pod(old) == _all_of_a_pod(new):  # as after every bind
        return _NOTHING
    fields = _OF_NODES if isinstance(new, Node) else _OF_PODS
    return Change(sum(change for change, read in fields.items() if read(old) != read(new)))
