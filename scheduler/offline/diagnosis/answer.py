"""Defines the answer of `berth explain`. Its JSON is public: add fields, and never change one."""

from typing import Any, Literal

import msgspec


class _Part(msgspec.Struct, rename="camel", kw_only=True):
    pass


class Reason(msgspec.Struct, frozen=True):
    plugin: str
    reason: str


class Rejection(_Part):
    """Nodes that are rejected for the same reasons."""

    nodes: list[str]
    reasons: list[Reason]


class Miss(_Part):
    node: str
    lacks: dict[str, int]
    """The missing amounts: millicores for cpu, and whole units for other resources."""
    details: list[str]
    pods: list[str] = []
    """The pods that are in the way."""


class Held(_Part):
    """Capacity that is held for others, on nodes where the pod would otherwise fit."""

    owner: str
    until: str | None
    nodes: list[str]


class Terminating(_Part):
    """A pod that is in the way, and is being deleted."""

    pod: str
    node: str
    due: str
    """When the pod's grace period ends."""
    stuck: bool


class Suggestion(_Part):
    changes: list[str]
    """Changes that are all needed together."""
    node: str
    patch: list[dict[str, Any]]
    """A JSON patch of the pod."""
    uncordon: list[str]


class Victims(_Part):
    node: str
    pods: list[str]


class RankedNode(_Part):
    node: str
    total: int
    behind: dict[str, int]
    """By plugin, the first-ranked node's score less this node's."""
    scores: dict[str, int] | None = None
    """Weighted scores by plugin. None if only a bound pod's summary annotation was read."""


class Peers(_Part):
    """The pods that were tried together: those of a file, or a gang's pending members."""

    gang: str | None
    pods: int
    fitting: int


class Workload(_Part):
    """The workload that the user asked about, and how many pods it has."""

    name: str
    bound: int
    pending: int


class Answer(_Part):
    namespace: str
    name: str
    state: Literal["bound", "fits", "pending"]
    headline: str = ""
    missing: list[str] = []
    """What the answer could not take into account. If this is not empty, the answer is partial."""
    node: str | None = None
    source: Literal["recorded", "computed"] = "computed"
    configuration: str | None = None
    message: str | None = None
    """What a scheduling cycle would report now."""
    condition: str | None = None
    """The reason that the PodScheduled condition would have with `message`."""
    reported: str | None = None
    """What the pod's own scheduler last wrote."""
    served: bool | None = None
    """Whether a scheduler serves the pod's scheduler name, if that is known."""
    waiting: bool = False
    """Whether the pod's scheduler has chosen `node`, but has not bound the pod yet."""
    workload: Workload | None = None
    peers: Peers | None = None
    reservation: str | None = None
    causes: list[str] = []
    fragmented: list[str] = []
    """The resources of which enough is free in total, but not on any single node."""
    feasible: int = 0
    ranking: list[RankedNode] = []
    rejections: list[Rejection] = []
    nearest: list[Miss] = []
    held: list[Held] = []
    terminating: list[Terminating] = []
    preemptions: list[Victims] = []
    suggestions: list[Suggestion] = []
    notes: list[str] = []
