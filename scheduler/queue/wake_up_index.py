"""Finds the pods that an event could concern, by a wake-up's keys."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, Final

from scheduler.queue.entry import Entry
from scheduler.sdk import ClusterEvent, Pod, WakeUp

Group = dict[Entry, None]

_UNKEYED: Final = object()
"""The key of the pods that every event concerns."""
_UNLIKE: Final = object()
"""The shape of the pods for which the hint must be asked one by one."""


class WakeUpIndex:
    """One wake-up's pods, by key and then by shape, which is what its `alike` returns.

    If a function of the wake-up fails, that is reported, and the index errs towards more pods.
    """

    def __init__(self, wake_up: WakeUp, report: Callable[[object], None]) -> None:
        self.wake_up = wake_up
        self._report = report
        self._groups: dict[Hashable, dict[Hashable, Group]] = {}
        self._filed: dict[Entry, tuple[tuple[Hashable, ...], Hashable]] = {}

    def __bool__(self) -> bool:
        return bool(self._groups)

    def add(self, entry: Entry) -> None:
        keys, shape = self._keys_and_shape(entry.pod)
        if keys:
            self._filed[entry] = keys, shape
        for key in keys:
            self._groups.setdefault(key, {}).setdefault(shape, {})[entry] = None

    def remove(self, entry: Entry) -> None:
        keys, shape = self._filed.pop(entry, ((), None))
        for key in keys:
            shapes = self._groups.get(key, {})
            group = shapes.get(shape, {})
            group.pop(entry, None)
            if not group:
                shapes.pop(shape, None)
            if not shapes:
                self._groups.pop(key, None)

    def concerned_by(self, event: ClusterEvent[Any]) -> Iterator[tuple[Group, bool]]:
        """Yields groups, each with whether its pods are alike. The caller may empty them."""
        event_keys = self.wake_up.event_keys
        try:
            keys = dict.fromkeys((_UNKEYED, *(event_keys(event) if event_keys else ())))
        except (Exception, SystemExit):
            self._report(event.latest)
            keys = dict.fromkeys(self._groups)
        for shapes in filter(None, map(self._groups.get, keys)):
            for shape, group in shapes.copy().items():
                yield group, shape is not _UNLIKE

    def _keys_and_shape(self, pod: Pod) -> tuple[tuple[Hashable, ...], Hashable]:
        each = self.wake_up
        try:
            if each.only_for and not each.only_for(pod):
                return (), None
            keys = tuple(dict.fromkeys(each.pod_keys(pod))) if each.pod_keys else (_UNKEYED,)
            hash(shape := each.alike(pod) if keys and each.alike else _UNLIKE)
        except (Exception, SystemExit):
            self._report(pod)
            return (_UNKEYED,), _UNLIKE
        return keys, shape
