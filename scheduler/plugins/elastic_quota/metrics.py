"""Exports the leader's metrics on quotas."""

from collections import Counter
from typing import Final

from prometheus_client import Counter as CounterMetric
from prometheus_client import Gauge

from scheduler.plugins.elastic_quota.backlog import Backlog
from scheduler.plugins.elastic_quota.quota import Quota, Use
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import CPU, Handle

MOST_SERIES: Final = 500
"""The limit for each gauge. Unmet guarantees come first, then the quotas nearest to the root."""
_MEANINGS: Final = {
    "used": "What a quota's placed pods use",
    "guarantee": "A quota's min, scaled down if the guarantees do not all fit",
    "max": "A quota's limit",
    "unmet": "The part of a quota's guarantee that its pending pods request but cannot get",
}


class Metrics:
    def __init__(self, handle: Handle) -> None:
        self._cluster = handle.cluster
        self._backlog = handle.shared(Backlog)
        self._gauges = {
            figure: handle.metric(
                Gauge,
                f"berth_quota_{figure}_resources",
                f"{meaning}, in cores, bytes or units.",
                ["quota", "resource"],
            )
            for figure, meaning in _MEANINGS.items()
        }
        self._shown: dict[tuple[str, str, str], float] = {}
        self._invalid = handle.metric(Gauge, "berth_quotas_invalid", "Quotas that are invalid.")
        self._omitted = handle.metric(
            Gauge,
            "berth_quota_series_omitted",
            f"Pairs of quota and resource that have no series, because only {MOST_SERIES} do.",
        )
        self.reclaimed = handle.metric(
            CounterMetric, "berth_quota_reclaimed_pods_total", "Pods evicted for another quota."
        )

    def update(self, tree: Tree) -> None:
        use, shown = tree.use(self._cluster), {}
        unmet = self._unmet(tree, use)
        top_first = sorted(tree.quotas, key=lambda quota: len(quota.path))
        pairs = [(quota, name) for quota in top_first for name in quota.resources]
        for quota, name in list(dict.fromkeys([*unmet, *pairs]))[:MOST_SERIES]:
            amounts = use((quota, name)), quota.guarantee.get(name), quota.terms.max.get(name)
            for figure, amount in zip(_MEANINGS, (*amounts, unmet[quota, name]), strict=True):
                if amount is not None:
                    shown[figure, str(quota.source), name] = amount / (1000 if name == CPU else 1)
        for figure, *labels in self._shown.keys() - shown.keys():
            self._gauges[figure].remove(*labels)
        for (figure, *labels), value in shown.items() - self._shown.items():
            self._gauges[figure].labels(*labels).set(value)
        self._shown = shown
        self._omitted.set(max(len(pairs) - MOST_SERIES, 0))
        self._invalid.set(sum(bool(quota.problem or quota.disputes) for quota in tree.quotas))

    def _unmet(self, tree: Tree, use: Use) -> Counter[tuple[Quota, str]]:
        unmet = Counter[tuple[Quota, str]]()
        for charge, pods in self._backlog.lacking.groups.items():
            quota = tree.membership(charge.account).quota
            if quota.covers(use, charge.amounts):
                for name in quota.guarantee.keys() & charge.amounts.keys():
                    wanted = unmet[quota, name] + len(pods) * charge.amounts[name]
                    unmet[quota, name] = min(wanted, quota.guarantee[name] - use((quota, name)))
        return unmet
