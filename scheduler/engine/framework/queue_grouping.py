"""Runs the `queue_group`, `queue_parent` and `queue_rank` hooks for the queue."""

import math
from collections.abc import Hashable, Sequence
from typing import Final

from scheduler.engine.framework.hooks import Hook, HookError
from scheduler.engine.metrics.plugins import Meters
from scheduler.engine.settings import has_hook
from scheduler.model.errors import BerthError
from scheduler.queue.groups import Grouping
from scheduler.sdk import Plugin, Pod

_HOOKS: Final = ("queue_group", "queue_parent", "queue_rank")


class PluginGrouping(Grouping):
    """A failing hook gives the default: no group, no parent, or the last rank."""

    def __init__(self, plugin: Plugin, meters: Meters) -> None:
        hooks = (Hook(plugin, name, meters=meters) for name in _HOOKS)
        self._group, self._parent, self._rank = hooks

    def group_of(self, pod: Pod) -> Hashable:
        return _name_from(self._group, pod)

    def parent_of(self, group: Hashable) -> Hashable:
        return None if group is None else _name_from(self._parent, group)

    def rank(self, group: Hashable, pod: Pod) -> tuple[float, ...]:
        try:
            rank: tuple[float, ...] = self._rank(group, pod)
            math.fsum(rank)  # anything but numbers would break the heap
        except HookError as error:
            self._rank.log_once(error)
        except (TypeError, ValueError, OverflowError):
            self._rank.log_once(self._rank.error(f"it returned {rank!r:.80}, not only numbers"))
        else:
            return rank
        return (math.inf,)


def _name_from(hook: Hook, subject: object) -> Hashable:
    try:
        name: Hashable = hook(subject)
        hash(name)
    except HookError as error:
        hook.log_once(error)
    except TypeError:
        hook.log_once(hook.error(f"it returned {name!r:.80}, which is not hashable"))
    else:
        return name
    return None


def grouping_of(plugins: Sequence[Plugin], meters: Meters) -> Grouping | None:
    """Profiles share the queue, so the plugin's first instance groups the pods of them all."""
    grouping = [each for each in plugins if any(has_hook(type(each), name) for name in _HOOKS)]
    if not grouping:
        return None
    if len(names := sorted({each.name for each in grouping})) > 1:
        raise BerthError(f"plugins {' and '.join(names)} each group the queue: enable only one")
    if missing := [name for name in _HOOKS if not has_hook(type(grouping[0]), name)]:
        raise BerthError(f"plugin {names[0]} groups the queue, so add the hook `{missing[0]}`")
    return PluginGrouping(grouping[0], meters)
