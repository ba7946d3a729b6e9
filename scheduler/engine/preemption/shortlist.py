"""Avoids most of preemption's dry runs, by excluding and ordering nodes with array operations."""

from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from typing import Final

import numpy as np

from scheduler.cache.placed_pods import EVICTABLE, charge
from scheduler.engine.framework.filtering import Filtering, checked_rejections, view_of
from scheduler.engine.framework.profile import HOLDS, Profile
from scheduler.sdk import POD_SLOTS, Amounts, Cycle, Mask
from scheduler.sdk.decision import FilterResult, Verdicts

NOT_HELPFUL: Final = "Preemption is not helpful for scheduling"
NO_VICTIMS: Final = "No preemption victims found for incoming pod"


@dataclass(frozen=True)
class Shortlist:
    curable: int
    """How many nodes upstream would consider."""
    candidates: Mask
    reasons: Counter[str]
    """How many nodes were excluded, by reason."""


def shortlist(
    profile: Profile, filtering: Filtering, cycle: Cycle, verdicts: Verdicts
) -> Shortlist:
    nodes = cycle.view.nodes
    curable = verdicts.curable()
    for plugin, rejections in verdicts.results:
        if plugin not in filtering.plugins:  # a dry run would not ask it again, and evict in vain
            for mask in rejections.values():
                curable &= ~mask
    open_nodes = curable & (nodes.evictable(POD_SLOTS, cycle.pod.priority) > 0)
    reasons = Counter(
        {NOT_HELPFUL: int((~curable).sum()), NO_VICTIMS: int((curable & ~open_nodes).sum())}
    )
    if open_nodes.any():
        # Nominated pods and filters without the hook might give the first reason: ask a dry run.
        certain = open_nodes & ~filtering.held.nominated_nodes(view_of(cycle))
        standing = []
        # Each filter's last result: the earlier ones are about nodes with nominated pods.
        unheld = takewhile(lambda each: each.plugin != HOLDS, verdicts.results)
        for plugin, rejections in dict(unheld).items():
            if hook := profile.beyond_eviction.get(plugin) if rejections else None:
                found = checked_rejections(hook, hook(cycle, nodes) or {}, len(nodes))
                standing.append(FilterResult(plugin, {why: mask & certain for why, mask in found}))
                for mask in standing[-1].rejections.values():
                    open_nodes &= ~mask
            else:
                for mask in rejections.values():
                    certain &= ~mask
        reasons += Verdicts(verdicts.node_names, standing, verdicts.feasible).reasons()
    return Shortlist(int(curable.sum()), open_nodes, +reasons)


def most_promising_first(
    cycle: Cycle, filtering: Filtering, candidates: Mask, start: int
) -> tuple[Amounts, int]:
    """Returns the rows by estimated harm, from requests alone; ties rotate from `start`.

    Also returns a lower bound for the highest priority among any node's victims.
    """
    view, nodes = view_of(cycle), cycle.view.nodes
    with_held = view.plus(filtering.held.planned, filtering.held.nominated).nodes
    lacking = {name: float(n) - with_held.free(name) for name, n in charge(cycle.pod).items()}
    priorities = sorted(p for _, p in view.keys(EVICTABLE, POD_SLOTS) if p < cycle.pod.priority)
    level = np.full(len(nodes), len(priorities))
    victims = np.zeros(len(nodes))
    for index, priority in reversed(list(enumerate(priorities))):
        pods = nodes.evictable(POD_SLOTS, priority + 1)
        share = np.zeros(len(nodes))  # how much of what these pods hold would have to be freed
        for resource, short in lacking.items():
            if short.max() > 0:
                held = nodes.evictable(resource, priority + 1)
                share = np.maximum(share, short / np.maximum(held, 0.5))
        suffices = (pods > 0) & (share <= 1)
        level = np.where(suffices, index, level)
        victims = np.where(suffices, np.ceil(share * pods), victims)
    rows = np.roll(candidates.nonzero()[0], -start)
    rows = rows[np.lexsort((victims[rows], level[rows]))]
    return rows, priorities[min(level[rows[0]], len(priorities) - 1)]
