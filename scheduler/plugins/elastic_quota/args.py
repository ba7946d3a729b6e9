"""Defines the plugin's args, including Koordinator's, so that a copied configuration loads."""

from collections.abc import Mapping
from typing import Any, Final

from scheduler.sdk import Args, Quantity, parse_duration

_DEFAULT_MIN_RUNTIME: Final = "2m"


class ElasticQuotaArgs(Args, frozen=True):
    min_runtime: str = ""
    """How long a pod runs before it can be evicted for another team's fair share. Default: 2m."""
    delay_evict_time: str = ""
    """Koordinator's name for `minRuntime`. Set only one of the two."""

    # Berth rejects any value of these but the default.
    enable_min_quota_scale: bool = True
    default_quota_group_max: Mapping[str, Quantity] = {}
    system_quota_group_max: Mapping[str, Quantity] = {}
    hook_plugins: tuple[Any, ...] = ()

    # These have no effect, and `berth check` says why.
    quota_group_namespace: str = ""
    monitor_all_quotas: bool = False
    revoke_pod_interval: str = ""
    enable_check_parent_quota: bool = False
    enable_runtime_quota: bool = True
    disable_default_quota_preemption: bool = True
    enable_queue_hint: bool = False
    quota_snapshot_update_interval: str = ""

    def __post_init__(self) -> None:
        if self.min_runtime and self.delay_evict_time:
            raise ValueError("delayEvictTime is another name for minRuntime: keep one")
        if self.min_runtime_seconds < 0:
            raise ValueError("minRuntime cannot be negative")
        if not self.enable_min_quota_scale:
            raise ValueError("remove enableMinQuotaScale: guarantees are always scaled to fit")
        if self.hook_plugins:
            raise ValueError("remove hookPlugins: Koordinator's hooks cannot run in Berth")
        for kind, limit in (
            ("default", self.default_quota_group_max),
            ("system", self.system_quota_group_max),
        ):
            if limit:
                raise ValueError(
                    f"remove {kind}QuotaGroupMax, and create the ElasticQuota "
                    f"koordinator-{kind}-quota with that max: Berth creates no quota"
                )

    @property
    def min_runtime_seconds(self) -> float:
        return parse_duration(self.min_runtime or self.delay_evict_time or _DEFAULT_MIN_RUNTIME)
