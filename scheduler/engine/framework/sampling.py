"""Samples the nodes for plugins that are called once for each node."""

from functools import lru_cache
from typing import Final

import numpy as np

from scheduler.sdk import Amounts, Mask

_FEWEST: Final = 100


def sample_size(node_count: int, percentage: int) -> int:
    """How many feasible nodes are enough, by kube-scheduler's rule. Zero percent is adaptive."""
    if node_count < _FEWEST:
        return node_count
    percentage = percentage or max(5, 50 - node_count // 125)
    return max(_FEWEST, node_count * percentage // 100)


@lru_cache(maxsize=1)
def _shuffled(node_count: int) -> Amounts:
    # Nodes are sorted by name, and so by zone and pool. Consecutive nodes would be a biased sample.
    return np.random.default_rng(0).permutation(node_count)


class Sampler:
    """Each search starts where the last one stopped, so that every node gets its turn."""

    def __init__(self, percentage: int) -> None:
        self._percentage = percentage
        self._start = 0

    def enough(self, node_count: int) -> int:
        return sample_size(node_count, self._percentage)

    def order(self, candidates: Mask) -> Amounts:
        everyone = _shuffled(len(candidates))
        rows = np.concatenate([everyone[self._start :], everyone[: self._start]])
        return rows if candidates.all() else rows[candidates[rows]]

    def stopped_at(self, row: int, node_count: int) -> None:
        self._start = int(np.argmax(_shuffled(node_count) == row)) + 1
