"""Runs the `claim` hooks for a pod's chosen or nominated node."""

from collections.abc import Mapping
from typing import Any

from scheduler.engine.framework.filtering import Filtering, takes_part, view_of
from scheduler.engine.framework.held_room import HeldRoom
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.framework.profile import Profile
from scheduler.engine.preemption.guard import VICTIMS
from scheduler.sdk import Cycle, Node, Tally
from scheduler.sdk.cycle import copy_for

_Claims = dict[Tally[Any], Mapping[Any, int]]


def claims_on(profile: Profile, cycle: Cycle, node: Node, *, beside_all: bool = False) -> _Claims:
    """Returns the pod's claims on the node.

    Each hook sees the same held pods as its filter did, so it cannot claim what those pods hold.
    With `beside_all`, it also sees the nominees of other nodes.
    """
    claims: _Claims = {}
    view = view_of(cycle)
    for hook in profile.claim:
        seen = cycle
        if not view.holds.is_idle and takes_part(hook.plugin, cycle):
            held = HeldRoom(cycle, view)
            beside = held.with_everyone(view) if beside_all else held.seen_from(view, node.name)
            seen = cycle.seeing(beside)
        for tally, amounts in (hook(seen, node) or {}).items():
            if tally not in profile.plugins[hook.plugin].tallies:
                raise hook.error("it returned a claim for a tally that is not in its `tallies`")
            claims[tally] = {**claims.get(tally, {}), **amounts}
    return claims


def claims_of_nominee(profile: Profile, cycle: Cycle, node_name: str) -> _Claims:
    """Returns what the pod would claim once its victims have left, if it would fit then."""
    node = cycle.view.node(node_name)
    if node is None or not any(takes_part(hook.plugin, cycle) for hook in profile.claim):
        return {}
    afterwards = cycle.view.overlay()
    leaving = (pod for pod in cycle.view.pods_on(node_name) if pod.terminating)
    for pod in (*leaving, *(cycle.get(VICTIMS) or ())):
        afterwards.remove_pod(pod)
    trial = copy_for(cycle.pod, cycle.seeing(afterwards))
    try:
        filtering, there = Filtering(profile, trial), afterwards.nodes.named([node_name])
        if not len(filtering.run(trial, there).feasible):
            return {}
        is_crowded_out = (filtering.crowded_out(trial) & there).any()
        return claims_on(profile, trial, node, beside_all=not is_crowded_out)
    except HookError:
        return {}  # the pod's next attempt reports the fault, if it recurs
