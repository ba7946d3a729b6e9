"""LoadAwareScheduling's hooks."""

import asyncio
import logging
import math
from collections import OrderedDict
from collections.abc import Awaitable, Iterable
from types import MappingProxyType
from typing import Any, Final, NamedTuple

import numpy as np

from scheduler.plugins.load_aware import annotations
from scheduler.plugins.load_aware.args import LoadAwareArgs
from scheduler.plugins.load_aware.estimates import Demand
from scheduler.plugins.load_aware.hints import Hints
from scheduler.plugins.load_aware.monitor import FIRST_READ_WAIT, Monitor
from scheduler.plugins.load_aware.rules import Figures, Stale
from scheduler.plugins.load_aware.sources.node_metric import NODE_METRICS
from scheduler.plugins.load_aware.table import POD_DIGESTS, positions_of
from scheduler.sdk import (
    ITSELF,
    NODES,
    PODS,
    AboutData,
    AboutRejection,
    Change,
    ClusterEvent,
    Cycle,
    Explanation,
    Handle,
    Kind,
    Node,
    Nodes,
    Plugin,
    Pod,
    Question,
    Rejections,
    Scores,
    Slot,
    View,
    WakeUp,
    hook,
    paced,
    service,
)

log = logging.getLogger(__name__)

STALE: Final = "scheduler.berth/load-metrics"
"""The key in the decision record."""

_REPORTS_PER_CYCLE: Final = 20
_UPDATED: Final = Change.RESOURCES | Change.LABELS | Change.ANNOTATIONS


class _State(NamedTuple):
    """What Filter computed, kept for Score to reuse."""

    figures: Figures
    demand: Demand
    stale: Stale | None
    pod: Pod
    view: View
    version: int

    def is_valid_for(self, cycle: Cycle, version: int, nodes: int) -> bool:
        is_same_cycle = self.pod is cycle.pod and self.view is cycle.view
        return is_same_cycle and self.version == version and self.figures.shape[1] == nodes


class _Problem(NamedTuple):
    node_name: str
    text: str


_STATE: Final = Slot[_State]("the load on the nodes")


def _is_daemon(pod: Pod) -> bool:
    return bool(pod.owners) and any(owner.kind == "DaemonSet" for owner in pod.owners)


class LoadAwareScheduling(Plugin):
    """Keeps pods off nodes that are busy, and prefers those that are idle."""

    args: LoadAwareArgs
    tallies = (POD_DIGESTS,)
    node_local = True
    timeouts = MappingProxyType({"pre_filter": FIRST_READ_WAIT + 25, "explain": math.inf})

    def __init__(self, args: LoadAwareArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._monitor = Monitor(args, handle)
        self._rules = self._monitor.rules
        self._table = self._monitor.table
        self._demand = self._monitor.estimates.demand
        self._is_first_cycle = True
        self._hints = Hints(self._monitor, handle)
        self._estimated: tuple[str, Demand] | None = None
        """The UID and demand of the pod that `signature` has just seen.

        For a batched pod, Reserve is the next hook and reuses it. Any other pod goes through
        `pre_filter`, which clears it, since a report may arrive before its Reserve.
        """
        self._changed = OrderedDict[str, None]()  # NodeMetrics that have yet to be applied

    @classmethod
    def kinds(cls, args: LoadAwareArgs) -> tuple[Kind[Any], ...]:
        return (NODES, NODE_METRICS) if args.source == "NodeMetric" else (NODES,)

    # The cycle

    def signature(self, cycle: Cycle) -> object:
        pod, monitor = cycle.pod, self._monitor
        self._estimated = None
        now = self.handle.now()
        if self._is_first_cycle or self._changed or monitor.needs_review(now):
            return None  # `pre_filter` has reports to apply
        if monitor.listed and str(pod) in monitor.listed:
            return None  # an earlier pod of this name is measured, which offsets the estimate
        source = monitor.spares_unreported, monitor.health.failure, monitor.outage.affected
        demand = self._demand(pod)
        self._estimated = pod.uid, demand
        return demand, _is_daemon(pod), source, self._table.epoch(now)

    def pre_filter(self, cycle: Cycle) -> Awaitable[None] | None:
        self._estimated = None
        if self._is_first_cycle:
            self._is_first_cycle = False
            return self._await_first_reports()
        for _ in range(min(len(self._changed), _REPORTS_PER_CYCLE)):
            self._apply_changed()
        return self._review() if self._monitor.needs_review(self.handle.now()) else None

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        return self._filter(cycle, nodes, emptied=False)

    def beyond_eviction(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        return self._filter(cycle, nodes, emptied=True)

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        if not isinstance(nodes.imagined_pods, int):  # a lookahead for a batch of identical pods
            ahead, pods = self._read_state(cycle, nodes), 1 + nodes.imagined_pods
            return self._rules.scores(ahead.figures, ahead.demand, ahead.stale, pods)
        # Scoring all nodes is faster than selecting the figures of most of them.
        all_nodes, state = cycle.view.nodes, cycle.get(_STATE)
        if not (state and state.is_valid_for(cycle, self._table.version, len(all_nodes))):
            state = self._read_state(cycle, all_nodes)
        scores = self._rules.scores(state.figures, state.demand, state.stale)
        return scores if len(nodes) == len(scores) else scores[positions_of(nodes)]

    def reserve(self, cycle: Cycle, node: Node) -> None:
        """The pod counts for as long as it is in the view, so there is nothing to undo."""
        pod, known = cycle.pod, self._estimated
        self._estimated = None
        self._table.add(pod, known[1] if known and known[0] == pod.uid else self._demand(pod))
        if self.args.allow_customize_estimation and pod.annotations and not pod.stand_in_of:
            for problem in annotations.problems_of_pod(pod):
                self.handle.record_event(PODS, pod, "IgnoredAnnotation", problem, warning=True)

    def _filter(self, cycle: Cycle, nodes: Nodes, *, emptied: bool) -> Rejections | None:
        if _is_daemon(cycle.pod):
            return None
        state, spare = self._read_state(cycle, nodes), self._monitor.spares_unreported
        return self._rules.rejections(
            state.figures,
            state.demand,
            state.stale,
            spare_unreported=spare,
            emptied=emptied,
            pods=1 + nodes.imagined_pods,
        )

    def _read_state(self, cycle: Cycle, nodes: Nodes) -> _State:
        figures, health = self._table.figures(cycle.view, nodes), self._monitor.health
        stale = Stale.among(figures, self.handle.now())
        if (stale or health.failure) and STALE not in cycle.results:
            masks = (stale.expired, stale.unreported) if stale else ((), ())
            counts = (int(np.count_nonzero(mask)) for mask in masks)
            cycle.results[STALE] = health.describe(*counts)
        demand = self._demand(cycle.pod)
        state = _State(figures, demand, stale, cycle.pod, cycle.view, self._table.version)
        cycle[_STATE] = state
        return state

    # Reports, and the pods that wait for one

    async def background(self) -> None:
        while True:
            await self.refresh()
            await asyncio.sleep(self.args.poll_interval_seconds)

    async def refresh(self) -> None:
        """Reads the source once."""
        await self._apply_all_changed()  # `reconcile` does not run on a standby
        await self._monitor.refresh()
        self.handle.wake(self, self._hints.fits_a_node_it_wants())

    def on_change(self, event: ClusterEvent[Any]) -> None:
        name = event.latest.name
        if event.kind is NODE_METRICS:  # thousands can come at once
            self._changed[name] = None
            self.handle.reconcile(self, NODE_METRICS.plural)
            return
        if event.old is None or event.new is None:
            self._monitor.outage.note(name)
        if event.new and event.change & (Change.ADDED | Change.ANNOTATIONS):
            self._check_annotations(event.old, event.new)
        if event.new is None:
            self._table.forget(name)
            # A NodeMetric's report lasts as long as its object.
            if self.args.source != "NodeMetric":
                self._monitor.set_report(name, None)

    async def reconcile(self, key: str | _Problem) -> None:
        if isinstance(key, _Problem):
            if node := self.handle.cluster.node(key.node_name):
                log.warning("node %s: %r", node.name, key.text)
                self.handle.record_event(NODES, node, "IgnoredAnnotation", key.text, warning=True)
            return
        await self._apply_all_changed()
        if self._monitor.needs_review(self.handle.now()):
            await self._review()

    def _check_annotations(self, old: Node | None, new: Node) -> None:
        """Queues each new problem for `reconcile`, so that only the leader reports it."""
        for text in annotations.problems_of_node(new, self.args):
            if not (old and text in annotations.problems_of_node(old, self.args)):
                self.handle.reconcile(self, _Problem(new.name, text))

    async def _review(self) -> None:
        await self._monitor.review()
        self.handle.wake(self, self._hints.fits_a_node_it_wants())

    async def _apply_all_changed(self) -> None:
        async for _ in paced(range(len(self._changed))):
            if self._changed:
                self._apply_changed()

    async def _await_first_reports(self) -> None:
        """Delays the first cycle, so that the backlog at startup is not placed without metrics."""
        await self._monitor.wait_for_first_read()
        await self.reconcile(NODE_METRICS.plural)

    def _apply_changed(self) -> None:
        name, _ = self._changed.popitem(last=False)
        cluster = self.handle.cluster
        before = self._table.recompute(cluster, name)
        self._monitor.set_report(name, self._monitor.source.report(name))
        after = self._table.recompute(cluster, name)
        if before is not None and after is not None:
            self.handle.wake(self, self._hints.newly_fits(before, after))

    def wake_ups(self) -> Iterable[WakeUp]:
        return (
            WakeUp(PODS, Change.DELETED | Change.RESOURCES),
            WakeUp(NODES, Change.ADDED | _UPDATED),
            WakeUp(ITSELF, _UPDATED),
        )

    # `berth explain`

    @hook
    async def explain(self, question: Question) -> Explanation | None:
        if isinstance(question, AboutRejection):
            return Explanation(lacks=dict.fromkeys(self._rules.resources_of(question.rejected)))
        if not isinstance(question, AboutData):
            return None
        # NodeMetrics are listed like any other object.
        if (source := self.args.source) != "NodeMetric":
            if refusal := question.refusal(source):
                return Explanation(missing=[f"Load from {source} was left out; {refusal}."])
            await self.refresh()
        return Explanation()

    # The debug port

    @service("nodes")
    async def all_nodes(self) -> dict[str, object]:
        names = sorted(node.name for node in self.handle.cluster.nodes)
        return {name: load async for name in paced(names) if (load := self.one_node(name))}

    @service("nodes/{name}")
    def one_node(self, name: str) -> dict[str, object] | None:
        return self._monitor.describe_node(name)

    @service("source")
    def source_state(self) -> dict[str, object]:
        return self._monitor.describe_source()
