"""Coscheduling's args. They include scheduler-plugins' and Koordinator's, so both configs load."""

from typing import Annotated, Literal

from msgspec import Meta

from scheduler.sdk import Args, parse_duration

MatchPolicy = Literal["once-satisfied", "waiting-and-running", "only-waiting"]
_Seconds = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class CoschedulingArgs(Args, frozen=True):
    permit_waiting_time_seconds: _Seconds = 60
    """The timeout for a PodGroup of `scheduling.x-k8s.io` that sets none. Zero means 60."""
    default_timeout: str = "600s"
    """The timeout for any other gang that sets none. Zero means 600s."""
    default_match_policy: MatchPolicy = "once-satisfied"
    """When replacements start, for gangs in Koordinator's formats that set no match policy."""
    pod_group_backoff_seconds: _Seconds = 0
    """The shortest pause before a gang that did not fit is tried again."""
    max_hold_seconds: _Seconds = 3600
    """The longest that capacity is held for a waiting gang. With 0, gangs can starve."""
    repair_hold_seconds: _Seconds = 300
    """The longest that a lost member's capacity is held for its replacement. 0 turns that off."""
    enable_preemption: bool = True
    """Whether gangs may evict pods. They never do in a profile where no plugin preempts."""
    never_break_budgets: bool = False
    """Never evict a pod against its PodDisruptionBudget. This applies to the whole profile."""
    spare_other_schedulers_pods: bool = False
    """Never evict a pod of another scheduler. This applies to the whole profile."""
    volcano_is_absent: bool = False
    """Treat every Volcano PodGroup without pods as Berth's. This applies to all profiles."""
    allow_gpu_fractions: bool = False
    """Schedule pods that request part of a GPU in an annotation, such as `gpu-fraction`.

    Set it only if a plugin of your own enforces those requests.
    """

    # Upstream's configurations may set these. They have no effect, and `berth check` says why.
    pod_group_reject_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    controller_workers: Annotated[int, Meta(ge=1)] = 1
    skip_check_schedule_cycle: bool = False
    aware_network_topology: bool = False

    def __post_init__(self) -> None:
        try:
            seconds = parse_duration(self.default_timeout)
        except ValueError as error:
            raise ValueError(f"defaultTimeout: {error}") from None
        if seconds < 0:
            raise ValueError("defaultTimeout cannot be negative")
