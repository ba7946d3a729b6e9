"""Finds the pods that an event could concern, by a wake-up's keys."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, Final, NamedTuple

from scheduler.queue.entry import Entry
from scheduler.queue.rejected_nodes import RejectedNodes
from scheduler.sdk import ClusterEvent, Pod, WakeUp

Group = dict[Entry, None]

_UNKEYED: Final = object()
"""The key of the pods that every event concerns."""
_UNLIKE: Final = object()
"""Replaces the result of `alike` when the hint must run for each pod."""


class _Shape(NamedTuple):
    """What the pods of a group have in common."""

    alike: Hashable
    nodes: RejectedNodes | None


class WakeUpIndex:
    """Indexes the pods of one wake-up by key, and then by shape.

    If one of the wake-up's functions raises, the index reports that and wakes more pods, not fewer.
    """

    def __init__(self, plugin: str, wake_up: WakeUp, report: Callable[[object], None]) -> None:
        self._plugin = plugin
        self.wake_up = wake_up
        self._report = report
        self._groups: dict[Hashable, dict[_Shape, Group]] = {}
        self._filed: dict[Entry, tuple[tuple[Hashable, ...], _Shape]] = {}

    def __bool__(self) -> bool:
        return bool(self._groups)

    def add(self, entry: Entry) -> None:
        keys, alike = self._keys_and_likeness(entry.pod)
        if not keys:
            return
        nodes = entry.rejected_nodes.get(self._plugin) if self.wake_up.on_rejected_nodes else None
        shape = _Shape(alike, nodes)
        self._filed[entry] = keys, shape
        for key in keys:
            self._groups.setdefault(key, {}).setdefault(shape, {})[entry] = None

    def remove(self, entry: Entry) -> None:
        if entry not in self._filed:
            return
        keys, shape = self._filed.pop(entry)
        for key in keys:
            shapes = self._groups.get(key, {})
            group = shapes.get(shape, {})
            group.pop(entry, None)
            if not group:
                shapes.pop(shape, None)
            if not shapes:
                self._groups.pop(key, None)

    def concerned_by(self, event: ClusterEvent[Any]) -> Iterator[tuple[Group, bool]]:
        """Yields each concerned group, and whether its pods are alike. The caller may empty it."""
        event_keys = self.wake_up.event_keys
        try:
            keys = dict.fromkeys((_UNKEYED, *(event_keys(event) if event_keys else ())))
        except (Exception, SystemExit):
            self._report(event.latest)
            keys = dict.fromkeys(self._groups)
        for shapes in filter(None, map(self._groups.get, keys)):
            for (alike, nodes), group in shapes.copy().items():
                if nodes is None or nodes.includes(event.latest.node_name):
                    yield group, alike is not _UNLIKE

    def _keys_and_likeness(self, pod: Pod) -> tuple[tuple[Hashable, ...], Hashable]:
        each = self.wake_up
        try:
            if each.only_for and not each.only_for(pod):
                return (), None
            keys = tuple(dict.fromkeys(each.pod_keys(pod))) if each.pod_keys else (_UNKEYED,)
            hash(alike := each.alike(pod) if keys and each.alike else _UNLIKE)
        except (Exception, SystemExit):
            self._report(pod)
            return (_UNKEYED,), _UNLIKE
        return keys, alike
