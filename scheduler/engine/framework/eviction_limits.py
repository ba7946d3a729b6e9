"""A profile's limits on evictions, which apply to all its plugins."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final

from scheduler.sdk import DISRUPTION_BUDGETS, Change, ClusterEvent, Pod, WakeUp


@dataclass(slots=True)
class Limits:
    """Plugins tighten these with `Handle.limit_evictions` while their profile is built."""

    within_budgets: bool = False
    spare_other_schedulers: bool = False
    enough: Callable[[int], int] | None = None


def _allows_more(pod: Pod, event: ClusterEvent[Any]) -> bool:
    old, new = event.old, event.new
    return not (old and new and old.spec == new.spec) or bool(
        new.status.disruptions_allowed > old.status.disruptions_allowed
    )


LOOSER_BUDGET: Final = WakeUp(
    DISRUPTION_BUDGETS, Change.UPDATED | Change.DELETED, _allows_more, alike=lambda _: None
)
"""Retries a preemptor when a disruption budget that may have blocked it allows more."""
