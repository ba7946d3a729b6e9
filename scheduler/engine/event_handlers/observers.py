"""Calls plugins' `on_change` hooks with the informers' events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from scheduler.engine.event_handlers.changes import change_between
from scheduler.engine.framework.hooks import Hook, hooks_of
from scheduler.engine.inbox import Inbox
from scheduler.engine.metrics.plugins import Meters
from scheduler.sdk import Change, ClusterEvent, Kind, Node, Object, Plugin, Pod


class Observers:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._hooks = defaultdict[Kind[Any], list[Hook]](list)

    def add(self, plugins: Iterable[Plugin], meters: Meters) -> None:
        for plugin in plugins:
            hooks = hooks_of([plugin], "on_change", meters)
            for kind in plugin.kinds(plugin.args) if hooks else ():
                self._hooks[kind] += hooks

    def tell(self, kind: Kind[Any], old: Object | None, new: Object | None) -> None:
        if hooks := self._hooks.get(kind):
            event = ClusterEvent(kind, _change(old, new), old, new)
            for hook in hooks:
                if (steps := hook.notify(event)) is not None and isinstance(steps, Iterator):
                    self._step(hook, steps)

    def _step(self, hook: Hook, steps: Iterator[object]) -> None:
        """Advances a generator hook, ahead of the inbox, so that an endless hook fails liveness."""
        if hook.step(steps):
            self._inbox.resume(self._step, hook, steps)


def _change(old: Object | None, new: Object | None) -> Change:
    if old is None or new is None:
        return Change.DELETED if old else Change.ADDED
    if isinstance(old, Pod | Node) and isinstance(new, Pod | Node):
        return change_between(old, new)
    return Change.OTHER
