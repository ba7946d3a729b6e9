"""Resolves the constraints that apply to a pod: its own, or else the profile's defaults."""

from collections.abc import Sequence
from typing import Annotated, Final, Literal, NamedTuple

import msgspec

from scheduler.plugins.pod_topology_spread.workloads import default_selector
from scheduler.sdk import (
    Args,
    LabelSelector,
    Pod,
    PodQuery,
    SpreadConstraint,
    View,
    check_qualified_name,
)

HOSTNAME: Final = "kubernetes.io/hostname"

_SYSTEM_DEFAULTS: Final = (
    SpreadConstraint(3, HOSTNAME, "ScheduleAnyway"),
    SpreadConstraint(5, "topology.kubernetes.io/zone", "ScheduleAnyway"),
)


class DefaultConstraint(SpreadConstraint, frozen=True, forbid_unknown_fields=True):
    max_skew: Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)]

    def __post_init__(self) -> None:
        check_qualified_name(self.topology_key, "topologyKey")
        if self.label_selector:
            raise ValueError("leave out `labelSelector`: it comes from each pod's workload")


class PodTopologySpreadArgs(Args, frozen=True):
    defaulting_type: Literal["System", "List", ""] = "System"
    """Empty is read as System."""
    default_constraints: tuple[DefaultConstraint, ...] = ()

    def __post_init__(self) -> None:
        if self.default_constraints and self.defaulting_type != "List":
            raise ValueError("`defaultConstraints` needs `defaultingType: List`")
        pairs = [(each.topology_key, each.when_unsatisfiable) for each in self.default_constraints]
        if len(set(pairs)) < len(pairs):
            raise ValueError("two `defaultConstraints` share topologyKey and whenUnsatisfiable")

    @property
    def defaults(self) -> Sequence[SpreadConstraint]:
        return self.default_constraints if self.defaulting_type == "List" else _SYSTEM_DEFAULTS


class Spread(NamedTuple):
    """A constraint with its selector resolved for one pod."""

    constraint: SpreadConstraint
    counted: PodQuery | None
    """The pods that count towards the skew, or None if no pod does."""
    counts_itself: bool


def spreads_of(pod: Pod, view: View, args: PodTopologySpreadArgs, mode: str) -> list[Spread]:
    constraints = pod.spread_constraints or args.defaults
    chosen = [each for each in constraints if each.when_unsatisfiable == mode]
    if pod.spread_constraints:
        return [_spread(pod, each, _own_selector(pod, each)) for each in chosen]
    selector = default_selector(pod, view) if chosen else None
    return [_spread(pod, each, selector) for each in chosen] if selector else []


def _own_selector(pod: Pod, constraint: SpreadConstraint) -> LabelSelector | None:
    shared = {key: pod.labels[key] for key in constraint.match_label_keys if key in pod.labels}
    if shared and constraint.label_selector:
        return LabelSelector.all_of([constraint.label_selector, LabelSelector(shared)])
    return constraint.label_selector


def _spread(pod: Pod, constraint: SpreadConstraint, selector: LabelSelector | None) -> Spread:
    if selector is None or selector.is_empty:  # for `{}`, upstream counts only the incoming pod
        return Spread(constraint, None, counts_itself=selector is not None)
    counted = PodQuery(selector, frozenset([pod.namespace]), include_terminating=False)
    return Spread(constraint, counted, selector.matches(pod.labels))
