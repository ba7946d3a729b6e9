"""Builds an owner's view of the cluster, in which the room of its Reservations is free."""

from collections import Counter
from collections.abc import Mapping

from scheduler.plugins.reservation.cache import Entry, ReservationCache
from scheduler.plugins.reservation.model.annotations import LINKED
from scheduler.plugins.reservation.scheduling.affinity import Constraints
from scheduler.plugins.reservation.use import ASSIGNMENTS, Use, holder_of
from scheduler.sdk import Overlay, View


def planned_uses(cache: ReservationCache, view: View, cluster: View) -> dict[Entry, Use]:
    """Returns the use of each Reservation whose owners a plan has changed in `view`."""
    if view is cluster or not cache.on_node:
        return {}
    assigned = set(view.keys(ASSIGNMENTS)).symmetric_difference(cluster.keys(ASSIGNMENTS))
    touched = set(filter(None, (cache.entries.get(each.reservation_uid) for each in assigned)))
    if cache.by_pod:
        nodes = view.nodes
        has_fewer = nodes.tally(LINKED, None) < cluster.nodes.tally(LINKED, None)
        for row in has_fewer.nonzero()[0].tolist():
            touched.update(cache.holding_on(nodes[row].name))
    uses = {}
    for entry in touched:
        if node_name := entry.reservation.held_node:
            uses[entry] = entry.use_in(view, {pod.uid: pod for pod in view.pods_on(node_name)})
    return uses


def usable(
    owned: Mapping[Entry, None], planned: Mapping[Entry, Use], constraints: Constraints, view: View
) -> tuple[dict[Entry, Use], Counter[str]]:
    """Returns the Reservations that the pod may use, and counts of why the others are unusable."""
    uses = {}
    objections = Counter[str]()
    for entry in owned:
        reservation, use = entry.reservation, planned.get(entry) or entry.use
        if reservation.terms.allocate_once and (
            use.owners
            or entry.is_used_up
            or not entry.allocation.is_open_to(constraints.pod.uid, reservation)
        ):
            objections["is already allocated"] += 1
        elif entry.move:
            objections["is moving to another node"] += 1
        elif objection := constraints.objection(reservation, view):
            objections[objection] += 1
        else:
            uses[entry] = use
    return uses, objections


def restored(view: View, own: Mapping[Entry, Use], planned: Mapping[Entry, Use]) -> Overlay:
    """Returns `view` without the stand-ins of `own`, and with the others resized as planned."""
    rules = next((entry.reservation.terms.owners for entry in own), None)
    overlay = view.without([entry.reservation.stand_in for entry in own], key=rules)
    for entry, use in planned.items():
        if entry not in own:
            overlay.add_pod(holder_of(entry.reservation, use), entry.reservation.held_node)
    return overlay


def discount_shortages(
    overlay: Overlay,
    cache: ReservationCache,
    own: Mapping[Entry, Use],
    planned: Mapping[Entry, Use],
) -> None:
    """Shrinks displaced neighbours to what they still have, so they do not block this owner."""
    own_nodes = {entry.reservation.held_node for entry in own}
    for entry in cache.displaced:
        if entry not in own and (node_name := entry.reservation.held_node) in own_nodes:
            remains = entry.remains_of(planned.get(entry) or entry.use)
            overlay.add_pod(holder_of(entry.reservation, remains), node_name)
