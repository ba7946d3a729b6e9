"""Reads Kubernetes' own PodGroup, which exists since 1.36."""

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

_SINGLY: Final[tuple[object, ...]] = ("", "Pod", {}, {"single": {}})
_AS_ONE: Final[tuple[object, ...]] = ("PodGroup", {"all": {}})


class _Gang(Frozen, frozen=True):
    min_count: int = 0


class _Policy(Frozen, frozen=True):
    gang: _Gang | None = None
    basic: object = None


class _Level(Frozen, frozen=True):
    key: str = ""


class _Constraints(Frozen, frozen=True):
    topology: tuple[_Level, ...] = ()


class _Spec(Frozen, frozen=True):
    scheduling_policy: _Policy = _Policy()
    scheduling_constraints: _Constraints = _Constraints()
    disruption_mode: str | Mapping[str, object] = ""
    """This is a string in Kubernetes 1.36, and an object with one key in 1.37."""
    parent_composite_pod_group_name: str = ""
    resource_claims: tuple[object, ...] = ()


class _PodGroup(Object, frozen=True, kw_only=True):
    annotations: Mapping[str, str] = {}
    spec: _Spec = _Spec()


_VERSIONS: Final = tuple(
    foreign_kind(f"scheduling.k8s.io/{each}", "PodGroup", _PodGroup)
    for each in ("v1beta1", "v1alpha3", "v1alpha2")
)


class Native(Dialect[None]):
    title = "PodGroup of scheduling.k8s.io"
    prefix = "kubernetes:"
    kinds = _VERSIONS

    def gang_name(self, pod: Pod) -> str:
        return pod.scheduling_group

    def settings(self, pod: Pod) -> None:
        return None

    def read(self, source: Source, members: Collection[None]) -> Terms:
        group = source.get(self.title, *_VERSIONS)
        spec = group.spec
        _check(spec)
        gang, levels = spec.scheduling_policy.gang, spec.scheduling_constraints.topology
        if gang and gang.min_count < 1:
            raise ValueError(f"its PodGroup's minCount is {gang.min_count}, not a positive number")
        return Terms(
            gang.min_count if gang else 1,
            uid=group.uid,
            annotations=group.annotations,
            required_level=levels[0].key if levels else "",
            is_disrupted_as_one=spec.disruption_mode in _AS_ONE,
        )


def _check(spec: _Spec) -> None:
    if spec.scheduling_policy == _Policy():
        raise unsupported("schedulingPolicy", "use gang or basic")
    if len(spec.scheduling_constraints.topology) > 1:
        raise unsupported("several topology constraints", "keep the narrowest")
    if spec.disruption_mode not in (*_SINGLY, *_AS_ONE):
        raise unsupported("disruptionMode", "disrupt its pods singly or all together")
    if spec.parent_composite_pod_group_name:
        raise unsupported("parentCompositePodGroupName", "put the pods in one PodGroup")
    if spec.resource_claims:
        raise unsupported("resourceClaims", "name a ResourceClaim in the pods")
