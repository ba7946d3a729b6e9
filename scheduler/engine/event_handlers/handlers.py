"""Applies each added, updated or deleted object to the cache, the queue and the binding cycles."""

import logging
from collections.abc import Container
from typing import Any, Final

from msgspec.structs import replace

from scheduler.cache.cache import Cache
from scheduler.engine.binding.cycle import BindingCycles
from scheduler.engine.event_handlers.assumed import AssumedObjects
from scheduler.engine.event_handlers.changes import change_between
from scheduler.engine.event_handlers.observers import Observers
from scheduler.engine.event_handlers.races import Races
from scheduler.engine.framework.object_transformers import ObjectTransformers
from scheduler.engine.framework.prefetch.prefetcher import Prefetcher
from scheduler.engine.framework.uncounted import TallyLog
from scheduler.engine.holds import HoldKeeper
from scheduler.engine.inbox import Inbox
from scheduler.engine.metrics.timing import Timed, Timers
from scheduler.engine.preemption.history import History
from scheduler.explain.keys import asks_for_all, without_results
from scheduler.model.shared_kind import Readings, parts_of
from scheduler.queue.queue import Queue
from scheduler.sdk import ITSELF, NODES, PODS, Change, ClusterEvent, Kind, Node, Object, Pod

log = logging.getLogger(__name__)

_MAY_BREAK_A_NOMINATION: Final = Change.ADDED | Change.LABELS | Change.TAINTS | Change.RESOURCES


class EventHandlers:
    """Only the owner may call this class, between cycles."""

    def __init__(
        self,
        inbox: Inbox,
        cache: Cache,
        queue: Queue,
        holds: HoldKeeper,
        history: History,
        bindings: BindingCycles,
        prefetcher: Prefetcher,
        profiles: Container[str],
        objects: ObjectTransformers,
        races: Races,
        timers: Timers,
        tally_log: TallyLog,
    ) -> None:
        self.observers = Observers(inbox)
        self._inbox = inbox
        self._objects = objects
        self._races = races
        self._timers = timers
        self._tally_log = tally_log
        self._cache = cache
        self._queue = queue
        self._holds = holds
        self._history = history
        self._bindings = bindings
        self._prefetcher = prefetcher
        self._profiles = profiles
        self.forbidden: set[Kind[Any]] = set()
        """The optional kinds that Berth has no permission to list."""
        self._assumed = AssumedObjects()
        self._unconfirmed: list[str] = []
        """The UIDs of the pods that were bound but still assumed when the last list began."""

    def put(self, kind: Kind[Any], obj: Object) -> None:
        if kind is PODS and isinstance(obj, Pod):
            self._put_pod(obj)
        elif kind is NODES and isinstance(obj, Node):
            if self._objects.node_hooks:
                with Timed(self._timers, "TransformNode"):
                    obj = self._objects.transform_node(obj)
            self._put_node(obj)
        elif isinstance(obj, Readings):
            for part, reading in zip(parts_of(kind), obj.by_part, strict=True):
                if isinstance(reading, str):
                    log.warning("%s %s cannot be read by a plugin: %.200s", kind.name, obj, reading)
                else:
                    self.put(part, reading)
        elif self._assumed.admit(kind, obj):
            self._store(kind, obj)

    def assume(self, kind: Kind[Any], written: Object) -> None:
        cached = self._cache.get(kind, written.name, written.namespace)
        if self._assumed.add(kind, written, cached):
            self._store(kind, written)

    def delete(self, kind: Kind[Any], obj: Object) -> None:
        if kind is PODS:
            self._delete_pod(obj)
        elif kind is NODES:
            self._objects.forget_node(obj.name)
            self._bindings.abort_on(obj.name, f'node "{obj.name}" was deleted')
            old = self._cache.remove_node(obj.name)
            self._recheck_nominees(obj.name)
            self._announce_deletion(kind, old)
        else:
            for part in parts_of(kind):
                self._assumed.forget(part, obj)
                self._announce_deletion(part, self._cache.store(part).remove(obj))

    def _store(self, kind: Kind[Any], obj: Object) -> None:
        old = self._cache.store(kind).put(obj)
        self._queue.notify(ClusterEvent(kind, Change.OTHER if old else Change.ADDED, old, obj))
        self.observers.tell(kind, old, obj)

    def _announce_deletion(self, kind: Kind[Any], old: Object | None) -> None:
        if old:
            self._queue.notify(ClusterEvent(kind, Change.DELETED, old, None))
            self.observers.tell(kind, old, None)

    def list_began(self, kind: Kind[Any]) -> None:
        for part in parts_of(kind):
            self._assumed.list_began(part)
        if kind is PODS:
            self._races.list_began()
            self._unconfirmed = [uid for uid in self._cache.assumed if not self._queue.get(uid)]

    def list_forbidden(self, kind: Kind[Any]) -> None:
        self._set_forbidden(self.forbidden.union(parts_of(kind)))

    def _set_forbidden(self, kinds: set[Kind[Any]]) -> None:
        if kinds != self.forbidden:
            self.forbidden = kinds
            for entry in self._queue:
                self._inbox.post(self._queue.activate, entry.pod.uid)

    def list_ended(self, kind: Kind[Any]) -> None:
        """Undoes earlier writes and binds that the list lacks, as happens after an etcd restore."""
        self._set_forbidden(self.forbidden.difference(parts_of(kind)))
        for part in parts_of(kind):
            for watched in self._assumed.list_ended(part):
                self._store(part, watched)
        if kind is not PODS:
            return
        for uid in self._unconfirmed:
            if uid in self._cache.assumed and (placed := self._cache.pod(uid)):
                log.warning("the bind of pod %s was lost, so it is scheduled again", placed)
                self._drop_pod(placed)
                self._queue.add(pending := placed.replace(node_name=""))
                self.observers.tell(PODS, placed, pending)
        self._unconfirmed = []
        self._races.list_ended()

    def _delete_pod(self, obj: Object) -> None:
        last = self._known(obj.uid) or Pod(name=obj.name, namespace=obj.namespace, uid=obj.uid)
        self._objects.forget_pod(obj.uid)
        is_stand_in = last.stand_in_of or (isinstance(obj, Pod) and obj.stand_in_of)
        self._drop_pod(last, tell_plugins=not is_stand_in)

    def _drop_pod(self, pod: Pod, *, tell_plugins: bool = False) -> None:
        """Removes a pod. `on_change` hooks run before pods are woken, so they can hold its room."""
        self._prefetcher.forget(pod.uid)
        self._queue.remove(pod.uid)
        self._holds.end_for(pod.uid)
        self._history.pod_deleted(pod)
        self._bindings.abandon(pod.uid, f"pod {pod} was deleted")
        old = self._cache.remove_pod(pod.uid)
        waiting = self._history.victim_left(pod.uid) if old else ""
        if tell_plugins:
            self.observers.tell(PODS, pod, None)
        if old:
            self._queue.notify(ClusterEvent(PODS, Change.DELETED, old, None), but_not=waiting)

    def _known(self, uid: str) -> Pod | None:
        entry = self._queue.get(uid)
        return entry.pod if entry else self._cache.pod(uid)

    def _put_node(self, node: Node) -> None:
        old = self._cache.put_node(node)
        if node.problem and node.problem != (old and old.problem):
            log.error("node %s is invalid, so it gets no pods: %s", node, node.problem)
        self._announce(NODES, old, node)
        if old and old.allocatable != node.allocatable:
            self._races.node_shrank(node.name)
        self.observers.tell(NODES, old, node)

    def _put_pod(self, pod: Pod) -> None:
        if pod.finished:
            self._delete_pod(pod)
            return
        if pod.stand_in_of and pod.node_name:  # a placed stand-in is not transformed
            self._objects.forget_pod(pod.uid)
        elif self._objects.pod_hooks:
            with Timed(self._timers, "TransformPod"):
                pod = self._objects.transform_pod(pod)
        old = self._known(pod.uid)
        if pod.node_name:
            if (lean := without_results(pod.annotations)) is not pod.annotations:
                pod = replace(pod, annotations=lean)
            self._put_bound_pod(pod)
        else:
            self._put_pending_pod(pod)
        if not pod.stand_in_of:
            self.observers.tell(PODS, old, pod)

    def _put_bound_pod(self, pod: Pod) -> None:
        if not pod.stand_in_of and self._cache.refresh_pod(pod):
            return
        was_assumed = pod.uid in self._cache.assumed
        old = self._cache.put_pod(pod)
        if pod.uid in self._cache.holds.pods and not pod.stand_in_of:
            self._holds.end_for(pod.uid)
        self._history.pod_bound(pod.uid)
        self._tally_log.pod_placed(pod)
        if pod.uid in self._prefetcher.tickets:
            self._prefetcher.forget(pod.uid)
        self._queue.remove(pod.uid)
        self._bindings.abandon(pod.uid, f"pod {pod} was bound by someone else")
        if pod.problem and pod.problem != (old and old.problem):
            log.error("pod %s may be undercounted on its node: %s", pod, pod.problem)
        moved = old is not None and old.node_name != pod.node_name
        if moved:
            self._queue.notify(ClusterEvent(PODS, Change.DELETED, old, None))
        self._announce(PODS, None if was_assumed or moved else old, pod)
        if (old is None or moved) and not pod.stand_in_of:
            self._races.pod_appeared(pod)
        took_room = old is None or was_assumed or moved or old.requests != pod.requests
        if took_room and not pod.stand_in_of:
            self._races.pod_took_room(pod)

    def _put_pending_pod(self, pod: Pod) -> None:
        placed = self._cache.pod(pod.uid)
        if placed and pod.uid in self._cache.assumed:
            self._cache.assume(pod, placed.node_name, self._cache.assumed[pod.uid])
            if pod.terminating:
                self._bindings.abort(pod.uid, f"pod {pod} is being deleted")
        elif placed:  # only a restored etcd, or a stand-in that is queued again, unbinds a pod
            self._drop_pod(placed)
        if entry := self._queue.get(pod.uid):
            change = change_between(entry.pod, pod)
            asks_why = asks_for_all(pod.annotations) and not asks_for_all(entry.pod.annotations)
            self._queue.update(entry, ClusterEvent(ITSELF, change, entry.pod, pod))
            if asks_why:
                self._queue.activate(pod.uid)
        elif pod.scheduler_name in self._profiles and pod.uid not in self._cache.assumed:
            self._queue.add(pod)

    def _announce(self, kind: Kind[Any], old: Node | Pod | None, new: Node | Pod) -> None:
        if change := change_between(old, new) if old else Change.ADDED:
            self._queue.notify(ClusterEvent(kind, change, old, new))
            if self._queue.nominations and change & _MAY_BREAK_A_NOMINATION:
                self._recheck_nominees(new.node_name if isinstance(new, Pod) else new.name)

    def _recheck_nominees(self, node_name: str) -> None:
        """Retries the pods nominated to a changed node, so that a useless nomination ends."""
        for pod in self._queue.nominations.on(node_name):
            self._queue.activate(pod.uid)
