"""NodeResourcesFit's three ways to score a node."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from scheduler.plugins.node_resources.usage import Usage, WeightedResource
from scheduler.sdk import MAX_SCORE, Amounts, Args, Mask, Scores, percent


class ShapePoint(Args, frozen=True):
    utilization: Annotated[int, Meta(ge=0, le=100)] = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class CapacityRatio(Args, frozen=True):
    shape: tuple[ShapePoint, ...] = ()

    def __post_init__(self) -> None:
        if not self.shape:
            raise ValueError("`shape` needs at least one point")
        if any(left.utilization >= right.utilization for left, right in pairwise(self.shape)):
            raise ValueError("the points of `shape` must rise in utilization")


class ScoringStrategy(Args, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[WeightedResource, ...] = ()
    """Empty means cpu and memory."""
    requested_to_capacity_ratio: CapacityRatio | None = None

    def __post_init__(self) -> None:
        for resource in self.resources:
            if not 0 <= resource.weight <= 100:
                raise ValueError(f"the weight of {resource.name} must lie between 1 and 100")
        if self.type == "RequestedToCapacityRatio" and not self.requested_to_capacity_ratio:
            raise ValueError("RequestedToCapacityRatio needs `requestedToCapacityRatio.shape`")

    def score(self, usages: Iterable[Usage], node_count: int) -> Scores:
        total = np.zeros(node_count, dtype=np.int64)
        weights: Amounts | int = 0  # a scalar while it is equal on all nodes, which divides faster
        for weight, scores, counts in self._by_resource(usages):
            total += scores if weight == 1 else scores * weight
            weights = weights + (weight if counts.all() else weight * counts)
        weights = np.maximum(weights, 1)
        if self.type == "RequestedToCapacityRatio":
            return (2 * total + weights) // (2 * weights)  # to the nearest, halves up
        return total // weights

    def _by_resource(self, usages: Iterable[Usage]) -> Iterator[tuple[int, Scores, Mask]]:
        """Yields each resource's weight, its scores, and the nodes on which it counts."""
        for weight, used, allocatable in usages:
            if self.type == "LeastAllocated":
                yield weight, percent(allocatable - used, allocatable), allocatable > 0
            elif self.type == "MostAllocated":
                yield weight, percent(used, allocatable), allocatable > 0
            else:
                curve = _curve(self.requested_to_capacity_ratio)
                scores = curve[percent(used, allocatable)] * (allocatable > 0)
                yield weight, scores, scores > 0


@cache
def _curve(ratio: CapacityRatio) -> Scores:
    """The score for each whole percent of utilization."""
    points = [(point.utilization, point.score * MAX_SCORE // 10) for point in ratio.shape]
    curve = np.full(101, points[0][1], dtype=np.int64)
    for (x0, y0), (x1, y1) in pairwise(points):
        for x in range(x0, x1):
            curve[x] = y0 + int((y1 - y0) * (x - x0) / (x1 - x0))  # Go rounds toward zero
        curve[x1:] = y1
    return curve
