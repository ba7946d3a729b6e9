"""Node affinity, pod affinity and topology spread constraints."""

from typing import Annotated, Final, Literal

from msgspec import Meta, field

from scheduler.model.frozen import Frozen
from scheduler.model.selectors import LabelSelector, NodeSelector, NodeSelectorTerm

_REQUIRED: Final = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED: Final = "preferredDuringSchedulingIgnoredDuringExecution"

_Int32 = Annotated[int, Meta(ge=-(2**31), lt=2**31)]  # a file may hold any number


class PreferredNodeTerm(Frozen, frozen=True):
    """Nodes that a pod prefers, and by how much."""

    weight: _Int32 = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinityRules(Frozen, frozen=True):
    """The nodes that a pod requires, and those that it prefers."""

    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = field(default=(), name=_PREFERRED)


class PodAffinityTerm(Frozen, frozen=True):
    """Some pods, and the node label whose values count as being near them."""

    topology_key: str
    label_selector: LabelSelector | None = None
    """None matches no pod. The API server has already folded `matchLabelKeys` into it."""
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class PreferredPodTerm(Frozen, frozen=True):
    """A pod affinity term that only changes scores, and by how much."""

    weight: _Int32
    term: PodAffinityTerm = field(name="podAffinityTerm")


class PodAffinityRules(Frozen, frozen=True):
    """The required and the preferred terms of a pod's affinity or anti-affinity."""

    required: tuple[PodAffinityTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[PreferredPodTerm, ...] = field(default=(), name=_PREFERRED)


class Affinity(Frozen, frozen=True):
    """A pod's `spec.affinity`. A part that it lacks is empty."""

    node_affinity: NodeAffinityRules = NodeAffinityRules()
    pod_affinity: PodAffinityRules = PodAffinityRules()
    pod_anti_affinity: PodAffinityRules = PodAffinityRules()


class SpreadConstraint(Frozen, frozen=True):
    """One of a pod's `topologySpreadConstraints`."""

    max_skew: _Int32
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"
    match_label_keys: tuple[str, ...] = ()
