"""Prefers nodes whose resources would be used in equal shares."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from scheduler.plugins.node_resources.usage import DEFAULT_RESOURCES, WeightedResource, usages
from scheduler.sdk import MAX_SCORE, SKIP, Args, Cycle, Nodes, Plugin, Resources, Scores, Skip


class NodeResourcesBalancedAllocationArgs(Args, frozen=True):
    resources: tuple[WeightedResource, ...] = ()
    """Empty means cpu and memory."""

    def __post_init__(self) -> None:
        names = [resource.name for resource in self.resources]
        for resource in self.resources:
            if resource.weight not in (0, 1):
                raise ValueError(f"the weight of {resource.name} must be 1")
            if names.count(resource.name) > 1:
                raise ValueError(f"{resource.name} is listed twice")


class NodeResourcesBalancedAllocation(Plugin):
    args: NodeResourcesBalancedAllocationArgs

    def signature(self, cycle: Cycle) -> object:
        return cycle.pod.requests

    def pre_score(self, cycle: Cycle, nodes: Nodes) -> Skip | None:
        resources = self.args.resources or DEFAULT_RESOURCES
        return None if any(each.name in cycle.pod.requests for each in resources) else SKIP

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        requests = cycle.pod.requests
        return nodes.incremental((self, requests), partial(self._score, requests))

    def _score(self, requests: Resources, nodes: Nodes) -> Scores:
        resources = self.args.resources or DEFAULT_RESOURCES
        by_resource = list(usages(resources, requests, nodes, non_zero=False))
        with np.errstate(invalid="ignore"):  # 0/0 is NaN: the node does not have the resource
            shares = [each.used / each.allocatable for each in by_resource]
        if len(shares) < 2:
            deviation = np.zeros(len(nodes))
        elif len(shares) == 2:
            deviation = np.fmax(np.abs((shares[0] - shares[1]) / 2), 0)
        else:
            deviation = _deviation(np.array(shares))
        scores: Scores = ((1 - deviation) * MAX_SCORE).astype(np.int64)
        return scores


def _deviation(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each column's standard deviation, computed in kube-scheduler's order to round the same."""
    count = np.count_nonzero(~np.isnan(shares), axis=0)
    divisor = np.maximum(count, 1)
    mean = np.nansum(shares, axis=0) / divisor
    of_many = np.sqrt(np.nansum((shares - mean) ** 2, axis=0) / divisor)
    of_two = (np.fmax.reduce(shares) - np.fmin.reduce(shares)) / 2
    deviation: NDArray[np.float64] = np.where(count == 2, of_two, of_many)
    return deviation
