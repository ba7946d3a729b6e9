"""Rebuilds the tree when quotas or nodes change, and reports its problems as Events."""

import math
from collections.abc import Hashable, Iterator
from typing import Any, ClassVar

from scheduler.plugins.elastic_quota.guarantees import fit_to_cluster
from scheduler.plugins.elastic_quota.objects import QUOTA_KINDS, QuotaObject
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import RESOURCE_CLAIMS, DeviceSupply, Handle, Kind, Pod, ResourceClaim, View


def terms_differ(old: QuotaObject | None, new: QuotaObject | None) -> bool:
    return old is None or new is None or old.terms != new.terms


class Quotas:
    """A `Summary` for all profiles. The tree is built on first use, once for a burst of changes."""

    kinds: ClassVar[tuple[Kind[Any], ...]] = (*QUOTA_KINDS, RESOURCE_CLAIMS)

    def __init__(self) -> None:
        self.supply = DeviceSupply()
        """A placeholder until the plugin sets the shared `DeviceSupply`."""
        self._tree: Tree | None = None
        self._is_fitted = False
        """Whether the tree has been fitted to the present nodes and devices."""
        self._reported: set[Hashable] = set()
        self._also_in_kueue: set[str] = set()

    def update(self, old: Any, new: Any) -> None:
        if isinstance(claim := new or old, ResourceClaim):
            for ledger in self._tree.ledgers if self._tree else ():
                ledger.claim_changed((claim.namespace, claim.name))
        elif terms_differ(old, new):
            self._tree, self._is_fitted = None, False

    def size_changed(self) -> None:
        self._is_fitted = False

    def tree(self, cluster: View) -> Tree:
        if self._tree is None:
            self._tree = Tree([q for kind in QUOTA_KINDS for q in cluster.find(kind)], cluster)
        if not self._is_fitted:
            totals = {name: self._total(name, self._tree, cluster) for name in self._tree.resources}
            fit_to_cluster(self._tree, totals)
            self._is_fitted = True
        return self._tree

    def _total(self, resource: str, tree: Tree, cluster: View) -> int:
        total = sum(cluster.nodes.allocatable(resource).tolist()) + self.supply.total(resource)
        if total < math.inf:
            return int(total)
        # Devices that can be shared have no fixed number, so use the sum of the quotas' figures.
        return sum(q.terms.max.get(resource, q.terms.min.get(resource, 0)) for q in tree.quotas)

    def report(self, handle: Handle) -> None:
        """Writes an Event for each new finding. A guarantee that is scaled again is not new."""
        reported, self._reported = self._reported, set()
        for source, reason, note, subject in self._findings(handle.cluster):
            self._reported.add(key := (source.uid, reason, subject))
            if key not in reported:
                handle.record_event(source.kind, source, reason, note, warning=True)

    def warn_of_kueue(self, pod: Pod, handle: Handle) -> None:
        """Writes one Event for each quota that is charged for a pod admitted by Kueue."""
        source = self.tree(handle.cluster).quota_of(pod).source
        if source and source.uid not in self._also_in_kueue:
            self._also_in_kueue.add(source.uid)
            note = (
                f"pod {pod} counts against both this quota and Kueue's: use one in each namespace"
            )
            handle.record_event(source.kind, source, "AlsoInKueue", note, warning=True)

    def _findings(self, cluster: View) -> Iterator[tuple[QuotaObject, str, str, str]]:
        for quota in self.tree(cluster).quotas:
            if source := quota.source:
                for fault in filter(None, (quota.problem, *quota.disputes)):
                    yield source, "InvalidQuota", fault, fault
                for note in quota.terms.ignored:
                    yield source, "PartlyIgnored", note, note
                for resource, note in quota.cuts.items():
                    yield source, "GuaranteeScaled", note, resource
