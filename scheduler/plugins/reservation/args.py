"""The plugin's args, under Koordinator's names."""

from typing import Annotated

from msgspec import Meta

from scheduler.sdk import Args, check_qualified_name, is_extended

_Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class ReservationArgs(Args, frozen=True):
    enable_preemption: bool = False
    """Whether a Reservation that fits nowhere may evict pods, under DefaultPreemption's args."""
    disable_garbage_collection: bool = False
    """Never delete Reservations that have succeeded or failed."""
    gc_duration_seconds: _Count = 0
    """How long a Reservation is kept after it has succeeded or failed. Zero means a day."""
    gc_interval_seconds: _Count = 0
    """How long such a Reservation is kept if its node is gone. Zero means a minute."""
    ignored_resources: tuple[str, ...] = ()
    """Extended resources that this plugin does not check. Give NodeResourcesFit the same list."""
    ignored_resource_groups: tuple[str, ...] = ()
    """Prefixes, such as `example.com`, of further extended resources that are not checked."""

    # Koordinator's configurations may set these. They have no effect, and `berth check` says why.
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: _Count = 100
    controller_workers: _Count = 1
    resync_interval_seconds: _Count = 60

    def __post_init__(self) -> None:
        for resource in self.ignored_resources:
            check_qualified_name(resource, "ignoredResources")
        for group in self.ignored_resource_groups:
            check_qualified_name(f"{group}/any", "ignoredResourceGroups")

    def ignores(self, resource: str) -> bool:
        group = resource.partition("/")[0]
        is_listed = resource in self.ignored_resources or group in self.ignored_resource_groups
        return is_listed and is_extended(resource)

    def keep_for(self, *, node_is_gone: bool) -> int:
        """The seconds from a Reservation's end to its deletion."""
        usual = self.gc_duration_seconds or 86400
        return min(usual, self.gc_interval_seconds or 60) if node_is_gone else usual
