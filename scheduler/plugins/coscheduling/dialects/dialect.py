"""Defines the interface of a dialect, and the parsers that dialects share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Final, Generic, NamedTuple, TypeVar

from scheduler.plugins.coscheduling.args import CoschedulingArgs
from scheduler.sdk import (
    Kind,
    Object,
    Pod,
    Quantity,
    Resources,
    View,
    decoder_for,
    parse_duration,
    parse_resources,
)

S = TypeVar("S")
T = TypeVar("T", bound=Object)

WAITING_TIME: Final = "gang.scheduling.koordinator.sh/waiting-time"


@dataclass(frozen=True, slots=True)
class Terms:
    """The settings that a dialect reads for one gang."""

    minimum: int
    roles: Mapping[str, int] = field(default_factory=dict)
    """The minimum of each role that has one."""
    min_resources: Resources = field(default_factory=dict)
    uid: str = ""
    """The UID of the PodGroup or workload that describes the gang, if there is one."""
    annotations: Mapping[str, str] | None = None
    """The PodGroup's annotations. If there is no PodGroup, the members' annotations apply."""
    required_level: str = ""
    preferred_level: str = ""
    """Keys of node labels, from a PodGroup's own topology fields."""
    timeout: float = 0
    default_policy: str = ""
    counts_succeeded: bool = True
    """False if `minimum` already leaves out the members that have succeeded."""
    is_disrupted_as_one: bool = False
    """Whether all members must be evicted if one is."""


class Source(NamedTuple):
    """Where a dialect finds the PodGroup or workload that describes a gang."""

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
    """One way to declare a gang. `S` is the hashable value that `settings` reads from a member."""

    title: ClassVar[str]
    """How the gang is declared, for messages."""
    prefix: ClassVar[str] = ""
    """Prefixes the name in a gang's id, so that equal names in different dialects do not clash."""
    labels: ClassVar[tuple[str, ...]] = ()
    annotations: ClassVar[tuple[str, ...]] = ()
    """The keys that mark a member. `gang_name` is skipped for a pod with no dialect's keys."""
    kinds: ClassVar[tuple[Kind[Any], ...]] = ()

    @abstractmethod
    def gang_name(self, pod: Pod) -> str:
        """Returns an empty string if the pod is in no gang of this dialect."""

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
        """The object that describes a gang, and its kind. None if only the pods describe it."""
        for kind in self.kinds:
            if found := cluster.get(kind, name, namespace):
                return kind, found
        return None

    def workload_size(self, member: Pod, cluster: View) -> int | None:
        """How many pods of this gang its workload keeps running, if the dialect reads that."""
        return None


def foreign_kind(api_version: str, name: str, struct: type[T]) -> Kind[T]:
    """Declares another project's kind. Berth runs without its CRD, or the right to list it."""
    plural, decode = f"{name.lower()}s", decoder_for(struct)
    return Kind(api_version, name, plural, decode, optional=True, dispensable=True)


def positive_number(text: str, subject: str) -> int:
    """Parses a label or an annotation. Returns 0 if the text is empty."""
    if text and not (text.isascii() and text.isdigit() and len(text) < 11 and int(text)):
        raise ValueError(f"{subject} is {text!r:.40}, not a positive number")
    return int(text or 0)


def waiting_time(text: str) -> float:
    """Parses the annotation `WAITING_TIME` into seconds. Returns 0 if the text is empty."""
    try:
        return max(parse_duration(text), 0) if text else 0
    except ValueError:
        raise ValueError(f"waiting-time is {text!r:.40}, not a duration such as 90s") from None


def resources(amounts: Mapping[str, Quantity], subject: str) -> Resources:
    """Parses amounts. Volcano's operators also use ResourceQuota names, such as `requests.cpu`."""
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
