"""Avoids most of preemption's dry runs, by excluding and ordering nodes with array operations."""

from collections import Counter
from itertools import takewhile
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.placed_pods import EVICTABLE, charge
from scheduler.engine.framework.filtering import Filtering, checked_rejections, view_of
from scheduler.engine.framework.profile import HOLDS, Profile
from scheduler.sdk import POD_SLOTS, Amounts, Cycle, Mask, VictimRules
from scheduler.sdk.decision import FilterResult, Verdicts

NOT_HELPFUL: Final = "Preemption is not helpful for scheduling"
NO_VICTIMS: Final = "No preemption victims found for incoming pod"


class Shortlist:
    """The nodes worth a dry run. Most shortcuts apply only if victims are chosen by priority."""

    def __init__(
        self,
        profile: Profile,
        filtering: Filtering,
        cycle: Cycle,
        verdicts: Verdicts,
        rules: VictimRules,
    ) -> None:
        self._filtering = filtering
        self._cycle = cycle
        self._rules = rules
        self.curable = verdicts.curable()
        """The nodes that kube-scheduler would consider."""
        asked_again = filtering.plugins
        for plugin, rejections in verdicts.results:
            if plugin not in asked_again:  # dry runs skip this plugin, so they would wrongly pass
                for mask in rejections.values():
                    self.curable &= ~mask
        self.incurable = Counter({NOT_HELPFUL: int((~self.curable).sum())})
        self.reasons = self.incurable.copy()
        """How many nodes were excluded, by reason."""
        self.rejecting: set[str] = set()
        """The plugins that would reject some node after any eviction."""
        self.candidates = self.curable.copy()
        if rules.hosts is not None:
            self.candidates &= rules.hosts
            self.reasons[NO_VICTIMS] = int((self.curable & ~self.candidates).sum())
        if rules.eligible is None:
            self.candidates &= cycle.view.nodes.evictable(POD_SLOTS, cycle.pod.priority) > 0
            self.reasons[NO_VICTIMS] = int((self.curable & ~self.candidates).sum())
            if self.candidates.any():
                self._drop_incurable_nodes(profile, verdicts)

    def most_promising_first(self, start: int) -> tuple[Amounts, int | None]:
        """Orders the candidates by harm, as estimated from requests. Ties rotate from `start`.

        Also returns a lower bound for the highest priority among any node's victims, if known.
        """
        rows = np.roll(self.candidates.nonzero()[0], -start)
        if self._rules.eligible:
            return self.emptiest_first(rows), None
        view, own = view_of(self._cycle), self._cycle.pod.priority
        keys = view.placed_pods.root.counts(EVICTABLE).keys(POD_SLOTS)
        priorities = np.array(sorted([p for _, p in keys if p < own]) or [own - 1])
        lacking, last = self._lacking(), len(priorities) - 1
        # A binary search, on all nodes at once, for the lowest priority whose eviction is enough.
        level, above = np.zeros(len(self.candidates), dtype=np.int64), last + 1
        high, victims = level + above, np.zeros(len(level))
        for _ in range(above.bit_length()):
            middle = (level + high) // 2
            suffices, count = self._estimate(lacking, priorities[np.minimum(middle, last)] + 1)
            lower = suffices & (level < high)
            level = np.where(lower, level, np.minimum(middle + 1, high))
            high, victims = np.where(lower, middle, high), np.where(lower, count, victims)
        crowded = self._filtering.crowded_out(self._cycle)
        rows = rows[np.lexsort((victims[rows], crowded[rows], level[rows]))]
        return rows, priorities.item(min(level[rows[0]], last))

    def emptiest_first(self, rows: Amounts) -> Amounts:
        """Orders the rows by the largest fraction of any request that the node lacks."""
        wanted, part = charge(self._cycle.pod), np.zeros(len(self.curable))
        for resource, short in self._lacking().items():
            part = np.maximum(part, short / max(float(wanted[resource]), 1))
        return rows[np.argsort(part[rows], kind="stable")]

    def _lacking(self) -> dict[str, NDArray[Any]]:
        """How much each node lacks of each resource that some node lacks, held room included."""
        nodes = self._filtering.held.with_everyone(view_of(self._cycle)).nodes
        lacking = {name: float(n) - nodes.free(name) for name, n in charge(self._cycle.pod).items()}
        return {name: short for name, short in lacking.items() if short.max() > 0}

    def _estimate(
        self, lacking: dict[str, NDArray[Any]], below: Amounts
    ) -> tuple[Mask, NDArray[Any]]:
        """Estimates whether evicting each node's pods under `below` is enough, and how many go."""
        nodes = view_of(self._cycle).nodes
        pods = nodes.evictable(POD_SLOTS, below)
        share = np.zeros(len(pods))  # the fraction of these pods' requests that must be freed
        for resource, short in lacking.items():
            share = np.maximum(share, short / np.maximum(nodes.evictable(resource, below), 0.5))
        return (pods > 0) & (share <= 1), np.ceil(share * pods)

    def _drop_incurable_nodes(self, profile: Profile, verdicts: Verdicts) -> None:
        cycle, nodes = self._cycle, self._cycle.view.nodes
        # Some nodes are left to a dry run, which finds the right reason: nodes with nominees, and
        # nodes rejected by a filter that has no `beyond_eviction` hook.
        certain = self.candidates & ~self._filtering.held.nominated_nodes(view_of(cycle))
        standing = []
        # Only each filter's last result counts. The earlier results are for nodes with nominees.
        unheld = takewhile(lambda each: each.plugin != HOLDS, verdicts.results)
        for plugin, rejections in dict(unheld).items():
            if hook := profile.beyond_eviction.get(plugin) if rejections else None:
                found = checked_rejections(hook, hook(cycle, nodes) or {}, len(nodes))
                standing.append(FilterResult(plugin, {why: mask & certain for why, mask in found}))
                for mask in standing[-1].rejections.values():
                    self.candidates &= ~mask
            else:
                for mask in rejections.values():
                    certain &= ~mask
        self.rejecting = {plugin for plugin, rejections in standing if rejections}
        self.reasons += Verdicts(verdicts.node_names, standing, verdicts.feasible).reasons()
