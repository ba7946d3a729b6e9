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
    """The first question: load now what `background` would have loaded.

    `berth explain` does not run `background`. Any answer removes the note that says so.
    """

    refusal: Callable[[str], str]
    """Says why a source of metrics may not be read, if so.

    It takes the source's name, and returns "" if `--read-metrics` allows that source.
    """


@dataclass(frozen=True)
class AboutPod:
    """A question about a pod, or about one of the plugin's stand-ins.

    Every plugin is asked about the pod that is being explained. A plugin with a `plan` hook is also
    asked about each pending pod, and a stand-in's plugin is asked if the stand-in is in the way.
    For a recorded decision, this is the only question.
    """

    pod: Pod
    decision: Decision | None = None
    """Set if the pod fits now."""


@dataclass(frozen=True)
class AboutRejection:
    """A question about one node that the plugin rejected.

    It is asked once for each reason. The cycle's view includes the capacity that is held against
    the pod on this node.
    """

    cycle: Cycle
    node: Node
    rejected: Rejected
    later: Sequence[Pod] = ()
    """The pods of its gang or workload still to be placed."""


Question = AboutData | AboutPod | AboutRejection
"""What `explain` is asked.

Later releases may add other questions.
"""


@dataclass(frozen=True)
class Edit:
    """A remedy, which is suggested only if a trial shows that it helps.

    Edits with the same advice count as one.
    """

    advice: str
    """An instruction such as `give up hostPort 80`."""
    apply: Callable[[dict[str, Any]], object] = field(compare=False)
    """Changes a pod's manifest in place.

    It is also applied to the other pods of the gang or workload.
    """
    _: KW_ONLY
    _uncordon: str = ""
    """The node to uncordon in the trial. Only `uncordoning` sets it."""

    def __post_init__(self) -> None:
        if not (isinstance(self.advice, str) and callable(self.apply)):
            raise TypeError("an Edit takes its advice as text, and a function of the manifest")

    def __str__(self) -> str:
        return self.advice

    @classmethod
    def uncordoning(cls, node: Node) -> "Edit":
        """A class method for the remedy of uncordoning a node."""
        return cls(f"uncordon {node.name}", lambda _: None, _uncordon=node.name)


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """A plugin's answer to a question.

    `details`, `lacks`, `edits`, `pods` and `distance` answer `AboutRejection`. `gang`,
    `reservation` and `until` answer `AboutPod`. `causes` answers both, and `notes` and `missing`
    answer any question.
    """

    notes: Sequence[str] = ()
    """Sentences for the end of the output."""
    missing: Sequence[str] = ()
    """Sentences on what the plugin could not know.

    They mark the answer as partial.
    """
    causes: Sequence[str] = ()
    """Sentences that hold for all nodes.

    Each is shown once.
    """
    details: Sequence[str] = ()
    """Phrases that follow the node's name.

    An example is `has the taint gpu:NoSchedule`.
    """
    lacks: Mapping[str, int | None] = field(default_factory=dict)
    """By how much each request is too large.

    With None, Berth finds the amount by trials.
    """
    edits: Sequence[Edit] = ()
    """Remedies other than lower requests."""
    pods: Sequence[Pod] = ()
    """The placed pods in the way."""
    distance: float = 0
    """How far the node is from fitting, from 0 to 1.

    It orders nodes that are otherwise equally near.
    """
    gang: str = ""
    """The gang that a pending pod belongs to.

    All the pods that the plugin's `plan` places together must get the same name.
    """
    reservation: str = ""
    """The reservation that the pod uses."""
    until: float | None = None
    """When a stand-in will be released.

    It is needed only if the stand-in's `Hold` does not say.
    """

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
