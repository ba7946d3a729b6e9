"""Reads a gang's settings from its dialect, and from the annotations that work in every dialect."""

import enum
import logging
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final, NamedTuple, get_args
from weakref import WeakValueDictionary

import msgspec

from scheduler.plugins.coscheduling.agreement import agreed, listed
from scheduler.plugins.coscheduling.args import CoschedulingArgs, MatchPolicy
from scheduler.plugins.coscheduling.dialects import dialect_of
from scheduler.plugins.coscheduling.dialects.dialect import (
    WAITING_TIME,
    Dialect,
    Source,
    Terms,
    waiting_time,
)
from scheduler.plugins.coscheduling.dialects.workload import EVICT_REST, PREFERRED, REQUIRED
from scheduler.plugins.coscheduling.levels import Topology, TopologyRequest, read_topology
from scheduler.sdk import Pod, Resources, View, parse_duration

log = logging.getLogger(__name__)

_POLICY_ALIAS: Final = "pod-group.scheduling.sigs.k8s.io/match-policy"
_GROUPS: Final = "gang.scheduling.koordinator.sh/groups"
_POLICY: Final = "gang.scheduling.koordinator.sh/match-policy"
_MOST_ROLES: Final = 128
"""Roles are limited because every event of a member checks every role's minimum."""

_PARSED_GROUPS: Final = WeakValueDictionary[str, frozenset[str]]()
"""Parsed gang groups, by the annotation's text, so that all gangs of a group share one set."""


class Disruption(enum.Enum):
    """What becomes of a gang's other members when Berth evicts one."""

    KEEP_REST = enum.auto()
    EVICT_REST = enum.auto()
    """The other members are evicted if the gang is then below its minimum."""
    AS_ONE = enum.auto()
    """The other members are always evicted."""


class Options(NamedTuple):
    """The unparsed annotations of one member or PodGroup that work in every dialect."""

    timeout: str
    groups: str
    policy: str
    evict_rest: str
    topology: TopologyRequest

    @classmethod
    def of(cls, annotations: Mapping[str, str]) -> "Options":
        read = annotations.get
        policy = read(_POLICY) or read(_POLICY_ALIAS, "")
        topology = TopologyRequest.of(annotations)
        return cls(
            read(WAITING_TIME, ""), read(_GROUPS, ""), policy, read(EVICT_REST, ""), topology
        )

    def overruled_by(self, pod_group: "Options") -> list[str]:
        """The keys of a member's annotations that have no effect, because it has a PodGroup."""
        values = {
            WAITING_TIME: (self.timeout, pod_group.timeout),
            _GROUPS: (self.groups, pod_group.groups),
            _POLICY: (self.policy, pod_group.policy),
        }
        return [key for key, (own, effective) in values.items() if own and own != effective]


class Declaration(NamedTuple):
    """Everything that one member declares about its gang."""

    scheduler_name: str
    dialect: Dialect[Any]
    source_name: str
    settings: Hashable
    options: Options

    @classmethod
    def of(cls, pod: Pod) -> "Declaration":
        found = dialect_of(pod)
        assert found is not None
        dialect, options = found[0], Options.of(pod.annotations)
        return cls(
            pod.scheduler_name, dialect, dialect.source_name(pod), dialect.settings(pod), options
        )


@dataclass(frozen=True, slots=True)
class GangSpec:
    scheduler_name: str
    pod_group_uid: str
    """The UID of the gang's PodGroup or workload. Empty if only the pods describe the gang."""
    minimum: int
    roles: Mapping[str, int]
    """The minimum of each role that has one. Together they do not exceed `minimum`."""
    counts_succeeded: bool
    """Whether members that have succeeded count towards the minimums."""
    min_resources: Resources
    timeout: float
    policy: str
    """One of Koordinator's match policies, or empty."""
    gang_group: frozenset[str]
    """The ids of the gangs that must start together, this one included."""
    topology: Topology
    disruption: Disruption


def read_spec(
    gang_id: str,
    members: Collection[Declaration],
    cluster: View,
    args_of: Mapping[str, CoschedulingArgs],
) -> GangSpec:
    """Raises `ValueError` with a message for the members' PodScheduled condition."""
    names = sorted({each.scheduler_name for each in members})
    if len(names) > 1:
        raise ValueError(f"its members name different schedulers: {listed(names)}")
    args = args_of.get(names[0]) or CoschedulingArgs()
    agreed("how it is declared", (each.dialect.title for each in members))
    first = next(iter(members))
    source = Source(cluster, gang_id.partition("/")[0], first.source_name, args)
    terms = first.dialect.read(source, {each.settings for each in members})
    if len(terms.roles) > _MOST_ROLES:
        raise ValueError(
            f"{len(terms.roles)} of its roles have a minimum; the limit is {_MOST_ROLES}"
        )
    # With a PodGroup, only the topology and `evict_rest` may still come from the pods.
    on_pods = {each.options for each in members}
    options = on_pods
    if terms.annotations is not None:
        options = {on_group := Options.of(terms.annotations)}
        for key in {key for each in on_pods for key in each.overruled_by(on_group)}:
            _warn_once(gang_id, key)
    timeout = terms.timeout or agreed(
        WAITING_TIME, (waiting_time(each.timeout) for each in options)
    )
    policy = agreed(_POLICY, (_policy(each.policy) for each in options))
    named = (_gang_group(each.groups, gang_id) for each in options)
    gang_group = agreed(_GROUPS, named, show=lambda ids: str(tuple(sorted(ids))))
    return GangSpec(
        scheduler_name=names[0],
        pod_group_uid=terms.uid,
        minimum=terms.minimum,
        roles=terms.roles,
        counts_succeeded=terms.counts_succeeded,
        min_resources=terms.min_resources,
        timeout=timeout or parse_duration(args.default_timeout) or 600,
        policy=policy or terms.default_policy,
        gang_group=gang_group or frozenset([gang_id]),
        topology=read_topology([_levels(terms), *(each.topology for each in options | on_pods)]),
        disruption=_disruption(terms, options | on_pods),
    )


@lru_cache(maxsize=4096)
def _warn_once(gang_id: str, key: str) -> None:
    log.warning("gang %s: %s is ignored on its pods; set it on the PodGroup", gang_id, key)


def _levels(terms: Terms) -> TopologyRequest:
    """Converts a PodGroup's own topology fields to the equivalent annotations."""
    return TopologyRequest.of({REQUIRED: terms.required_level, PREFERRED: terms.preferred_level})


def _disruption(terms: Terms, options: Collection[Options]) -> Disruption:
    text = agreed(EVICT_REST, (each.evict_rest for each in options)) or "true"
    if text not in ("true", "false"):
        raise ValueError(f'{EVICT_REST} is {text!r:.40}, not "true" or "false"')
    if text == "false" and terms.is_disrupted_as_one:
        raise ValueError(f"{EVICT_REST} contradicts its PodGroup's disruptionMode; remove one")
    if terms.is_disrupted_as_one:
        return Disruption.AS_ONE
    return Disruption.EVICT_REST if text == "true" else Disruption.KEEP_REST


def _policy(text: str) -> str:
    if text and text not in get_args(MatchPolicy):
        allowed = ", ".join(get_args(MatchPolicy))
        raise ValueError(f"match-policy is {text!r:.40}, not one of {allowed}")
    return text


def _gang_group(text: str, gang_id: str) -> frozenset[str]:
    if (ids := _PARSED_GROUPS.get(text)) is None:
        ids = _PARSED_GROUPS[text] = _parse_group(text, gang_id)
    return ids | {gang_id} if ids and gang_id not in ids else ids


def _parse_group(text: str, gang_id: str) -> frozenset[str]:
    with suppress(msgspec.DecodeError):
        listed = msgspec.json.decode(text or "[]", type=list[str] | None) or []
        if all("/" in each for each in listed):
            return frozenset(listed)
    raise ValueError(f'{_GROUPS} is {text!r:.80}, not a JSON list like ["{gang_id}", "ns/other"]')
