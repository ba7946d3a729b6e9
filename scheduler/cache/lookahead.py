"""Shows `Nodes` as they would be with extra copies of one pod on each, for batching."""

from collections.abc import Callable, Hashable

import numpy as np

from scheduler.cache.nodes import NodeColumns
from scheduler.cache.placed_pods import Placed
from scheduler.cache.rows import A, saturated, saturated_sum
from scheduler.cache.view import CacheView
from scheduler.sdk import MAX_AMOUNT, Amounts, Nodes, PodQuery, Tally
from scheduler.sdk.tally import K


class Lookahead(NodeColumns):
    """Adds the copies to `count_pods` and to tallies, and so to `requested` and `free`."""

    imagined_pods: Amounts

    def __init__(self, view: CacheView, rows: Amounts, copies: Amounts, original: Placed) -> None:
        super().__init__(view, view.select(rows).rows)
        self.imagined_pods = copies
        self._pod = original.pod
        self._entries = view.placed_pods.by_tally(original)

    def count_pods(self, query: PodQuery) -> Amounts:
        column = super().count_pods(query)
        return column + self.imagined_pods if query.matches(self._pod) else column

    def tally(self, tally: Tally[K], key: K) -> Amounts:
        column = super().tally(tally, key)
        if not (amount := saturated(self._entries[tally].get(key, 0))):
            return column
        is_too_much = self.imagined_pods > MAX_AMOUNT // abs(amount)
        added = np.where(
            is_too_much, MAX_AMOUNT if amount > 0 else -MAX_AMOUNT, self.imagined_pods * amount
        )
        return saturated_sum(column, added)

    def incremental(self, key: Hashable, compute: Callable[[Nodes], A]) -> A:
        return compute(self)
