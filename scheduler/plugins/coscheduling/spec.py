"""A gang's settings, read from its PodGroup and its members' labels and annotations."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Final, NamedTuple, get_args
from weakref import WeakValueDictionary

import msgspec

from scheduler.plugins.coscheduling.agreement import agreed, listed
from scheduler.plugins.coscheduling.args import CoschedulingArgs, MatchPolicy
from scheduler.plugins.coscheduling.levels import Topology, TopologyRequest, read_topology
from scheduler.plugins.coscheduling.objects import PLUGINS_GROUPS, PodGroup, kind_named_by
from scheduler.sdk import (
    Kind,
    Pod,
    Resources,
    parse_duration,
    parse_resources,
)

_MINIMUM_LABEL: Final = "pod-group.scheduling.sigs.k8s.io/min-available"
_POLICY_ALIAS: Final = "pod-group.scheduling.sigs.k8s.io/match-policy"
_MINIMUM: Final = "gang.scheduling.koordinator.sh/min-available"
_TIMEOUT: Final = "gang.scheduling.koordinator.sh/waiting-time"
_GROUPS: Final = "gang.scheduling.koordinator.sh/groups"
_POLICY: Final = "gang.scheduling.koordinator.sh/match-policy"

_PARSED_GROUPS: Final = WeakValueDictionary[str, frozenset[str]]()
"""By the annotation's text. Each gang repeats its group's list, and all share one set."""


class Declaration(NamedTuple):
    """The gang settings on one member or PodGroup, still unparsed."""

    scheduler_name: str
    kind: Kind[PodGroup] | None
    """The kind of the PodGroup that the member names."""
    minimum: str
    timeout: str
    groups: str
    policy: str
    topology: TopologyRequest

    @classmethod
    def of(cls, pod: Pod) -> "Declaration":
        kind = kind_named_by(pod.labels)
        return cls.read(pod.scheduler_name, kind, pod.annotations, pod.labels.get(_MINIMUM_LABEL))

    @classmethod
    def read(
        cls,
        scheduler_name: str,
        kind: Kind[PodGroup] | None,
        annotations: Mapping[str, str],
        minimum: str | None = None,
    ) -> "Declaration":
        read = annotations.get
        return cls(
            scheduler_name,
            kind,
            minimum or read(_MINIMUM, ""),
            read(_TIMEOUT, ""),
            read(_GROUPS, ""),
            read(_POLICY) or read(_POLICY_ALIAS, ""),
            TopologyRequest.of(annotations),
        )


@dataclass(frozen=True, slots=True)
class GangSpec:
    scheduler_name: str
    pod_group_uid: str
    """Empty for a gang without a PodGroup."""
    minimum: int
    min_resources: Resources
    timeout: float
    policy: str
    """One of Koordinator's match policies, or empty."""
    gang_group: frozenset[str]
    """The ids of the gangs that must start together, this one included."""
    topology: Topology


def read_spec(
    gang_id: str,
    members: Collection[Declaration],
    find_group: Callable[[Kind[PodGroup]], PodGroup | None],
    args_of: Mapping[str, CoschedulingArgs],
) -> GangSpec:
    """Raises `ValueError` with a message for the members' PodScheduled condition."""
    names = sorted({each.scheduler_name for each in members})
    if len(names) > 1:
        raise ValueError(f"its members name different schedulers: {listed(names)}")
    args = args_of.get(names[0]) or CoschedulingArgs()
    agreed("how it is declared", (_describe(each.kind) for each in members))
    kind = next(iter(members)).kind
    group = find_group(kind) if kind else None
    if kind and not group:
        raise ValueError(f"its {_describe(kind)} does not exist")
    # With a PodGroup, only the topology may still come from the pods.
    sources = [Declaration.read("", kind, group.annotations)] if group else members
    everyone = [*sources, *members]
    timeout: float | None
    if group:
        minimum, timeout = group.spec.min_member, max(group.spec.schedule_timeout_seconds, 0)
        if minimum < 1:
            raise ValueError(f"its PodGroup's minMember is {minimum}, not a positive number")
    else:
        minimum = agreed(_MINIMUM, (_minimum(each.minimum) for each in members)) or 0
        timeout = agreed(_TIMEOUT, (_timeout(each.timeout) for each in members))
        if not minimum:
            raise ValueError(f"no member has the annotation {_MINIMUM}")
    policy = agreed(_POLICY, (_policy(each.policy) for each in sources))
    if kind is PLUGINS_GROUPS:
        timeout = timeout or args.permit_waiting_time_seconds or 60
    else:
        timeout = timeout or parse_duration(args.default_timeout) or 600
        policy = policy or args.default_match_policy
    named = (_gang_group(each.groups, gang_id) for each in sources)
    gang_group = agreed(_GROUPS, named, show=lambda ids: str(tuple(sorted(ids))))
    return GangSpec(
        scheduler_name=names[0],
        pod_group_uid=group.uid if group else "",
        minimum=minimum,
        min_resources=_min_resources(group),
        timeout=timeout,
        policy=policy or "",
        gang_group=gang_group or frozenset([gang_id]),
        topology=read_topology([each.topology for each in everyone]),
    )


def _describe(kind: Kind[PodGroup] | None) -> str:
    return f"PodGroup of {kind.api_version.partition('/')[0]}" if kind else "on the pods alone"


def _minimum(text: str) -> int:
    if text and not (text.isascii() and text.isdigit() and len(text) < 11 and int(text)):
        raise ValueError(f"min-available is {text!r:.40}, not a positive number")
    return int(text or 0)


def _timeout(text: str) -> float:
    try:
        return max(parse_duration(text), 0) if text else 0
    except ValueError:
        raise ValueError(f"waiting-time is {text!r:.40}, not a duration such as 90s") from None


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


def _min_resources(group: PodGroup | None) -> Resources:
    try:
        return parse_resources(group.spec.min_resources if group else {})
    except ValueError as error:
        raise ValueError(f"in its PodGroup's minResources, {error}") from None
