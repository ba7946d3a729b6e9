"""Decides which events retry a pod that a quota refused. Each wakes only pods that can then run."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from scheduler.plugins.elastic_quota.backlog import A_LIMIT, Backlog
from scheduler.plugins.elastic_quota.claims import charge_to_place
from scheduler.plugins.elastic_quota.limits import breaches_of
from scheduler.plugins.elastic_quota.objects import QUOTA_KINDS
from scheduler.plugins.elastic_quota.quota import Quota
from scheduler.plugins.elastic_quota.quotas import terms_differ
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import (
    ITSELF,
    NODES,
    PODS,
    RESOURCE_CLAIMS,
    Change,
    ClusterEvent,
    Handle,
    Pod,
    ResourceClaim,
    WakeUp,
)


class Hints:
    def __init__(self, handle: Handle, backlog: Backlog, tree: Callable[[], Tree]) -> None:
        self._handle = handle
        self._backlog = backlog
        self._tree = tree

    def wake_ups(self) -> Iterator[WakeUp]:
        yield WakeUp(ITSELF, Change.LABELS | Change.RESOURCES)
        yield WakeUp(
            PODS,
            Change.DELETED | Change.RESOURCES | Change.LABELS,
            self._has_new_obstacle,
            only_for=self._met_a_limit,
            pod_keys=lambda pod: map(str, self._path_of(pod)),
            event_keys=self._limits_eased_by,
            alike=self._likeness,
            in_turn=True,
        )
        yield WakeUp(
            NODES,
            Change.ADDED | Change.DELETED | Change.RESOURCES,
            only_for=lambda pod: self._met_a_limit(pod) and bool(self._tree().root.ceilings),
        )
        for kind in QUOTA_KINDS:
            yield WakeUp(
                kind,
                hint=self._has_new_obstacle,
                pod_keys=lambda pod: [True],
                event_keys=lambda event: [terms_differ(event.old, event.new)],
                alike=self._likeness,
                in_turn=True,
            )
        yield WakeUp(
            RESOURCE_CLAIMS,
            hint=self._has_new_obstacle,
            only_for=lambda pod: bool(pod.claim_refs) and self._met_a_limit(pod),
            pod_keys=lambda pod: [True],
            event_keys=lambda event: [_counts_for_less(event.old, event.new)],
            alike=self._likeness,
            in_turn=True,
        )

    def _recorded(self, pod: Pod) -> str:
        return self._backlog.obstacles.get(pod.uid, A_LIMIT)

    def _met_a_limit(self, pod: Pod) -> bool:
        return self._recorded(pod) == A_LIMIT

    def _likeness(self, pod: Pod) -> Hashable:
        """Groups pods that get the same hint. A nominated pod is unique, as it has room held."""
        if self._handle.nominated_node(pod):
            return pod.uid
        return charge_to_place(self._handle.cluster, pod), self._recorded(pod)

    def _path_of(self, pod: Pod) -> Sequence[Quota]:
        return self._tree().quota_of(pod).path

    def _limits_eased_by(self, event: ClusterEvent[Pod]) -> list[str]:
        """Returns quota names as keys, since names survive a rebuild of the tree."""
        path = self._path_of(event.old or event.latest)
        return [str(quota) for quota in path if quota.ceilings or quota is path[0]]

    def _has_new_obstacle(self, pod: Pod, event: ClusterEvent[Any]) -> bool:
        """Whether the pod's obstacle is gone, or differs from the recorded obstacle."""
        tree, view = self._tree(), self._handle.with_nominees(pod)
        charge = charge_to_place(view, pod)
        quota, obstacle = tree.membership(charge.account)
        if not obstacle:
            found = breaches_of(charge, quota, tree.use(view))
            obstacle = A_LIMIT if found else ""
        return obstacle != self._recorded(pod)


def _counts_for_less(old: ResourceClaim | None, new: ResourceClaim | None) -> bool:
    """Whether allocation lowered the claim's count, which until then was its possible maximum."""
    return bool(old and new and old.devices_by_class() - new.devices_by_class())
