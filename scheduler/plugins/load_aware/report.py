"""Defines a report, which holds one node's measured use in the same form for every source."""

import math
from collections.abc import Collection, Mapping
from typing import Protocol

from msgspec import field

from scheduler.plugins.load_aware.args import Window
from scheduler.sdk import Frozen, Resources

PodUsage = dict[str, dict[str, int]]
"""By resource, then by `namespace/name`. A dict for each pod would slow the garbage collector."""


class Report(Frozen, frozen=True, kw_only=True):
    time: float = -math.inf
    """When the usage was measured. A report without a time counts as expired."""
    interval: float = 60
    """The length in seconds of the measurement that ends at `time`."""
    usage: Resources | None = None
    system: Resources = field(default_factory=dict)
    """The part of `usage` that belongs to no pod."""
    windows: Mapping[Window, Resources] = field(default_factory=dict)
    pods: PodUsage = field(default_factory=dict)
    not_prod: Collection[str] = ()
    """The pods that are reported under another class than prod."""
    includes_pods_before: float = -math.inf
    """A running pod that was placed before this time is in `usage`, even if it is not in `pods`."""

    def lists(self, pod: str) -> bool:
        return any(pod in amounts for amounts in self.pods.values())

    def listed(self) -> set[str]:
        return set[str]().union(*self.pods.values())

    def usage_of(self, pod: str) -> Resources:
        return {name: amounts[pod] for name, amounts in self.pods.items() if pod in amounts}

    def usage_in(self, window: Window) -> Resources | None:
        if window.seconds:
            return self.windows.get(window)
        alike = [each for each in self.windows if each.aggregation == window.aggregation]
        return self.windows[max(alike)] if alike else self.usage


class SourceError(Exception):
    """The metrics could not be read. The text says why, and holds no secret."""


class Source(Protocol):
    async def read(self) -> None:
        """Fetches the latest metrics, without holding the loop for long."""

    def report(self, node_name: str) -> Report | None:
        """Returns the node's report from the last read. A polled source returns it only once."""
