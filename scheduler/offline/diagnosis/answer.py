"""What `berth explain` finds. Its JSON is public: add fields, and never change one."""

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
    """In millicores for cpu, and otherwise whole units."""
    details: list[str]


class Held(_Part):
    """Room that is held on nodes which the pod would otherwise fit."""

    owner: str
    until: str | None
    nodes: list[str]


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


class Answer(_Part):
    namespace: str
    name: str
    state: Literal["bound", "fits", "pending"]
    node: str | None = None
    source: Literal["recorded", "computed"] = "computed"
    configuration: str | None = None
    message: str | None = None
    """What a scheduling cycle would report now."""
    reported: str | None = None
    """What the pod's own scheduler last wrote in its condition."""
    peers: Peers | None = None
    reservation: str | None = None
    feasible: int = 0
    ranking: list[RankedNode] = []
    rejections: list[Rejection] = []
    nearest: list[Miss] = []
    held: list[Held] = []
    preemptions: list[Victims] = []
    suggestions: list[Suggestion] = []
    notes: list[str] = []
