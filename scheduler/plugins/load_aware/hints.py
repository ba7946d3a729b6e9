"""Queueing hints that say which rejected pods a new report could help."""

from collections.abc import Callable
from functools import cache

import numpy as np

from scheduler.plugins.load_aware.estimates import Demand
from scheduler.plugins.load_aware.monitor import Monitor
from scheduler.plugins.load_aware.rules import Figures, Stale
from scheduler.sdk import Handle, Mask, Pod

Hint = Callable[[Pod], bool]


class Hints:
    def __init__(self, monitor: Monitor, handle: Handle) -> None:
        self._monitor = monitor
        self._handle = handle
        self._demand = monitor.estimates.demand

    def fits_a_node_it_wants(self) -> Hint:
        """Returns a hint for the pods that now pass on a node that their node affinity allows.

        The masks are cached in the view, because nodes may change between two calls of the hint.
        """
        cluster, report = self._handle.cluster, object()

        def passing(demand: Demand) -> Mask:
            return cluster.nodes.cached(
                (report, demand),
                lambda nodes: self._passing(self._monitor.table.figures(cluster, nodes), demand),
            )

        return lambda pod: bool((passing(self._demand(pod)) & cluster.nodes.wanted_by(pod)).any())

    def newly_fits(self, before: Figures, after: Figures) -> Hint:
        """Returns a hint for the pods that one node rejected `before` and passes `after`."""

        @cache
        def helps(demand: Demand) -> bool:
            return bool(self._passing(after, demand)[0] and not self._passing(before, demand)[0])

        return lambda pod: helps(self._demand(pod))

    def _passing(self, figures: Figures, demand: Demand) -> Mask:
        passing = np.ones(figures.shape[1], np.bool_)
        stale, spare = Stale.among(figures, self._handle.now()), self._monitor.spares_unreported
        rejections = self._monitor.rules.rejections(figures, demand, stale, spare_unreported=spare)
        for rejected in rejections.values():
            passing &= ~rejected
        return passing
