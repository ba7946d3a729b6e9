"""Keeps the tree in step with the quotas and the nodes, and reports what is wrong in it."""

from collections.abc import Hashable, Iterator
from typing import Any, ClassVar

from scheduler.plugins.elastic_quota.guarantees import fit_to_cluster
from scheduler.plugins.elastic_quota.objects import KOORDINATOR_QUOTAS, PLUGINS_QUOTAS, QuotaObject
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import Handle, Kind, View


def terms_differ(old: QuotaObject | None, new: QuotaObject | None) -> bool:
    return old is None or new is None or old.terms != new.terms


class Quotas:
    """A `Summary` for all profiles. The tree is built on first use, once for a burst of changes."""

    kinds: ClassVar[tuple[Kind[Any], ...]] = (PLUGINS_QUOTAS, KOORDINATOR_QUOTAS)

    def __init__(self) -> None:
        self._tree: Tree | None = None
        self._is_fitted = False
        """Whether the tree has been fitted to the present nodes."""
        self._reported: set[Hashable] = set()

    def update(self, old: QuotaObject | None, new: QuotaObject | None) -> None:
        if terms_differ(old, new):
            self._tree, self._is_fitted = None, False

    def nodes_changed(self) -> None:
        self._is_fitted = False

    def tree(self, cluster: View) -> Tree:
        if self._tree is None:
            self._tree = Tree(each for kind in self.kinds for each in cluster.find(kind))
        if not self._is_fitted:
            amounts = cluster.nodes.allocatable
            totals = {name: sum(amounts(name).tolist()) for name in self._tree.resources}
            fit_to_cluster(self._tree, totals)
            self._is_fitted = True
        return self._tree

    def report(self, handle: Handle) -> None:
        """Writes an Event for each finding that is new. A scaled guarantee is new only once."""
        reported, self._reported = self._reported, set()
        for source, reason, note, subject in self._findings(handle.cluster):
            self._reported.add(key := (source.uid, reason, subject))
            if key not in reported:
                handle.record_event(source.kind, source, reason, note, warning=True)

    def _findings(self, cluster: View) -> Iterator[tuple[QuotaObject, str, str, str]]:
        for quota in self.tree(cluster).quotas:
            if source := quota.source:
                for fault in filter(None, (quota.problem, *quota.disputes)):
                    yield source, "InvalidQuota", fault, fault
                for note in quota.terms.ignored:
                    yield source, "PartlyIgnored", note, note
                for resource, note in quota.cuts.items():
                    yield source, "GuaranteeScaled", note, resource
