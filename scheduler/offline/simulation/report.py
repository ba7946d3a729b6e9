"""Defines the JSON of `berth simulate`, which is public: add fields, and never change one."""

import re
from collections.abc import Mapping
from typing import Final

import msgspec

from scheduler.offline.omissions import Omission

_NO_PREEMPTION: Final = re.compile(
    r" ((no new claims to deallocate|still not schedulable|not found), )?"
    r"preemption: (0/\d+ nodes|not eligible due to preemptionP).*|(?<=\.) not found$"
)


def brief(reason: str) -> str:
    """Shortens a failure message by dropping an ending that only says preemption does not help."""
    return _NO_PREEMPTION.sub("", reason)


class _Record(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Placed(_Record):
    namespace: str
    name: str
    node: str
    workload: str = ""
    annotations: Mapping[str, str] | None = None
    """The record of the attempt, for a pod that asked for it."""
    devices: list[str] = []
    """The devices of the pod's claims, each as `driver/pool/device`."""


class Pending(_Record):
    namespace: str
    name: str
    reason: str
    workload: str = ""
    annotations: Mapping[str, str] | None = None


class Preempted(_Record):
    namespace: str
    name: str
    node: str
    by: str
    reason: str = ""
    """Empty if the pod was preempted only because of its lower priority."""


class Use(_Record):
    """Totals over the uncordoned nodes: millicores for cpu, and whole units for other resources."""

    allocatable: int
    before: int
    after: int


class QuotaUse(_Record):
    namespace: str
    name: str
    resource: str
    guarantee: int
    limit: int | None
    before: int
    after: int


class Move(_Record):
    namespace: str
    name: str
    first: str
    second: str
    """The pod's node under each configuration, or "" where the pod is pending."""
    reason: str
    workload: str = ""


class Stranded(_Record):
    node: str
    resource: str
    count: int


class Fit(_Record):
    name: str
    count: int
    reason: str
    """Why one more copy does not fit."""
    pods_each: int = 1


class Report(_Record):
    placed: list[Placed]
    pending: list[Pending]
    preempted: list[Preempted]
    nodes: int
    empty_nodes: int
    resources: dict[str, Use]
    stranded_gpus: list[Stranded]
    skipped: dict[str, int]
    notes: list[str]
    left_out: list[Omission]
    devices: dict[str, Use] = {}
    """By driver."""
    quotas: list[QuotaUse] = []
    fit: Fit | None = None
    moved: list[Move] | None = None
    compared: "Report | None" = None
