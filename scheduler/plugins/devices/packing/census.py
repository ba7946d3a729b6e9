"""What the cluster's unfinished GPU pods ask for, pending or placed, whatever their scheduler."""

from collections import Counter
from collections.abc import Callable
from typing import Final, NamedTuple

from scheduler.plugins.devices.extended import named_by_vendors
from scheduler.sdk import (
    CPU,
    MEMORY,
    RESOURCE_CLAIMS,
    DeviceRequest,
    LabelSelector,
    NodeSelector,
    Pod,
    View,
)

_MOST_READ: Final = 4096
"""Pods in one call of `read`."""
_MOST_REQUESTS: Final = 4
"""Of one pod's claims. Further ones are not counted."""


class Wish(NamedTuple):
    cpu: int
    memory: int
    resources: tuple[tuple[str, int], ...]
    """Its GPUs by extended resource."""
    requests: tuple[DeviceRequest, ...]
    """Of a request with alternatives, the first."""
    labels: LabelSelector
    affinity: NodeSelector | None


class Census:
    """Hearing of a pod costs almost nothing. It is read later, by when its claims are there."""

    def __init__(self, is_gpu: Callable[[str], bool]) -> None:
        self._is_gpu = is_gpu
        self.wishes = Counter[Wish]()
        self._wish_of: dict[str, Wish] = {}
        self._unread: dict[str, Pod] = {}
        self.has_changed = False
        """Since the last call of `read`."""

    def note(self, old: Pod | None, new: Pod | None) -> None:
        if old and not (new and new.uid == old.uid):
            self._forget(old.uid)
        if not new or new.uid in self._wish_of:
            return
        if new.claim_refs or any(map(self._is_gpu, named_by_vendors(new.requests))):
            self._unread[new.uid], self.has_changed = new, True

    def read(self, cluster: View) -> None:
        """A pod whose claims do not exist yet is left out until its next change."""
        for _ in range(min(len(self._unread), _MOST_READ)):
            uid, pod = self._unread.popitem()
            if wish := self._wish(pod, cluster):
                self._wish_of[uid] = wish
                self.wishes[wish] += 1
        self.has_changed = bool(self._unread)

    def _forget(self, uid: str) -> None:
        self._unread.pop(uid, None)
        if wish := self._wish_of.pop(uid, None):
            self.has_changed = True
            self.wishes[wish] -= 1
            if not self.wishes[wish]:
                del self.wishes[wish]

    def _wish(self, pod: Pod, cluster: View) -> Wish | None:
        requests: list[DeviceRequest] = []
        for ref in [each for each in pod.claim_refs if not each.is_extended][:_MOST_REQUESTS]:
            if (claim := cluster.get(RESOURCE_CLAIMS, ref.name, pod.namespace)) is None:
                return None
            for each in claim.spec.devices.requests:
                requests += [each.exactly] if each.exactly else each.first_available[:1]
        names = filter(self._is_gpu, named_by_vendors(pod.requests))
        return Wish(
            pod.requests.get(CPU, 0),
            pod.requests.get(MEMORY, 0),
            tuple((name, pod.requests[name]) for name in names),
            tuple(each for each in requests if not each.admin_access)[:_MOST_REQUESTS],
            LabelSelector(pod.node_selector),
            pod.affinity.node_affinity.required,
        )
