"""Matches pods against `spec.owners`, with an index that finds a pod's Reservations."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Final, Generic, TypeVar

from scheduler.sdk import Frozen, LabelSelector, Owner, Pod

T = TypeVar("T", bound=Hashable)

_SHAPES_KEPT: Final = 4096


class Reference(Frozen, frozen=True, omit_defaults=True):
    """An empty field matches anything."""

    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None

    def is_pod(self, pod: Pod) -> bool:
        return (
            self.uid in ("", pod.uid)
            and self.name in ("", pod.name)
            and self.namespace in ("", pod.namespace)
            and self.api_version in ("", "v1")
        )

    def owns(self, pod: Pod) -> bool:
        return self.namespace in ("", pod.namespace) and any(map(self._is_owner, pod.owners))

    def _is_owner(self, owner: Owner) -> bool:
        return (
            self.uid in ("", owner.uid)
            and self.name in ("", owner.name)
            and self.kind in ("", owner.kind)
            and self.api_version in ("", owner.api_version)
            and self.controller in (None, owner.controller)
        )


class OwnerRule(Frozen, frozen=True, omit_defaults=True):
    """One entry of `spec.owners`. Every part that is there must hold."""

    object: Reference = Reference()
    controller: Reference | None = None
    label_selector: LabelSelector = LabelSelector()

    def __post_init__(self) -> None:
        for each in self.label_selector.requirements():
            if each.operator in ("Gt", "Lt") or not each.is_valid:
                raise ValueError(
                    f"the labelSelector cannot test {each.key!r:.80} with {each.operator} and "
                    f"{list(each.values)!r:.80}: In and NotIn take label values, and Exists and "
                    "DoesNotExist take none"
                )

    def matches(self, pod: Pod) -> bool:
        return (
            self.label_selector.matches(pod.labels)
            and self.object.is_pod(pod)
            and (self.controller is None or self.controller.owns(pod))
        )

    def index_keys(self) -> Sequence[Hashable]:
        """The keys to index the rule under. Every pod that matches it has one of them."""
        for reference in (self.object, self.controller):
            if reference and (identity := reference.uid or reference.name):
                return (identity,)
        return self.label_selector.anchors()


class OwnerIndex(Generic[T]):
    """Finds values by owner rule. Equal rules are tested once, and replicas share the result."""

    def __init__(self) -> None:
        self._values: dict[OwnerRule, dict[T, None]] = {}
        self._rules: dict[Hashable, dict[OwnerRule, None]] = {}
        self._answers: dict[Hashable, Sequence[dict[T, None]]] = {}

    def add(self, value: T, rules: Iterable[OwnerRule]) -> None:
        for rule in rules:
            if rule not in self._values:
                self._answers.clear()
                for key in rule.index_keys():
                    self._rules.setdefault(key, {})[rule] = None
            self._values.setdefault(rule, {})[value] = None

    def remove(self, value: T, rules: Iterable[OwnerRule]) -> None:
        for rule in set(rules):
            del self._values[rule][value]
            if not self._values[rule]:
                del self._values[rule]
                self._answers.clear()
                for key in rule.index_keys():
                    del self._rules[key][rule]
                    if not self._rules[key]:
                        del self._rules[key]

    def find(self, pod: Pod) -> dict[T, None]:
        """The values with a rule that the pod matches."""
        found: dict[T, None] = {}
        if not self._values:
            return found
        is_named = pod.uid in self._rules or pod.name in self._rules
        shape = pod.namespace, pod.labels, pod.owners, is_named and (pod.uid, pod.name)
        answer = self._answers.get(shape)
        if answer is None:
            if len(self._answers) >= _SHAPES_KEPT:
                self._answers.clear()
            answer = self._answers[shape] = self._search(pod)
        for values in answer:
            found |= values
        return found

    def _search(self, pod: Pod) -> Sequence[dict[T, None]]:
        of_owners = (part for each in pod.owners for part in (each.uid, each.name))
        index_keys = (pod.uid, pod.name, *of_owners, *LabelSelector.anchors_of(pod.labels))
        rules = (rule for key in index_keys for rule in self._rules.get(key, ()))
        return [self._values[rule] for rule in rules if rule.matches(pod)]
