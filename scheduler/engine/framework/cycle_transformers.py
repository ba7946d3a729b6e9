"""Applies the results of cycle transformers, and records which plugin changed what."""

from collections.abc import Collection, Iterator
from typing import Final

from scheduler.cache.view import OverlayView
from scheduler.engine.framework.hooks import Hook
from scheduler.sdk import Cycle, Decision, Node, Pod, Slot, Transformed, View
from scheduler.sdk.decision import Transformation

TRY_FIRST: Final = Slot[Collection[str]]("the nodes to try first")

_IDENTITY: Final = ("uid", "name", "namespace", "node_name", "scheduler_name", "stand_in_of")


def transform(hook: Hook, cycle: Cycle, result: Transformed | None, decision: Decision) -> Cycle:
    """Returns the cycle that the next plugin sees, and adds the changes to the decision."""
    if result is None:
        return cycle
    pod, view = result.pod or cycle.pod, result.view or cycle.view
    changes = (*changes_between(hook, cycle.pod, pod), *_view_changes(hook, cycle.view, view))
    if result.try_first:
        earlier = cycle.get(TRY_FIRST)
        cycle[TRY_FIRST] = [*earlier, *result.try_first] if earlier else result.try_first
    if changes:
        decision.transformations.append(Transformation(hook.plugin, hook.point, changes))
    return cycle.seeing(view, pod)


def changes_between(hook: Hook, old: Pod | Node, new: object) -> tuple[str, ...]:
    if new is old:
        return ()
    kind = type(old).__name__
    if type(new) is not type(old):
        raise hook.error(f"the transformed {kind.lower()} is {new!r:.80}, not a {kind}")
    fields = [each for each in old.__struct_fields__ if getattr(old, each) != getattr(new, each)]
    for field in fields:
        if field in _IDENTITY:
            raise hook.error(f"a transformer cannot change a {kind.lower()}'s {field}")
    return tuple(f"changed the {kind.lower()}'s {field}" for field in fields)


def _view_changes(hook: Hook, old: View, new: View) -> Iterator[str]:
    if new is old:
        return
    if not isinstance(new, OverlayView):
        raise hook.error("the transformed view must come from `cycle.view.overlay()`")
    yield from _view_changes(hook, old, new.parent)
    yield from new.changes()
