"""Counts the requests of all unfinished GPU pods, pending or placed, of any scheduler."""

from collections import Counter
from collections.abc import Callable
from typing import Final, NamedTuple

from scheduler.plugins.devices.extended import extended_names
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
"""The most pods that one call of `read` handles."""
_MOST_REQUESTS: Final = 4
"""The most device requests that are counted for one pod."""


class Footprint(NamedTuple):
    """The resources and the nodes that a GPU pod asks for."""

    cpu: int
    memory: int
    resources: tuple[tuple[str, int], ...]
    """The number of GPUs of each extended resource."""
    requests: tuple[DeviceRequest, ...]
    """The device requests. Only the first alternative of a request counts."""
    labels: LabelSelector
    affinity: NodeSelector | None


class Census:
    """`note` only queues a pod. `read` examines it later, when its claims usually exist."""

    def __init__(self, is_gpu: Callable[[str], bool]) -> None:
        self._is_gpu = is_gpu
        self.footprints = Counter[Footprint]()
        self._footprint_of: dict[str, Footprint] = {}
        self._unread: dict[str, Pod] = {}
        self.has_changed = False
        """Whether any pod was added or removed since the last `read`."""

    def note(self, old: Pod | None, new: Pod | None) -> None:
        if old and not (new and new.uid == old.uid):
            self._forget(old.uid)
        if not new or new.uid in self._footprint_of:
            return
        if new.claim_refs or any(map(self._is_gpu, extended_names(new.requests))):
            self._unread[new.uid], self.has_changed = new, True

    def read(self, cluster: View) -> None:
        """A pod whose claims do not exist yet is left out until its next change."""
        for _ in range(min(len(self._unread), _MOST_READ)):
            uid, pod = self._unread.popitem()
            if footprint := self._footprint(pod, cluster):
                self._footprint_of[uid] = footprint
                self.footprints[footprint] += 1
        self.has_changed = bool(self._unread)

    def _forget(self, uid: str) -> None:
        self._unread.pop(uid, None)
        if footprint := self._footprint_of.pop(uid, None):
            self.has_changed = True
            self.footprints[footprint] -= 1
            if not self.footprints[footprint]:
                del self.footprints[footprint]

    def _footprint(self, pod: Pod, cluster: View) -> Footprint | None:
        requests: list[DeviceRequest] = []
        for ref in [each for each in pod.claim_refs if not each.is_extended][:_MOST_REQUESTS]:
            if (claim := cluster.get(RESOURCE_CLAIMS, ref.name, pod.namespace)) is None:
                return None
            for each in claim.spec.devices.requests:
                requests += [each.exactly] if each.exactly else each.first_available[:1]
        names = filter(self._is_gpu, extended_names(pod.requests))
        return Footprint(
            pod.requests.get(CPU, 0),
            pod.requests.get(MEMORY, 0),
            tuple((name, pod.requests[name]) for name in names),
            tuple(each for each in requests if not each.admin_access)[:_MOST_REQUESTS],
            LabelSelector(pod.node_selector),
            pod.affinity.node_affinity.required,
        )
