"""What a pod takes and what a node has, as the API server returns them.

This repeats part of scheduler.model on purpose, to check Berth's placements independently.
"""

import math
from collections import Counter
from fractions import Fraction
from functools import lru_cache

from scheduler.sandbox.api import Object

Amounts = Counter[str]
"""By resource name: millicores of CPU, whole units of everything else."""

_SUFFIXES = {
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
    **{letter: Fraction(1000) ** power for power, letter in enumerate("kMGTPE", 1)},
    **{letter: Fraction(1000) ** -power for power, letter in enumerate("mun", 1)},
}


def allocatable(node: Object) -> Amounts:
    return _amounts(node["status"].get("allocatable", {}))


def requests(pod: Object) -> Amounts:
    """Returns the pod's peak requests, including one `pods` slot."""
    spec = pod["spec"]
    sidecars: Amounts = Counter()
    starting: Amounts = Counter()
    for container in spec.get("initContainers", []):
        step = sidecars + _requested_by(container)
        starting |= step
        if container.get("restartPolicy") == "Always":
            sidecars = step
    total = sum(map(_requested_by, spec["containers"]), sidecars) | starting
    for resource, amount in _requested_by(spec).items():
        total[resource] = amount  # a pod-level request replaces the containers'
    return total + _amounts(spec.get("overhead", {})) + Counter(pods=1)


def _requested_by(holder: Object) -> Amounts:
    return _amounts(holder.get("resources", {}).get("requests", {}))


def _amounts(quantities: dict[str, str]) -> Amounts:
    return Counter({resource: _amount(resource, text) for resource, text in quantities.items()})


@lru_cache(maxsize=4096)
def _amount(resource: str, quantity: str) -> int:
    number = quantity.rstrip("KMGTPEikmun")
    value = Fraction(number) * _SUFFIXES.get(quantity[len(number) :], 1)
    return math.ceil(value * 1000 if resource == "cpu" else value)
