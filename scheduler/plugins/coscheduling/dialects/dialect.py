"""What a dialect's reader is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from scheduler.plugins.coscheduling.args import CoschedulingArgs
from scheduler.sdk import (
    Kind,
    Object,
    Pod,
    Quantity,
    Resources,
    View,
    decoder_for,
    parse_resources,
)

S = TypeVar("S")
T = TypeVar("T", bound=Object)


@dataclass(frozen=True, slots=True)
class Terms:
    """What a dialect says of one gang."""

    minimum: int
    roles: Mapping[str, int] = field(default_factory=dict)
    """The minimum of each role that has one."""
    min_resources: Resources = field(default_factory=dict)
    uid: str = ""
    """That of the object that describes the gang, if there is one."""
    annotations: Mapping[str, str] | None = None
    """A PodGroup's annotations. Without a PodGroup, those of the members count."""
    required_level: str = ""
    preferred_level: str = ""
    """Keys of node labels, from a PodGroup's own topology fields."""
    timeout: float = 0
    default_policy: str = ""
    counts_succeeded: bool = True
    """False if `minimum` already leaves out the members that have succeeded."""
    is_disrupted_as_one: bool = False
    """Whether all members must go if one is evicted."""


class Source(NamedTuple):
    """Where a reader finds the object that describes a gang."""

    cluster: View
    namespace: str
    name: str
    args: CoschedulingArgs

    def get(self, title: str, *kinds: Kind[T]) -> T:
        for kind in kinds:
            if found := self.cluster.get(kind, self.name, self.namespace):
                return found
        raise ValueError(f"its {title} does not exist")


class Dialect(ABC, Generic[S]):
    """`S` is what the dialect reads on each member. Members that are alike give equal values."""

    title: ClassVar[str]
    """How the gang is declared, for messages."""
    prefix: ClassVar[str] = ""
    """Starts the name in a gang's id, so that namesakes in other dialects are other gangs."""
    labels: ClassVar[tuple[str, ...]] = ()
    annotations: ClassVar[tuple[str, ...]] = ()
    """`gang_name` is not asked about a pod that has none of any dialect's keys."""
    kinds: ClassVar[tuple[Kind[Any], ...]] = ()

    @abstractmethod
    def gang_name(self, pod: Pod) -> str:
        """Empty for a pod that is in no gang of this dialect."""

    @abstractmethod
    def settings(self, pod: Pod) -> S: ...

    @abstractmethod
    def read(self, source: Source, members: Collection[S]) -> Terms:
        """Raises `ValueError` with a message for the members' PodScheduled condition."""

    def source_name(self, pod: Pod) -> str:
        """The name of the object that describes a member's gang."""
        return self.gang_name(pod)

    def role(self, pod: Pod) -> str:
        return ""

    def source(self, cluster: View, namespace: str, name: str) -> tuple[Kind[Any], Object] | None:
        """The object that describes a gang, with its kind. None if only the pods do."""
        for kind in self.kinds:
            if found := cluster.get(kind, name, namespace):
                return kind, found
        return None

    def workload_size(self, member: Pod, cluster: View) -> int | None:
        """How many pods of this gang its workload keeps running, if the dialect reads that."""
        return None


def foreign_kind(api_version: str, name: str, struct: type[T]) -> Kind[T]:
    """Another project's kind. A cluster may lack it, and an older role of Berth's the right."""
    plural, decode = f"{name.lower()}s", decoder_for(struct)
    return Kind(api_version, name, plural, decode, optional=True, dispensable=True)


def positive_number(text: str, subject: str) -> int:
    """Parses a label or an annotation. It returns 0 for one that is not set."""
    if text and not (text.isascii() and text.isdigit() and len(text) < 11 and int(text)):
        raise ValueError(f"{subject} is {text!r:.40}, not a positive number")
    return int(text or 0)


def resources(amounts: Mapping[str, Quantity], subject: str) -> Resources:
    """Volcano's operators also write a ResourceQuota's names, of which only `requests.*` count."""
    wanted = {
        name.removeprefix("requests."): amount
        for name, amount in amounts.items()
        if not (name.startswith(("limits.", "count/")) or name == "requests.storage")
    }
    try:
        return parse_resources(wanted)
    except ValueError as error:
        raise ValueError(f"in {subject}, {error}") from None


def unsupported(field_name: str, advice: str) -> ValueError:
    return ValueError(f"Berth cannot honour its PodGroup's {field_name}; {advice}")
