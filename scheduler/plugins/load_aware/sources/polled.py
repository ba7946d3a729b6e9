"""The base of the polled sources, which list nodes and pods separately and must join them."""

from collections.abc import Collection
from typing import Final

import msgspec

from scheduler.plugins.load_aware.report import PodUsage, Report
from scheduler.plugins.load_aware.sources.shortfalls import Shortfalls
from scheduler.sdk import Handle, paced

# Long enough to start and be scraped. Without it, a gap in the pods' metrics would count every pod
# twice: in its node's usage, and by its estimate.
_SURELY_MEASURED_AFTER: Final = 600


class PolledSource:
    def __init__(self, handle: Handle, name: str) -> None:
        self._handle = handle
        self._shortfalls = Shortfalls(name)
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
        # A pod counts as listed only with all its amounts: a rate comes later than a gauge.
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
        self._shortfalls.check(query, names, names.difference(answered))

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
        self._shortfalls.check(query, names, missing)
