"""Queueing hints. They run for every pending pod, so each is as narrow as it can be."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from scheduler.plugins.reservation.cache import ReservationCache
from scheduler.plugins.reservation.model.annotations import AFFINITY, PLUGIN
from scheduler.plugins.reservation.model.objects import RESERVATIONS, ReservationObject
from scheduler.sdk import ITSELF, NODES, PODS, Change, ClusterEvent, Node, Pod, WakeUp


def wake_ups(cache: ReservationCache) -> Iterable[WakeUp]:
    of_nodes = Change.ADDED | Change.LABELS | Change.RESOURCES
    of_pods = Change.DELETED | Change.RESOURCES | Change.ANNOTATIONS
    return [
        WakeUp(RESERVATIONS, Change.ADDED | Change.UPDATED, _offers_something_new),
        WakeUp(NODES, of_nodes, partial(_node_changed, cache)),
        WakeUp(PODS, of_pods, partial(_neighbour_changed, cache)),
        WakeUp(ITSELF, Change.UPDATED, partial(_pod_updated, cache)),
    ]


def _offers_something_new(pod: Pod, event: ClusterEvent[ReservationObject]) -> bool:
    old, new = event.old, event.latest
    is_news = old is None or _offer(old) != _offer(new)
    return is_news and bool(new.held_node) and new.is_owned_by(pod)


def _offer(reservation: ReservationObject) -> tuple[Any, ...]:
    each = reservation
    state = each.status.phase, each.held_node, each.marked_owner, each.problem
    return *state, each.terms, each.labels, each.reserved, each.restricted


def _node_changed(cache: ReservationCache, pod: Pod, event: ClusterEvent[Node]) -> bool:
    if pod.stand_in_of == PLUGIN:
        return bool(event.change & Change.ADDED)
    return _owns_room_on(cache, pod, event.latest.name)


def _neighbour_changed(cache: ReservationCache, pod: Pod, event: ClusterEvent[Pod]) -> bool:
    if pod.stand_in_of == PLUGIN:  # a conflict of policies may have ended
        return event.latest.stand_in_of == PLUGIN and event.change != Change.RESOURCES
    owns_room = _owns_room_on(cache, pod, event.latest.node_name)
    return owns_room and bool(event.change & (Change.DELETED | Change.RESOURCES))


def _pod_updated(cache: ReservationCache, pod: Pod, event: ClusterEvent[Pod]) -> bool:
    had_affinity = event.old is not None and AFFINITY in event.old.annotations
    return had_affinity or bool(cache.by_owner.find(event.latest))


def _owns_room_on(cache: ReservationCache, pod: Pod, node_name: str) -> bool:
    return node_name in cache.on_node and any(
        entry.reservation.is_owned_by(pod) for entry in cache.holding_on(node_name)
    )
