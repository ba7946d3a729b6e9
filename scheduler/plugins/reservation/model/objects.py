"""Decodes a stored Reservation. A malformed Reservation still decodes, with `problem` set."""

import enum
import math
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Final, Literal, TypeVar

import msgspec

from scheduler.plugins.reservation.model import annotations
from scheduler.plugins.reservation.model.admission import Needs
from scheduler.plugins.reservation.model.owners import OwnerRule, Reference
from scheduler.plugins.reservation.model.template import pod_from
from scheduler.sdk import (
    Frozen,
    Kind,
    Object,
    Pod,
    Quantity,
    Resources,
    Taint,
    parse_duration,
    parse_resources,
)

T = TypeVar("T")

_HIGHEST_PRIORITY: Final = 2**31 - 1
_LAST_APPLIED: Final = "kubectl.kubernetes.io/last-applied-configuration"
_UID_PREFIX: Final = f"{annotations.PLUGIN}/"
_MOVING: Final = "/moving"
CORDON: Final = Taint("node.kubernetes.io/unschedulable", "NoSchedule")

# Reasons of the `Ready` condition that Koordinator does not have.
ROOM_TAKEN: Final = "RoomTaken"
NODE_UNUSABLE: Final = "NodeUnusable"
ALLOCATING: Final = "Allocating"


class Phase(enum.StrEnum):
    PENDING = "Pending"
    AVAILABLE = "Available"
    WAITING = "Waiting"
    """The Reservation is displaced: its node no longer has all its room, or no longer suits it."""
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Condition(Frozen, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_probe_time: datetime | None = None
    last_transition_time: datetime | None = None


class Status(Frozen, frozen=True):
    phase: str = ""
    node_name: str = ""
    allocatable: dict[str, Quantity] = msgspec.field(default_factory=dict)
    allocated: dict[str, Quantity] = msgspec.field(default_factory=dict)
    current_owners: tuple[Reference, ...] = ()
    conditions: tuple[Condition, ...] = ()


class Terms(Frozen, frozen=True):
    """Who may use the room, and how."""

    owners: Annotated[tuple[OwnerRule, ...], msgspec.Meta(min_length=1)]
    allocate_once: bool = True
    allocate_policy: Literal["", "Aligned", "Restricted"] = ""
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()
    pre_allocation: bool = False

    def __post_init__(self) -> None:
        if self.pre_allocation:
            raise ValueError("Berth does not support preAllocation; remove it")


class ReservationObject(Object, frozen=True, kw_only=True):
    labels: Mapping[str, str]
    terminating: bool
    created_at: float
    expires_at: float
    scheduler_name: str
    stand_in: Pod
    """The template, as a pod that has yet to be admitted and placed."""
    needs: Needs
    reserved: Resources
    terms: Terms
    restricted: frozenset[str]
    """The resources of which an owner may request no more than the Reservation has left."""
    order: float
    """The `reservation-order` label, or infinity without one."""
    status: Status
    problem: str

    @property
    def has_ended(self) -> bool:
        return self.status.phase in (Phase.SUCCEEDED, Phase.FAILED)

    @property
    def held_node(self) -> str:
        """The node on which the Reservation holds room, or an empty string."""
        is_active = self.status.phase in (Phase.AVAILABLE, Phase.WAITING)
        return self.status.node_name if is_active else ""

    @property
    def is_pending(self) -> bool:
        return not (self.has_ended or self.held_node)

    @property
    def ready(self) -> Condition:
        return next((each for each in self.status.conditions if each.type == "Ready"), Condition())

    @property
    def takes_owners(self) -> bool:
        """A displaced Reservation accepts owners, unless Koordinator has set it to Waiting."""
        if self.status.phase == Phase.WAITING:
            is_open = self.ready.reason in (ROOM_TAKEN, NODE_UNUSABLE, ALLOCATING)
        else:
            is_open = self.status.phase == Phase.AVAILABLE
        return is_open and bool(self.status.node_name) and not self.problem

    @property
    def marked_owner(self) -> Reference | None:
        """The pod whose Binding into an `allocateOnce` was about to be sent."""
        owners = self.status.current_owners
        is_marked = owners and self.terms.allocate_once and self.ready.reason == ALLOCATING
        return owners[0] if is_marked else None

    @property
    def pinned_node(self) -> str:
        """The template's `nodeName`."""
        return self.stand_in.annotations.get(annotations.NODE, "")

    def is_owned_by(self, pod: Pod) -> bool:
        return any(rule.matches(pod) for rule in self.terms.owners)


class _Metadata(Frozen, frozen=True):
    name: str
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None


class _Stored(Frozen, frozen=True):
    metadata: _Metadata
    spec: dict[str, Any] = msgspec.field(default_factory=dict)
    status: Any = None


class _Lifetime(Frozen, frozen=True):
    ttl: str = "24h"
    expires: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _RestrictedOptions(Frozen, frozen=True):
    resources: frozenset[str] = frozenset()


def decode(data: bytes | msgspec.Raw) -> ReservationObject:
    stored = msgspec.json.decode(data, type=_Stored)
    meta, spec = stored.metadata, stored.spec
    problems: list[str] = []

    def read(field: str, parse: Callable[[], T], fallback: T) -> T:
        try:
            return parse()
        except (ValueError, msgspec.MsgspecError, RecursionError) as error:
            problems.append(f"{field}: {error}".replace("`$.", "`"))
            return fallback

    created_at = meta.creation_timestamp.timestamp() if meta.creation_timestamp else 0
    # Each field is read separately. If a bad field hid the conditions, Berth would rewrite them
    # endlessly.
    fields: dict[str, Any] = read("status", lambda: msgspec.convert(stored.status or {}, dict), {})
    readable = {
        key: value
        for key, value in fields.items()
        if read("status", partial(msgspec.convert, {key: value}, Status), None) is not None
    }
    status = msgspec.convert(readable, Status)
    terms = read("spec", lambda: msgspec.convert(spec, Terms), Terms(owners=()))
    priority = _integer(meta.labels.get(annotations.PRIORITY, ""), _HIGHEST_PRIORITY)
    bare = Pod(name=meta.name, namespace="default")
    pod = read("spec.template", lambda: _pod(meta, spec.get("template"), terms, priority), bare)
    reserved = pod.requests
    if status.node_name:  # once placed, editing the template cannot take more room
        reserved = read("status.allocatable", lambda: parse_resources(status.allocatable), reserved)
    options = meta.annotations.get(annotations.RESTRICTED_OPTIONS) or "{}"
    narrowed = read(
        f"annotation {annotations.RESTRICTED_OPTIONS}",
        lambda: msgspec.json.decode(options, type=_RestrictedOptions).resources,
        frozenset[str](),
    )
    restricted = frozenset(reserved if terms.allocate_policy == "Restricted" else ())
    expires_at = read("spec", lambda: _expiry(spec, created_at), math.inf)
    return ReservationObject(
        name=meta.name,
        uid=meta.uid,
        resource_version=meta.resource_version,
        labels=meta.labels,
        terminating=meta.deletion_timestamp is not None,
        created_at=created_at,
        expires_at=expires_at,
        scheduler_name=_in_template(spec.get("template"), "schedulerName") or "default-scheduler",
        stand_in=pod.replace(uid=_UID_PREFIX + meta.uid, stand_in_of=annotations.PLUGIN),
        needs=Needs() if pod is bare else _needs(spec["template"], priority),
        reserved=reserved,
        terms=terms,
        restricted=restricted & narrowed or restricted,
        order=_integer(meta.labels.get(annotations.ORDER, ""), 2**63 - 1) or math.inf,
        status=status,
        problem="; ".join(problems),
    )


RESERVATIONS: Final = Kind(
    f"{annotations.GROUP}/v1alpha1", "Reservation", "reservations", decode, optional=True
)


def reservation_uid_of(stand_in: Pod) -> str:
    return stand_in.uid.removeprefix(_UID_PREFIX).removesuffix(_MOVING)


def mover_of(reservation: ReservationObject, stand_in: Pod) -> Pod:
    """Returns a second stand-in, which seeks another node while the first holds what is left."""
    if stand_in.requests != reservation.reserved:  # the template was edited after it was placed
        stand_in = stand_in.replace(requests=reservation.reserved)
    return stand_in.replace(uid=stand_in.uid + _MOVING)


def is_mover(pod: Pod) -> bool:
    return pod.stand_in_of == annotations.PLUGIN and pod.uid.endswith(_MOVING)


def _pod(meta: _Metadata, template: object, terms: Terms, priority: int | None) -> Pod:
    merged = {
        **{key: value for key, value in meta.annotations.items() if key != _LAST_APPLIED},
        annotations.IS_STAND_IN: "true",
        annotations.NAME: meta.name,
        annotations.NODE: _in_template(template, "nodeName"),
        annotations.POLICY: terms.allocate_policy,
    }
    own = {"name": meta.name, "uid": meta.uid, "labels": meta.labels, "annotations": merged}
    return pod_from(template, own, _HIGHEST_PRIORITY if priority is None else priority)


def _needs(template: Mapping[str, Any], priority: int | None) -> Needs:
    """A numeric priority overrides `priorityClassName`, so the class is then not needed."""
    has_number = priority is not None or (template.get("spec") or {}).get("priority") is not None
    return Needs(
        "" if has_number else _in_template(template, "priorityClassName"),
        _in_template(template, "runtimeClassName"),
        (template.get("metadata") or {}).get("namespace") or "",
    )


def _in_template(template: object, field: str) -> str:
    """Returns a string field of the template's spec, or "", even if the template is malformed."""
    spec = template.get("spec") if isinstance(template, dict) else None
    value = spec.get(field) if isinstance(spec, dict) else None
    return value if isinstance(value, str) else ""


def _integer(label: str, highest: int) -> int | None:
    """Returns None unless the label is an integer from 0 to `highest`."""
    return int(label) if re.fullmatch("[0-9]{1,63}", label) and int(label) <= highest else None


def _expiry(spec: Mapping[str, Any], created_at: float) -> float:
    lifetime = msgspec.convert(spec, _Lifetime)
    try:
        ttl = parse_duration(lifetime.ttl)
    except ValueError as error:
        raise ValueError(f"{error} - at `ttl`") from None
    if not ttl:
        return math.inf
    return min(created_at + ttl, lifetime.expires.timestamp() if lifetime.expires else math.inf)
