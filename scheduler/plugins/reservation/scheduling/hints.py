"""Defines the wake-ups. Their keys send an event only to the pods that the event could help."""

from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from typing import Any

from scheduler.plugins.reservation.cache import ReservationCache
from scheduler.plugins.reservation.model.annotations import AFFINITY, PLUGIN
from scheduler.plugins.reservation.model.objects import RESERVATIONS, ReservationObject
from scheduler.plugins.reservation.model.owners import index_keys_of
from scheduler.sdk import ITSELF, NODES, PODS, Change, ClusterEvent, Node, Pod, WakeUp


def wake_ups(cache: ReservationCache) -> Iterable[WakeUp]:
    waits_for = partial(_waits_for, cache)
    return [
        WakeUp(
            RESERVATIONS,
            Change.ADDED | Change.UPDATED,
            lambda pod, event: event.latest.is_owned_by(pod),
            pod_keys=index_keys_of,
            event_keys=partial(_offered_to, cache),
        ),
        WakeUp(
            NODES,
            Change.ADDED | Change.LABELS | Change.RESOURCES,
            pod_keys=waits_for,
            event_keys=partial(_helped_by_node, cache),
        ),
        WakeUp(
            PODS,
            Change.DELETED | Change.RESOURCES | Change.ANNOTATIONS,
            pod_keys=waits_for,
            event_keys=partial(_helped_by_neighbour, cache),
        ),
        WakeUp(ITSELF, Change.UPDATED, partial(_pod_updated, cache)),
    ]


def _offered_to(
    cache: ReservationCache, event: ClusterEvent[ReservationObject]
) -> Iterator[Hashable]:
    old, new = event.old, event.latest
    if new.takes_owners and (old is None or _offer(old) != _offer(new)):
        for rule in new.terms.owners:
            yield from cache.by_owner.keys_of(rule)


def _offer(reservation: ReservationObject) -> tuple[Any, ...]:
    each = reservation
    state = each.status.phase, each.held_node, each.marked_owner, each.takes_owners
    return *state, each.terms, each.labels, each.reserved, each.restricted


def _waits_for(cache: ReservationCache, pod: Pod) -> Iterable[Hashable]:
    """The keys that a pod waits on: the plugin's name for a stand-in, or an owner's rules."""
    return (PLUGIN,) if pod.stand_in_of == PLUGIN else cache.by_owner.rules_of(pod)


def _helped_by_node(cache: ReservationCache, event: ClusterEvent[Node]) -> Iterator[Hashable]:
    if event.change & Change.ADDED:
        yield PLUGIN
    yield from _rules_on(cache, event.latest.name)


def _helped_by_neighbour(cache: ReservationCache, event: ClusterEvent[Pod]) -> Iterator[Hashable]:
    if event.latest.stand_in_of == PLUGIN and event.change != Change.RESOURCES:
        yield PLUGIN  # a conflict of policies may have ended
    if event.change & (Change.DELETED | Change.RESOURCES):
        yield from _rules_on(cache, event.latest.node_name)


def _rules_on(cache: ReservationCache, node_name: str) -> Iterator[Hashable]:
    for entry in cache.holding_on(node_name):
        yield from entry.reservation.terms.owners


def _pod_updated(cache: ReservationCache, pod: Pod, event: ClusterEvent[Pod]) -> bool:
    had_affinity = event.old is not None and AFFINITY in event.old.annotations
    return had_affinity or bool(cache.by_owner.rules_of(event.latest))
