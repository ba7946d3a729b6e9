"""What `berth explain` asks a plugin, and what the plugin can answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral, Real
from typing import Any

from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.sdk.cycle import Cycle
from scheduler.sdk.decision import Decision
from scheduler.sdk.status import Rejected


@dataclass(frozen=True)
class AboutData:
    """Asked first. `background` does not run, so read now what it would have read."""

    refusal: Callable[[str], str]
    """Given the name of a source of load, it says how to allow reading that, or "" if it is."""


@dataclass(frozen=True)
class AboutPod:
    """Asked about a pending pod, a bound one, or one of the plugin's own stand-ins."""

    pod: Pod
    """The pod in question."""
    decision: Decision | None = None
    """For a pod that fits, the decision that would place it."""


@dataclass(frozen=True)
class AboutRejection:
    """Asked for each node that the plugin rejected, and each reason."""

    cycle: Cycle
    """Its view has the room that is held against the pod on this node."""
    node: Node
    """The node that was rejected."""
    rejected: Rejected
    """The plugin's reason."""
    later: Sequence[Pod] = ()
    """The pods of its gang or workload that are still to be placed after this one."""


Question = AboutData | AboutPod | AboutRejection
"""What the `explain` hook is asked. Later releases may add kinds."""


@dataclass(frozen=True)
class Edit:
    """A change that might lift a rejection. It is suggested only if a trial shows that it helps.

    Edits with the same advice count as one.
    """

    advice: str
    """An instruction in lower case, such as `give up hostPort 80`."""
    apply: Callable[[dict[str, Any]], object] = field(compare=False)
    """Changes a pod's manifest in place. It is also given the pod's peers."""
    _: KW_ONLY
    _uncordon: str = ""
    """A node that must be uncordoned too."""

    def __post_init__(self) -> None:
        if not (isinstance(self.advice, str) and callable(self.apply)):
            raise TypeError("an Edit takes its advice as text, and a function of the manifest")

    def __str__(self) -> str:
        return self.advice

    @classmethod
    def uncordoning(cls, node: Node) -> "Edit":
        """Returns the edit that uncordons this node, and leaves the pod as it is."""
        return cls(f"uncordon {node.name}", lambda _: None, _uncordon=node.name)


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """A plugin's answer. Each field says which question it answers."""

    notes: Sequence[str] = ()
    """Any: sentences for the end of the output."""
    missing: Sequence[str] = ()
    """Any: sentences on what the plugin could not know. They mark the answer as partial."""
    causes: Sequence[str] = ()
    """A rejection or a pending pod: sentences that hold for all nodes. Each is shown once."""
    details: Sequence[str] = ()
    """A rejection: phrases that follow the node's name, such as `has the taint gpu:NoSchedule`."""
    lacks: Mapping[str, int | None] = field(default_factory=dict)
    """A rejection: by how much each request is too large. With None, trials find that out."""
    edits: Sequence[Edit] = ()
    """A rejection: what might lift it, besides lower requests."""
    pods: Sequence[Pod] = ()
    """A rejection: the placed pods that are in the way."""
    distance: float = 0
    """A rejection: from 0 to 1, to rank a node behind those that are otherwise as near."""
    gang: str = ""
    """A pending pod: a name for it and the pods that the plugin's `plan` places with it."""
    reservation: str = ""
    """A pod that is bound or fits: the reservation that its room comes from."""
    until: float | None = None
    """A stand-in: when its room will be released, if its `Hold` does not say."""

    def __post_init__(self) -> None:
        if not all(map(_is_text, (self.notes, self.missing, self.causes, self.details))):
            raise TypeError("`notes`, `missing`, `causes` and `details` are lists of text")
        if not _is_text([self.gang, self.reservation]):
            raise TypeError("`gang` and `reservation` are text")
        if not (_is_text([*self.lacks]) and _are([*self.lacks.values()], Integral, type(None))):
            raise TypeError("`lacks` gives a whole number, or None, by the name of a resource")
        if not _are(self.edits, Edit):
            raise TypeError("`edits` is a list of Edit")
        if not _are(self.pods, Pod):
            raise TypeError("`pods` is a list of Pod")
        if not (_are([self.distance], Real) and 0 <= self.distance <= 1):
            raise TypeError("`distance` is a number from 0 to 1")
        if not _are([self.until], Real, type(None)):
            raise TypeError("`until` is in seconds since the epoch")


def _is_text(items: object) -> bool:
    return _are(items, str)


def _are(items: object, *types: type) -> bool:
    return isinstance(items, list | tuple) and all(isinstance(each, types) for each in items)
