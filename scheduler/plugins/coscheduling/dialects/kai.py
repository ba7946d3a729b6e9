"""Reads KAI Scheduler's PodGroup. No operator waits for its status, so Berth writes none."""

from collections.abc import Collection, Mapping
from typing import Final

from scheduler.plugins.coscheduling.dialects.dialect import (
    Dialect,
    Source,
    Terms,
    foreign_kind,
    unsupported,
)
from scheduler.sdk import Frozen, Object, Pod

NAME: Final = "pod-group-name"
_SUB_GROUP: Final = "kai.scheduler/subgroup-name"


class _Constraint(Frozen, frozen=True):
    required_topology_level: str = ""
    preferred_topology_level: str = ""


class _SubGroup(Frozen, frozen=True):
    name: str
    min_member: int | None = None
    parent: str | None = None
    topology_constraint: _Constraint | None = None


class _Spec(Frozen, frozen=True):
    min_member: int | None = None
    min_sub_group: int | None = None
    sub_groups: tuple[_SubGroup, ...] = ()
    topology_constraint: _Constraint = _Constraint()
    preemptibility: str = ""


class _PodGroup(Object, frozen=True, kw_only=True):
    annotations: Mapping[str, str] = {}
    spec: _Spec = _Spec()


_GROUPS: Final = foreign_kind("scheduling.run.ai/v2alpha2", "PodGroup", _PodGroup)


class Kai(Dialect[None]):
    title = "PodGroup of scheduling.run.ai"
    prefix = "kai:"
    annotations = (NAME,)
    kinds = (_GROUPS,)

    def gang_name(self, pod: Pod) -> str:
        return pod.annotations.get(NAME, "")

    def role(self, pod: Pod) -> str:
        return pod.labels.get(_SUB_GROUP, "")

    def settings(self, pod: Pod) -> None:
        return None

    def read(self, source: Source, members: Collection[None]) -> Terms:
        group = source.get(self.title, _GROUPS)
        spec = group.spec
        _check(spec)
        roles = {each.name: n for each in spec.sub_groups if (n := each.min_member or 0) > 0}
        return Terms(
            max(spec.min_member or 0, sum(roles.values()), 1),
            roles,
            uid=group.uid,
            annotations=group.annotations,
            required_level=spec.topology_constraint.required_topology_level,
            preferred_level=spec.topology_constraint.preferred_topology_level,
        )


def _check(spec: _Spec) -> None:
    if spec.preemptibility == "non-preemptible":
        raise unsupported("preemptibility", "protect its pods with a PriorityClass")
    if spec.min_sub_group is not None and spec.min_sub_group != len(spec.sub_groups):
        raise unsupported("minSubGroup", "give the optional subGroups a minMember of 0")
    if any(each.parent for each in spec.sub_groups):
        raise unsupported("nested subGroups", "list only those that have pods, without a parent")
    if any(each.topology_constraint not in (None, _Constraint()) for each in spec.sub_groups):
        raise unsupported("topologyConstraint on a subgroup", "set it on the whole group")
