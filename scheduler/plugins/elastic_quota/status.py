"""Keeps each quota's `status.used`, and the metrics, in step with the cluster."""

import math
from http import HTTPStatus
from typing import Final, NamedTuple

from scheduler.plugins.elastic_quota.figures import quantities
from scheduler.plugins.elastic_quota.metrics import Metrics
from scheduler.plugins.elastic_quota.objects import QuotaObject
from scheduler.plugins.elastic_quota.quotas import Quotas
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import MERGE_PATCH, ApiError, Plugin, Resources

STATUS: Final = "status"
"""The key for the plugin's `reconcile` hook."""
DELAY: Final = 2
"""Seconds for which changes are gathered."""
MOST_WRITES: Final = 20
"""The limit for one pass, which caps the load on the API server at ten writes a second."""
_PERIOD: Final = 30
"""Seconds between routine passes. Stand-ins are charged too, but cause no events."""


class _Write(NamedTuple):
    at: float = -math.inf
    used: Resources | None = None
    """None if the write failed."""


class StatusKeeper:
    """All profiles share one instance, which runs in the first profile's `reconcile` hook."""

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._handle = plugin.handle
        self._quotas = self._handle.cluster.summary(Quotas)
        self.metrics = Metrics(self._handle)
        self.is_requested = False
        self._latest: dict[str, _Write] = {}
        """The last write to each quota, by UID."""

    def request(self) -> None:
        self.is_requested = True
        self._handle.reconcile(self._plugin, STATUS, after=DELAY)

    async def run(self) -> float | None:
        """Writes the longest-outdated statuses. A failed write does not stop the others."""
        self.is_requested, tree = False, self._quotas.tree(self._handle.cluster)
        self.metrics.update(tree)
        due = sorted(self._outdated(tree), key=lambda each: self._latest[each[0].uid].at)
        errors = [await self._write(stored, used) for stored, used in due[:MOST_WRITES]]
        for error in filter(None, errors):
            raise error
        return DELAY if len(due) > MOST_WRITES else _PERIOD if tree.quotas else None

    def _outdated(self, tree: Tree) -> list[tuple[QuotaObject, Resources]]:
        cluster, earlier, found = self._handle.cluster, self._latest, []
        use, self._latest = tree.use(cluster), {}
        for quota in tree.quotas:
            source = quota.source
            if source and (stored := cluster.get(source.kind, source.name, source.namespace)):
                used: Resources = {name: use((quota, name)) for name in quota.resources}
                write = self._latest[stored.uid] = earlier.get(stored.uid, _Write())
                # Restoring a figure that another controller has overwritten would loop forever.
                if used != stored.used and (used != write.used or not stored.used):
                    found.append((stored, used))
        return found

    async def _write(self, quota: QuotaObject, used: Resources) -> ApiError | None:
        path = quota.kind.path(quota.namespace, quota.name)
        path += "" if quota.is_koordinator else "/status"
        status = {"used": dict.fromkeys(quota.used) | quantities(used)}
        patch = {"metadata": {"uid": quota.uid}, "status": status}
        self._latest[quota.uid] = _Write(now := self._handle.now())
        try:
            await self._handle.request("PATCH", path, patch, content_type=MERGE_PATCH)
        except ApiError as error:
            return None if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT) else error
        self._latest[quota.uid] = _Write(now, used)
        return None
