"""Reads the topology that a gang asks for, from Berth's annotations or from Kueue's."""

from collections.abc import Collection, Mapping
from typing import Final, NamedTuple

from scheduler.plugins.coscheduling.agreement import agreed
from scheduler.plugins.coscheduling.dialects.workload import PREFERRED, REQUIRED
from scheduler.sdk import Pod, check_qualified_name

_MOST_LEVELS: Final = 8

_KUEUE_REQUIRED: Final = "kueue.x-k8s.io/podset-required-topology"
_KUEUE_PREFERRED: Final = "kueue.x-k8s.io/podset-preferred-topology"
_KUEUE_UNCONSTRAINED: Final = "kueue.x-k8s.io/podset-unconstrained-topology"
_KUEUE_SLICES: Final = (
    "kueue.x-k8s.io/podset-slice-required-topology",
    "kueue.x-k8s.io/podset-slice-required-topology-constraints",
    "kueue.x-k8s.io/podset-slice-size",
)
_KUEUE_ALL: Final = (_KUEUE_REQUIRED, _KUEUE_PREFERRED, _KUEUE_UNCONSTRAINED, *_KUEUE_SLICES)
_KUEUE_ADMITTED: Final = "kueue.x-k8s.io/workload"
"""Kueue sets this annotation on a pod whose domain it has chosen and put in the node selector."""


class TopologyRequest(NamedTuple):
    """The topology settings on one member or PodGroup, still unparsed."""

    required: str
    preferred: str
    """`required` and `preferred` are comma-separated node label keys, widest level first."""
    of_pod_set: tuple[tuple[str, str], ...] = ()
    """Kueue's annotations, without the slice annotations if Kueue has placed the slices."""

    @classmethod
    def of(cls, annotations: Mapping[str, str]) -> "TopologyRequest":
        if not annotations:
            return _NO_REQUEST
        settled = _KUEUE_SLICES if _KUEUE_ADMITTED in annotations else ()
        kueues = [(k, annotations[k]) for k in _KUEUE_ALL if k in annotations and k not in settled]
        return cls(annotations.get(REQUIRED, ""), annotations.get(PREFERRED, ""), tuple(kueues))


_NO_REQUEST: Final = TopologyRequest("", "")


class Levels(NamedTuple):
    """Keys of node labels, widest first. The preferred levels lie inside the required ones."""

    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()


class Topology(NamedTuple):
    levels: Levels = Levels()
    """The levels that apply to the whole gang."""
    is_by_pod_set: bool = False
    """Whether each pod set has levels and a domain of its own instead."""

    @property
    def may_require(self) -> bool:
        return self.is_by_pod_set or bool(self.levels.required)

    def pod_set_of(self, pod: Pod, role: str) -> tuple[str, Levels]:
        """Returns the pod set's name and levels. Members that agree on both share a domain."""
        if not self.is_by_pod_set:
            return "", self.levels
        read = pod.annotations.get
        name = (
            read("kueue.x-k8s.io/podset-group-name")
            or pod.labels.get("kueue.x-k8s.io/podset")
            or read("kueue.x-k8s.io/role-hash")
            or role
        )
        required, preferred = read(_KUEUE_REQUIRED), read(_KUEUE_PREFERRED)
        return name, Levels((required,) if required else (), (preferred,) if preferred else ())


def read_topology(requests: Collection[TopologyRequest]) -> Topology:
    """Raises `ValueError` with a message for the members' PodScheduled condition."""
    required = agreed(REQUIRED, (_keys(each.required, REQUIRED) for each in requests), ",".join)
    wished = agreed(PREFERRED, (_keys(each.preferred, PREFERRED) for each in requests), ",".join)
    preferred = tuple(key for key in wished or () if key not in (required or ()))
    of_pod_sets = {_asked_of_kueue(dict(each.of_pod_set)) for each in requests} - {""}
    if of_pod_sets and (required or preferred):
        ours = REQUIRED if required else PREFERRED
        raise ValueError(f"it has both {ours} and {min(of_pod_sets)}; remove one of them")
    return Topology(Levels(required or (), preferred), bool(of_pod_sets))


def _keys(text: str, annotation: str) -> tuple[str, ...]:
    keys = [key.strip() for key in text.split(",", _MOST_LEVELS)] if text else []
    if len(keys) > _MOST_LEVELS:
        raise ValueError(f"{annotation} has more than {_MOST_LEVELS} levels")
    for key in keys:
        check_qualified_name(key, annotation)
    return tuple(dict.fromkeys(keys))


def _asked_of_kueue(annotations: Mapping[str, str]) -> str:
    """Validates a pod set's annotations. Returns the annotation that names a level, or ""."""
    if sliced := next((key for key in _KUEUE_SLICES if key in annotations), None):
        raise ValueError(
            f"{sliced} asks for slices, which Berth does not place; submit the job to a Kueue "
            "queue that has a topology, or make each slice a gang of one gang group"
        )
    unconstrained = annotations.get(_KUEUE_UNCONSTRAINED, "false")
    if unconstrained.lower() not in ("true", "false"):
        raise ValueError(f"{_KUEUE_UNCONSTRAINED} is {unconstrained!r:.40}, not true or false")
    named = [key for key in (_KUEUE_REQUIRED, _KUEUE_PREFERRED) if key in annotations]
    for key in named:
        check_qualified_name(annotations[key], key)
    asked = [*named, _KUEUE_UNCONSTRAINED] if unconstrained.lower() == "true" else named
    if len(asked) > 1:
        raise ValueError(f"a member has both {asked[0]} and {asked[1]}; remove one of them")
    return named[0] if named else ""
