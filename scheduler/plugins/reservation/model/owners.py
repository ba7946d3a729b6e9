"""Matches pods against `spec.owners`, with an index that finds a pod's Reservations."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import Final, Generic, TypeVar

from scheduler.sdk import Frozen, LabelSelector, Owner, Pod

T = TypeVar("T", bound=Hashable)

_SHAPES_KEPT: Final = 4096
_ANY_POD: Final = None
"""The index key of the rules that require neither a name nor a label value."""


class Reference(Frozen, frozen=True, omit_defaults=True):
    """A reference to an object. An empty field matches anything."""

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
    """One entry of `spec.owners`. A pod must match every field that is set."""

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

    def index_choices(self) -> Iterator[Collection[Hashable]]:
        """Yields sets of keys to index the rule under. A matching pod has a key from each set."""
        if identity := self.object.uid or self.object.name:
            yield (identity,)
            return  # `rules_of` needs this key to tell the pod from its replicas
        if self.controller and (identity := self.controller.uid or self.controller.name):
            yield (identity,)
        for each in self.label_selector.requirements():
            if each.operator == "In":
                yield dict.fromkeys((each.key, value) for value in each.values)


def index_keys_of(pod: Pod) -> Sequence[Hashable]:
    of_owners = [part for each in pod.owners for part in (each.uid, each.name)]
    return _ANY_POD, pod.uid, pod.name, *of_owners, *pod.labels.items()


class OwnerIndex(Generic[T]):
    """Finds values by owner rule. Equal rules are tested once, and replicas share the result."""

    def __init__(self) -> None:
        self._values: dict[OwnerRule, dict[T, None]] = {}
        self._keys: dict[OwnerRule, Collection[Hashable]] = {}
        self._rules: dict[Hashable, dict[OwnerRule, None]] = {}
        self._answers: dict[Hashable, tuple[OwnerRule, ...]] = {}

    def add(self, value: T, rules: Iterable[OwnerRule]) -> None:
        for rule in rules:
            if rule not in self._values:
                self._answers.clear()
                # The least used keys are chosen, since many rules often share one of their labels.
                keys = min(rule.index_choices(), key=self._rules_under, default=(_ANY_POD,))
                self._keys[rule] = keys
                for key in keys:
                    self._rules.setdefault(key, {})[rule] = None
            self._values.setdefault(rule, {})[value] = None

    def remove(self, value: T, rules: Iterable[OwnerRule]) -> None:
        for rule in set(rules):
            del self._values[rule][value]
            if not self._values[rule]:
                del self._values[rule]
                self._answers.clear()
                for key in self._keys.pop(rule):
                    del self._rules[key][rule]
                    if not self._rules[key]:
                        del self._rules[key]

    def keys_of(self, rule: OwnerRule) -> Collection[Hashable]:
        """The keys that the rule is indexed under. It has none if no value has the rule."""
        return self._keys.get(rule, ())

    def values_of(self, rule: OwnerRule) -> Collection[T]:
        return self._values.get(rule, ())

    def rules_of(self, pod: Pod) -> tuple[OwnerRule, ...]:
        """The rules that the pod matches."""
        if not self._values:
            return ()
        if pod.uid in self._rules or pod.name in self._rules:
            return self._search(pod)
        shape = pod.namespace, pod.labels, pod.owners
        answer = self._answers.get(shape)
        if answer is None:
            if len(self._answers) >= _SHAPES_KEPT:
                self._answers.clear()
            answer = self._answers[shape] = self._search(pod)
        return answer

    def find(self, pod: Pod) -> dict[T, None]:
        """The values with a rule that the pod matches."""
        found: dict[T, None] = {}
        for rule in self.rules_of(pod):
            found |= self._values[rule]
        return found

    def _search(self, pod: Pod) -> tuple[OwnerRule, ...]:
        rules = (rule for key in index_keys_of(pod) for rule in self._rules.get(key, ()))
        return tuple(dict.fromkeys(rule for rule in rules if rule.matches(pod)))

    def _rules_under(self, keys: Iterable[Hashable]) -> int:
        return sum(len(self._rules.get(key, ())) for key in keys)
