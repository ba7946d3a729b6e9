"""Coscheduling's args: those of scheduler-plugins and of Koordinator, so either's config loads."""

from typing import Annotated, Literal

from msgspec import Meta

from scheduler.sdk import Args, parse_duration

MatchPolicy = Literal["once-satisfied", "waiting-and-running", "only-waiting"]
_Seconds = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class CoschedulingArgs(Args, frozen=True):
    permit_waiting_time_seconds: _Seconds = 60
    default_timeout: str = "600s"
    default_match_policy: MatchPolicy = "once-satisfied"
    pod_group_backoff_seconds: _Seconds = 0
    max_hold_seconds: _Seconds = 3600
    repair_hold_seconds: _Seconds = 300
    enable_preemption: bool = True
    never_break_budgets: bool = False
    spare_other_schedulers_pods: bool = False
    volcano_is_absent: bool = False
    allow_gpu_fractions: bool = False

    # Upstream's configurations may set these. They have no effect.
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
