"""A placeholder for upstream's DynamicResources. It keeps pods with resource claims pending."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Final

from scheduler.sdk import (
    SKIP,
    Args,
    Code,
    Cycle,
    Decision,
    Plugin,
    Rejected,
    Skip,
    Slot,
    WakeUp,
    parse_duration,
)

_REACHED: Final = Slot[bool]("DynamicResources' PreFilter")
_HAS_CLAIMS: Final = Rejected(
    "pod has resource claims, which Berth does not allocate; use the default scheduler for it",
    Code.UNRESOLVABLE,
)


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: str = "10s"
    binding_timeout: str = "10m"
    """Both timeouts are accepted, and have no effect."""

    def __post_init__(self) -> None:
        _check_duration("filterTimeout", self.filter_timeout)
        _check_duration("bindingTimeout", self.binding_timeout)


def _check_duration(field: str, text: str) -> None:
    with suppress(ValueError):
        if parse_duration(text) >= 0:
            return
    raise ValueError(f"`{field}` must be a duration of zero or more, such as 10s")


class DynamicResources(Plugin):
    args: DynamicResourcesArgs

    def signature(self, cycle: Cycle) -> object:
        return cycle.pod.resource_claims

    def pre_filter(self, cycle: Cycle) -> Rejected | Skip:
        cycle[_REACHED] = True
        return _HAS_CLAIMS if cycle.pod.resource_claims else SKIP

    def post_filter(self, cycle: Cycle, decision: Decision) -> Rejected:
        """Returns upstream's incidental reasons, so that messages match word for word."""
        if cycle.get(_REACHED):
            return Rejected("no new claims to deallocate")
        return Rejected("not found", Code.UNRESOLVABLE)

    def wake_ups(self) -> Iterable[WakeUp]:
        return ()
