"""The base of the polled sources, which list nodes and pods separately and must join them."""

import heapq
import logging
from collections.abc import Collection
from typing import Final

import msgspec

from scheduler.plugins.load_aware.report import PodUsage, Report
from scheduler.sdk import Handle, paced

log = logging.getLogger(__name__)

# Seconds after which a running pod is surely included in its node's usage. Without this, a gap in
# pods' metrics would count every pod twice: in its node's usage, and by its estimate.
_SURELY_MEASURED_AFTER: Final = 600


class PolledSource:
    def __init__(self, handle: Handle, name: str) -> None:
        self._handle = handle
        self._name = name
        self._answered: dict[str, set[str]] = {}
        """For each query that misses some nodes, the nodes that its last reply had."""
        self._nodes: dict[str, Report] = {}
        self._pods: PodUsage = {}

    def report(self, node_name: str) -> Report | None:
        bare = self._nodes.pop(node_name, None)
        if bare is None:
            return None
        # A sample from before a pod was placed belongs to an earlier pod of the same name.
        keys = [
            str(pod)
            for pod in self._handle.cluster.pods_on(node_name)
            if pod.scheduled_time is not None and pod.scheduled_time <= bare.time
        ]
        # A pod is listed only once it has every resource: its CPU rate appears after its memory.
        for amounts in self._pods.values():
            keys = [key for key in keys if key in amounts]
        pods = {
            resource: {key: amounts.pop(key) for key in dict.fromkeys(keys)}
            for resource, amounts in self._pods.items()
        }
        system = {
            resource: max(amount - sum(pods.get(resource, {}).values()), 0)
            for resource, amount in (bare.usage or {}).items()
        }
        return msgspec.structs.replace(
            bare,
            time=min(bare.time, self._handle.now()),  # a clock that is ahead must not delay expiry
            pods=pods,
            system=system,
            includes_pods_before=bare.time - bare.interval - _SURELY_MEASURED_AFTER,
        )

    def _check_nodes(self, query: str, answered: Collection[str]) -> None:
        names = {node.name for node in self._handle.cluster.nodes}
        self._log_missing(query, names, names.difference(answered))

    async def _check_pods(self, query: str, answered: Collection[str]) -> None:
        """Logs the nodes that have long-running pods, none of which is in the reply."""
        cluster, long_ago = self._handle.cluster, self._handle.now() - _SURELY_MEASURED_AFTER
        names = {node.name for node in cluster.nodes}
        missing = set()
        async for name in paced(names):
            for pod in cluster.pods_on(name):
                if pod.phase == "Running" and (pod.scheduled_time or long_ago) < long_ago:
                    if str(pod) in answered:
                        missing.discard(name)
                        break
                    missing.add(name)
        self._log_missing(query, names, missing)

    def _log_missing(self, query: str, expected: set[str], missing: set[str]) -> None:
        """Logs when a query first misses nodes, and again only if it loses a node that it had."""
        answered = self._answered.pop(query, None)
        if not missing:
            return
        self._answered[query] = expected - missing
        if lost := missing if answered is None else missing & answered:
            text = "%s: the query for %s gives no series for %d of %d nodes, such as %s"
            some = ", ".join(heapq.nsmallest(3, lost))
            log.warning(text, self._name, query, len(missing), len(expected), some)
