"""Label selectors and node selectors."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Final, Literal, Protocol

import msgspec

from scheduler.model.frozen import Frozen, empty, freeze
from scheduler.model.names import is_label_value

_INTEGER = re.compile(r"[0-9]{1,63}")  # no label value has a sign, or is longer
_ANY_LABELS: Final = None


class Requirement(Frozen, frozen=True):
    """One test of one label."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        """Returns `zone=a`, `zone NotIn (a, b)` or the like."""
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator}" + f" ({', '.join(self.values)})" * bool(self.values)

    @property
    def is_valid(self) -> bool:
        """The API server stores some node requirements that Kubernetes then cannot parse."""
        if not all(map(is_label_value, self.values)):
            return False
        if self.operator in ("Gt", "Lt"):
            return len(self.values) == 1 and _integer(self.values[0]) is not None
        return bool(self.values) == (self.operator in ("In", "NotIn"))

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or an absent one, passes."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt":
                number, bound = _integer(value), _integer(self.values[0])
                if number is None or bound is None:
                    return False
                return number > bound if self.operator == "Gt" else number < bound


def _integer(text: str | None) -> int | None:
    return int(text) if text and _INTEGER.fullmatch(text) and int(text) < 2**63 else None


class LabelSelector(Frozen, frozen=True):
    """Every part must hold, so an empty selector matches everything."""

    match_labels: Mapping[str, str] = msgspec.field(default_factory=empty)
    match_expressions: tuple[Requirement, ...] = ()

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "match_labels", freeze(self.match_labels))

    @classmethod
    def all_of(cls, selectors: Iterable["LabelSelector"]) -> "LabelSelector":
        """Returns a selector for the labels that all of these match."""
        requirements = (each for selector in selectors for each in selector.requirements())
        return cls(match_expressions=tuple(dict.fromkeys(requirements)))

    @property
    def is_empty(self) -> bool:
        """Whether the selector matches everything."""
        return not (self.match_labels or self.match_expressions)

    def requirements(self) -> Iterator[Requirement]:
        """Yields every test, those of `match_labels` included."""
        for key, value in self.match_labels.items():
            yield Requirement(key, "In", (value,))
        yield from self.match_expressions

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Whether these labels pass every test."""
        return self.match_labels.items() <= labels.items() and all(
            each.accepts(labels.get(each.key)) for each in self.match_expressions
        )

    def anchors(self) -> tuple[Hashable, ...]:
        """Returns index keys. If the selector matches labels, one key is in their `anchors_of`.

        An index on these keys finds the few selectors that may match a pod among thousands.
        """
        candidates = [each for each in self.requirements() if each.operator == "In"]
        if not candidates:
            return (_ANY_LABELS,)
        return tuple((candidates[0].key, value) for value in dict.fromkeys(candidates[0].values))

    @staticmethod
    def anchors_of(labels: Mapping[str, str]) -> tuple[Hashable, ...]:
        """Returns the index keys under which to look for selectors that may match these labels."""
        return (_ANY_LABELS, *labels.items())


class NodeSelectorTerm(Frozen, frozen=True):
    """Every part must hold. An empty or unparsable term matches nothing."""

    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()
    """Tests of `metadata.name`, the only field that Kubernetes allows."""

    @property
    def can_match(self) -> bool:
        """False for an empty or unparsable term."""
        return (
            bool(self.match_expressions or self.match_fields)
            and all(each.is_valid for each in self.match_expressions)
            and all(
                each.operator in ("In", "NotIn") and len(each.values) == 1
                for each in self.match_fields
            )
        )

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        """Whether a node with this name and these labels passes every test."""
        return (
            all(each.accepts(name) for each in self.match_fields)
            and self.can_match
            and all(each.accepts(labels.get(each.key)) for each in self.match_expressions)
        )


class NodeSelector(Frozen, frozen=True):
    """One term must hold, so a selector without terms matches nothing."""

    terms: tuple[NodeSelectorTerm, ...] = msgspec.field(default=(), name="nodeSelectorTerms")

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        """Whether a node with this name and these labels meets some term."""
        return any(term.matches(name, labels) for term in self.terms)


class Queryable(Protocol):
    """The fields of a pod that a `PodQuery` reads."""

    @property
    def namespace(self) -> str: ...
    @property
    def labels(self) -> Mapping[str, str]: ...
    @property
    def terminating(self) -> bool: ...
    @property
    def priority(self) -> int: ...
    @property
    def stand_in_of(self) -> str: ...


class PodQuery(Frozen, frozen=True):
    """Which placed pods to count."""

    selector: LabelSelector
    namespaces: frozenset[str] | None = None
    """None means all."""
    include_terminating: bool = True
    below_priority: int | None = None
    """Only pods of lower priority count."""
    include_stand_ins: bool = True

    def below(self, priority: int) -> "PodQuery":
        """Returns a copy with `below_priority`."""
        return msgspec.structs.replace(self, below_priority=priority)

    def matches(self, pod: Queryable) -> bool:
        """Whether the pod counts."""
        return (
            (self.include_terminating or not pod.terminating)
            and (self.include_stand_ins or not pod.stand_in_of)
            and (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.below_priority is None or pod.priority < self.below_priority)
            and self.selector.matches(pod.labels)
        )
