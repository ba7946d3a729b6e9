"""Divides room between held pods and stand-ins, so that no room is counted twice."""

import numpy as np

from scheduler.cache.counts import Counts
from scheduler.cache.placed_pods import REQUESTED, STAND_INS, PlacedPods
from scheduler.cache.rows import saturated_sum
from scheduler.sdk import FROM_STAND_INS, Amounts


def reserved(placed: PlacedPods, resource: str) -> Amounts:
    """Returns the room of the stand-ins that a view hides, less what its added pods use."""

    def kept_by(pods: PlacedPods) -> Amounts:
        columns = (pods.counts(tally).column(resource) for tally in (STAND_INS, FROM_STAND_INS))
        return saturated_sum(*columns)

    hidden: Amounts = np.maximum(kept_by(placed.root) - kept_by(placed), 0)
    return hidden


def held_beside_stand_ins(
    held: PlacedPods, placed: PlacedPods, allocatable: Counts[str], resource: str
) -> Amounts | None:
    """Returns what the `held` pods add to the requests of the `placed` ones, or None for nothing.

    A pod that would take its room out of a stand-in adds only what the stand-in does not hold. The
    others get no part of a stand-in that the view hides, since that room is for the cycle's pod.
    """
    if not held.counts(REQUESTED).has(resource):
        return None
    wanted = held.counts(REQUESTED).column(resource)
    inside = held.counts(FROM_STAND_INS).column(resource).clip(0, wanted)
    outside = wanted - inside
    if (own := reserved(placed, resource)).any():
        free = allocatable.column(resource) - placed.counts(REQUESTED).column(resource)
        unreserved = np.maximum(np.maximum(free, 0) - own, 0)
        outside = np.where(own > 0, np.minimum(outside, unreserved), outside)
    added: Amounts = outside + np.maximum(inside - placed.counts(STAND_INS).column(resource), 0)
    return added
