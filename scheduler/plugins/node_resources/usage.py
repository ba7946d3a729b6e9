"""Computes how full each node would be with the pod on it, for both resource scores."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Final, NamedTuple

import numpy as np

from scheduler.sdk import (
    CPU,
    EPHEMERAL_STORAGE,
    MAX_AMOUNT,
    MEMORY,
    Amounts,
    Args,
    Nodes,
    Resources,
    Tally,
)

NON_ZERO: Final = Tally(attrgetter("non_zero_requests"))


class WeightedResource(Args, frozen=True):
    name: str = ""
    weight: int = 0
    """Zero is read as one."""


DEFAULT_RESOURCES: Final = (WeightedResource(CPU, 1), WeightedResource(MEMORY, 1))


class Usage(NamedTuple):
    weight: int
    used: Amounts
    """Never above `allocatable`."""
    allocatable: Amounts
    """A resource does not count in the score of a node on which this is zero."""


def usages(
    resources: Iterable[WeightedResource], requests: Resources, nodes: Nodes, *, non_zero: bool
) -> Iterator[Usage]:
    for resource in resources:
        name = resource.name
        wanted = min(requests.get(name, 0), MAX_AMOUNT)
        if not wanted and name not in (CPU, MEMORY, EPHEMERAL_STORAGE):
            continue
        in_tally = non_zero and name in (CPU, MEMORY)
        requested = nodes.tally(NON_ZERO, name) if in_tally else nodes.requested(name)
        allocatable = nodes.allocatable(name)
        used = np.minimum(requested, allocatable - wanted) + wanted  # this order cannot overflow
        yield Usage(resource.weight or 1, used, allocatable)
