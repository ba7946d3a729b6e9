"""Builds the views in which a pod's filters see the room that is held for other pods.

A nominee is a pending pod with a nominated node. A planned pod is a pending pod for which a plugin
holds room at some priority.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Set
from typing import Final, NamedTuple

import numpy as np

from scheduler.cache.holds import Holds, rank_of
from scheduler.cache.placed_pods import REQUESTED, PlacedPods
from scheduler.cache.view import CacheView
from scheduler.engine.framework.profile import HOLDS
from scheduler.model.frozen import EMPTY
from scheduler.queue.nominations import FIRM
from scheduler.sdk import POD_SLOTS, Cycle, HeldPod, Hold, Mask, Pod, Rejected, Slot
from scheduler.sdk.cycle import USABLE_HOLDS
from scheduler.sdk.decision import FilterResult


class BesideHolds(NamedTuple):
    """The result of PreFilter on the view with the planned pods."""

    skipped: Collection[str]
    names: Set[str] | None
    """The only nodes that the pod may take, if PreFilter limits it."""


BESIDE_HOLDS: Final = Slot[BesideHolds]("the result of PreFilter with held pods")
KEPT_OUT_BY: Final = Slot[Collection[str]]("the filters that rejected the pod due to holds")
_WITH_NOMINEES: Final = Slot[tuple[CacheView, CacheView, PlacedPods | None]]("a node's nominees")
"""The latest view with a node's nominees, its base view, and the other pods added to it."""

_MOST_OWNERS_NAMED: Final = 3


def note_kept_out(cycle: Cycle, plugins: Iterable[str]) -> None:
    """Lets these plugins' wake-ups retry the pod, as their filters rejected it due to holds."""
    cycle[KEPT_OUT_BY] = dict.fromkeys((*(cycle.get(KEPT_OUT_BY) or (HOLDS,)), *plugins))


class HeldRoom:
    """The nominees and planned pods that a pod must respect. Stand-ins are already in the view."""

    def __init__(self, cycle: Cycle, view: CacheView) -> None:
        self._cycle = cycle
        self._pod = cycle.pod
        self._holds = view.holds
        self._usable = cycle.get(USABLE_HOLDS) or EMPTY
        self.nominated: PlacedPods | None = None
        """The nominees of the pod's priority or higher, the pod itself included."""
        self.planned: PlacedPods | None = None
        """The pods of the plugins' holds that the pod must respect."""
        if not view.holds.is_idle:
            self.nominated = view.holds.nominated.at_or_above(rank_of(self._pod))
            if view.holds.members and _is_firm(self._pod, view.holds):
                self._pod = self._pod.replace(priority=FIRM)
            self.planned = view.holds.planned_against(self._pod, self._usable)

    def nominated_nodes(self, view: CacheView) -> Mask:
        return _nodes_of(self.nominated, view)

    def planned_nodes(self, view: CacheView) -> Mask:
        return _nodes_of(self.planned, view)

    def seen_from(self, view: CacheView, node_name: str) -> CacheView:
        """Returns the view in which this node is judged: with planned pods and its nominees."""
        return view.plus(self.planned, self._nominees_on(node_name, self._present(view)))

    def with_everyone(self, view: CacheView) -> CacheView:
        """Returns the view with the planned pods and all other nominees placed."""
        return view.plus(self.planned, self._other_nominees(view))

    def with_all_nominees(self, view: CacheView) -> CacheView:
        """Returns the view with all other nominees placed, without counting any of them twice."""
        also = None
        if (trial := self._cycle.get(_WITH_NOMINEES)) and trial[0] is view:
            _, view, also = trial
        return view.plus(also, self._other_nominees(view))

    def on(self, view: CacheView, node_name: str) -> list[HeldPod]:
        """Returns the held pods on this node that the pod must respect, including stand-ins."""
        seen = self.seen_from(view, node_name).placed_pods.pods_on(node_name)
        others = (each for each in view.holds_on(node_name) if each.pod.uid != self._pod.uid)
        return [each for each in others if seen.get(each.pod.uid) is each.pod]

    def with_nominees(
        self, view: CacheView, candidates: Mask, *, together: bool, also: PlacedPods | None = None
    ) -> Iterator[tuple[CacheView, Mask]]:
        """Yields views with nominees and the pods of `also`, each with the nodes to filter in it.

        Each node must be judged with only its own nominees. `together` says that the filters
        isolate nodes themselves, so that one view can serve many nodes.
        """
        if self.nominated is None:
            return
        one_by_one, present = candidates & self.nominated_nodes(view), self._present(view)
        if together:
            doubled = [each.pod.node_name for each in map(self.nominated.get, present) if each]
            at_once = one_by_one & ~view.nodes.named(doubled)
            one_by_one &= ~at_once
            if np.count_nonzero(at_once):
                yield self._plus_nominees(view, also, self.nominated), at_once
        for row in one_by_one.nonzero()[0].tolist():
            if nominees := self._nominees_on(view.table.nodes[row].name, present):
                yield self._plus_nominees(view, also, nominees), np.arange(len(candidates)) == row

    def blame(self, view: CacheView, kept_out: Mask) -> FilterResult:
        """Returns rejections for the nodes that planned pods block, naming a few holds' owners."""
        assert self.planned is not None
        rejections: dict[Rejected, Mask] = {}

        def name(hold: Hold | None, nodes: Mask) -> None:
            reason = Rejected(f"node(s) had room held for {hold.owner if hold else 'other pods'}")
            rejections[reason] = nodes | rejections.get(reason, False)

        only = self._holds.only_one_against(self._pod, self._usable)
        for _ in range(0 if only else _MOST_OWNERS_NAMED):
            if not (hosts := kept_out & self.planned_nodes(view)).any():
                break
            uid = next(iter(self.planned.pods_on(view.table.nodes[hosts.argmax()].name)))
            hold = self._holds.pods[uid].hold
            name(hold, nodes := kept_out & _nodes_of(self._holds.pods_of(hold), view))
            kept_out = kept_out & ~nodes
        if kept_out.any():
            name(only, kept_out)
        return FilterResult(HOLDS, rejections)

    def _plus_nominees(
        self, view: CacheView, also: PlacedPods | None, nominees: PlacedPods
    ) -> CacheView:
        self._cycle[_WITH_NOMINEES] = (trial := view.plus(also, nominees)), view, also
        return trial

    def _other_nominees(self, view: CacheView) -> PlacedPods | None:
        others = self.nominated and self.nominated.fork()
        if others:
            for uid in self._present(view):
                others.remove(uid)
        return others

    def _present(self, view: CacheView) -> Collection[str]:
        """The UIDs of the pods that must not count as nominees too."""
        if self.nominated is None:
            return ()
        placed = view.placed_pods
        changed = placed.differing(self._holds.nominated.everything.own.keys())
        return {self._pod.uid, *filter(placed.get, changed)}

    def _nominees_on(self, node_name: str, present: Collection[str]) -> PlacedPods | None:
        if self.nominated is None:
            return None
        absent = [uid for uid in self.nominated.pods_on(node_name) if uid not in present]
        return self.nominated.of(filter(None, map(self.nominated.get, absent))) if absent else None


def _is_firm(pod: Pod, holds: Holds) -> bool:
    """Whether the pod's room is held against every priority, so it may ignore lower holds."""
    held, nominee = holds.pods.get(pod.uid), holds.nominated.everything.get(pod.uid)
    return bool(held and held.hold.priority == math.inf) or bool(
        nominee and nominee.pod.priority == FIRM > pod.priority
    )


def _nodes_of(pods: PlacedPods | None, view: CacheView) -> Mask:
    if pods is None:
        return np.zeros(len(view.table.nodes), dtype=np.bool_)
    return pods.counts(REQUESTED).column(POD_SLOTS) > 0
