"""Reviews the pending pods, grouped by charge, soon after use or quotas have changed.

Any bind or deletion can give a pending pod something to reclaim, or change how many of a quota's
pods could use a new node. Working that out for each event would cost too much.
"""

import math
from collections.abc import Mapping
from itertools import islice
from typing import Final

from scheduler.plugins.elastic_quota.backlog import Backlog
from scheduler.plugins.elastic_quota.charge import Account, charge_of
from scheduler.plugins.elastic_quota.claimant import Claimant, claimants_in_turn
from scheduler.plugins.elastic_quota.claims import charge_to_place
from scheduler.plugins.elastic_quota.cooldowns import Cooldowns
from scheduler.plugins.elastic_quota.quotas import Quotas
from scheduler.plugins.elastic_quota.reclaim import Reclaim
from scheduler.sdk import ClusterEvent, Plugin, Pod, paced

REVIEW: Final = "review"
"""The key for the plugin's `reconcile` hook."""
_SHORTEST_REST: Final = 1
_LONGEST_REST: Final = 60
_REST_PER_GROUP: Final = 0.005
_REST_PER_RETRY: Final = 0.05
"""Seconds between reviews, which grow with the work so that reviews take little of the time."""
_RETRIED_AT_ONCE: Final = 16


class Review:
    """All profiles share one instance, which runs in the first profile's `reconcile` hook."""

    def __init__(self, plugin: Plugin, min_runtime: float) -> None:
        self.plugin = plugin
        self._handle = plugin.handle
        self._min_runtime = min_runtime
        self._quotas = self._handle.cluster.summary(Quotas)
        self._backlog = self._handle.shared(Backlog)
        self._cooldowns = self._handle.shared(Cooldowns, self._handle.cluster)
        self._must_report = False
        self._kueue_pods: dict[Account, Pod] = {}
        self._rest_until = self._due_at = -math.inf

    def pod_changed(self, event: ClusterEvent[Pod]) -> None:
        pod = event.latest
        if event.new is None or pod.node_name:
            was_bound = event.old is not None and event.old.scheduled_time is not None
            if self._backlog.forget(pod.uid) or event.change or not was_bound:
                self._request(_SHORTEST_REST)

    def note_kueue_pod(self, pod: Pod) -> None:
        """Queues a warning for the review, since some quotas may not have been read yet."""
        self._kueue_pods[charge_of(pod).account] = pod
        self._request(_SHORTEST_REST)

    def tree_changed(self) -> None:
        self._must_report = True
        self._request(0)

    def retry_one_like(self, preemptor: Pod) -> None:
        """Retries the next pod with the same charge, which may be able to reclaim too."""
        self._backlog.claimants.remove(preemptor.uid)
        charge = charge_to_place(self._handle.cluster, preemptor)
        self._retry(self._backlog.claimants.groups.get(charge, {}), 1)

    async def run(self) -> None:
        handle, cluster = self._handle, self._handle.cluster
        self._due_at = -math.inf
        self._cooldowns.oldest.clear()
        if self._must_report:
            self._must_report = False
            self._quotas.report(handle)
        while self._kueue_pods:
            self._quotas.warn_of_kueue(self._kueue_pods.popitem()[1], handle)
        tree = self._quotas.tree(cluster)
        handle.activate(list(self._backlog.demand.changes(tree, tree.use(cluster))))
        groups, retries = list(self._backlog.claimants.groups.values()), 0
        async for gang in paced(gangs := list(self._backlog.gangs.values())):
            parts = claimants_in_turn(gang, self._quotas.tree(cluster), handle)
            if not any(found for _, found in parts):
                self._backlog.gangs.pop(gang[0].uid, None)
                handle.activate(gang[:1])
        async for pods in paced(groups):
            if pod := next(iter(pods.values()), None):
                claimant = Claimant([pod], self._quotas.tree(cluster), handle.with_nominees(pod))
                if Reclaim(claimant, handle, self._min_runtime).rules():
                    retries += self._retry(pods, _RETRIED_AT_ONCE)
        rest = (len(groups) + len(gangs)) * _REST_PER_GROUP + retries * _REST_PER_RETRY
        self._rest_until = handle.now() + min(rest, _LONGEST_REST)

    def _retry(self, pods: Mapping[str, Pod], most: int) -> int:
        """Retries the longest-waiting pods. A pod that fails again moves to the end."""
        waiting = (pod for pod in pods.values() if not self._handle.nominated_node(pod))
        self._handle.activate(first := list(islice(waiting, most)))
        return len(first)

    def _request(self, delay: float) -> None:
        now = self._handle.now()
        due_at = max(now + delay, self._rest_until)
        if not now <= self._due_at <= due_at:
            self._due_at = due_at
            self._handle.reconcile(self.plugin, REVIEW, after=due_at - now)
