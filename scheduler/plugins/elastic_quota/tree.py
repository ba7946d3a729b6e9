"""Builds the tree of quotas, validates it, and finds each pod's quota."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Final, NamedTuple

from scheduler.plugins.elastic_quota.charge import (
    CHARGES,
    NAME,
    Account,
    Charge,
    charge_of,
    in_namespace,
    naming,
)
from scheduler.plugins.elastic_quota.claims import Ledger
from scheduler.plugins.elastic_quota.objects import IS_PARENT, NAMESPACES, PARENT, QuotaObject
from scheduler.plugins.elastic_quota.quota import STAMP, Part, Quota, Use
from scheduler.sdk import DEVICES_OF_CLASS, Pod, View

_ROOT: Final = "koordinator-root-quota"
_DEFAULT: Final = "koordinator-default-quota"
_SYSTEM: Final = "koordinator-system-quota"
_MOST_LEVELS: Final = 16
_REMEMBERED: Final = 2**15


class Membership(NamedTuple):
    quota: Quota
    """The quota that a placed pod is charged to, or the root for a pod without a quota."""
    refusal: str = ""
    """Why a pending pod may not run at all."""


class Tree:
    """Any change of terms rebuilds the tree. An invalid quota affects only its branch."""

    def __init__(self, objects: Iterable[QuotaObject], cluster: View) -> None:
        self._cluster = cluster
        self.root = Quota()
        self.root.path = (self.root,)
        oldest_first = sorted(objects, key=lambda each: (each.created, each.namespace, each.name))
        self.quotas = [
            Quota(each, each.terms, problem=each.terms.problem)
            for each in oldest_first
            if each.name != _ROOT
        ]
        self._by_name: dict[str, Quota] = {}
        self._by_namespace: dict[str, Quota] = {}
        self._disputed: dict[str, str] = {}
        self._index_names()
        self._link()
        self._index_namespaces()
        self.resources = {
            name for each in self.quotas for name in (*each.terms.min, *each.terms.max)
        } | {name for each in self.quotas for name in each.terms.weights}
        """The resources that some quota names. Other resources are not counted."""
        self.membership = lru_cache(_REMEMBERED)(self._membership)
        self.split = lru_cache(_REMEMBERED)(self._split)
        self.classes = {name for name in self.resources if name.endswith(DEVICES_OF_CLASS)}
        self.ledgers = Ledger(self.path_of), Ledger(self.path_of)
        """One ledger for the cluster and one for other views, so each has few changes to follow."""

    def use(self, view: View) -> Use:
        requested = view.subtotals(CHARGES, self.split)
        if not self.classes:
            return requested
        devices = self.ledgers[view is not self._cluster].sums(view)
        return lambda key: requested(key) + devices.get(key, 0)

    def quota_of(self, pod: Pod) -> Quota:
        return self.membership(charge_of(pod).account).quota

    def path_of(self, charge: Charge) -> Sequence[Quota]:
        return self.membership(charge.account).quota.path

    def top_down(self) -> Iterator[Quota]:
        """Yields the quotas depth first, with siblings sorted by name."""
        stack = [self.root]
        while stack:
            quota = stack.pop()
            stack += sorted(quota.children, key=str, reverse=True)
            if quota.source:
                yield quota

    def charges(self, quota: Quota, view: View) -> Collection[Charge]:
        """Returns the charges of the quota's own placed pods, excluding its descendants'."""
        if quota.source is None or quota.source.name == _DEFAULT:
            found: Iterable[Charge] = view.keys(CHARGES)
        else:
            headings = naming(quota.source.name), *map(in_namespace, quota.namespaces)
            found = {charge: None for each in headings for charge in view.keys(CHARGES, each)}
        return [each for each in found if self.membership(each.account).quota is quota]

    def _split(self, charge: Charge) -> Mapping[Hashable, int]:
        flags = charge.non_preemptible, charge.is_leaving, charge.is_stand_in
        parts = [(), *((part,) for part, is_in in zip(Part, flags, strict=True) if is_in)]
        return {STAMP: charge.mark} | {
            (quota, resource, *part): amount
            for quota in self.path_of(charge)
            for resource, amount in charge.amounts.items()
            if resource in self.resources
            for part in parts
        }

    def _membership(self, account: Account) -> Membership:
        namespace, named = account
        own = self._by_namespace.get(namespace) or self._by_name.get(_DEFAULT) or self.root
        quota = own
        if named and not (own.source and own.source.name == named):
            if named not in self._by_name:
                return Membership(own, f"its label {NAME} names {named}, which is no quota")
            quota = self._by_name[named]
            if quota.terms.namespaces and namespace not in quota.terms.namespaces:
                why = f"{quota} does not list the namespace {namespace}"
                return Membership(own, f"{why}: add it to {NAMESPACES}, or remove the label {NAME}")
        if quota.problem:
            return Membership(quota, f"{quota} is invalid, as {quota.problem}")
        if quota.terms.is_parent:
            return Membership(quota, f"{quota} is a parent and takes no pods: name a child of it")
        return Membership(quota, "" if named else self._disputed.get(namespace, ""))

    # Building

    def _sources(self) -> Iterator[tuple[Quota, QuotaObject]]:
        return ((each, each.source) for each in self.quotas if each.source)

    def _index_names(self) -> None:
        """Indexes Koordinator's quotas and all parents. Other quotas cannot be named."""
        for quota, source in self._sources():
            if not (source.is_koordinator or source.terms.is_parent):
                continue
            if (first := self._by_name.setdefault(source.name, quota)) is not quota:
                for one, other in (first, quota), (quota, first):
                    one.problem = one.problem or f"{other} has the same name: rename one"

    def _link(self) -> None:
        """Sets each quota's path. A quota with a missing or cyclic parent goes under the root."""
        for quota in self.quotas:
            chain: dict[Quota, None] = {}
            above = quota
            while not above.path and above not in chain:
                chain[above] = None
                above = self._parent_of(above)
            unplaced = list(chain)
            if not above.path:
                cycle = unplaced[unplaced.index(above) :]
                del unplaced[-len(cycle) :]
                names = ", ".join(sorted(str(each.source) for each in cycle)[:_MOST_LEVELS])
                for each in cycle:
                    each.problem = f"its parents form a cycle ({names}): change a label {PARENT}"
                    self._place(each, self.root)
            for each in reversed(unplaced):
                self._place(each, above)
                above = each

    def _parent_of(self, quota: Quota) -> Quota:
        name = quota.terms.parent
        if name in ("", _ROOT):
            return self.root
        parent = self._by_name.get(name)
        if parent and parent.terms.is_parent:
            return parent
        fault = f"lacks the label {IS_PARENT}=true" if parent else "does not exist"
        quota.problem = quota.problem or f"its parent {name} {fault}"
        return self.root

    def _place(self, quota: Quota, parent: Quota) -> None:
        if parent.problem:
            quota.problem = quota.problem or f"its parent {parent.source} is invalid"
        if len(parent.path) > _MOST_LEVELS:
            quota.problem = quota.problem or f"it is more than {_MOST_LEVELS} levels deep"
            parent = self.root
        quota.path = quota, *parent.path
        is_special = quota.source is not None and quota.source.name in (_DEFAULT, _SYSTEM)
        quota.has_share = not (quota.problem or is_special)
        parent.children.append(quota)

    def _index_namespaces(self) -> None:
        """If two quotas cover a namespace, the older is charged and pending pods are refused."""
        for quota, source in self._sources():
            lives_there = not source.is_koordinator or source.name == source.namespace
            own = [source.namespace] if lives_there and not source.terms.is_parent else []
            for namespace in dict.fromkeys((*own, *source.terms.namespaces)):
                if (first := self._by_namespace.setdefault(namespace, quota)) is quota:
                    quota.namespaces.append(namespace)
                    continue
                why = f"the namespace {namespace} is in both {first} and {quota}: keep it in one"
                self._disputed[namespace] = why
                first.disputes.append(why)
                quota.disputes.append(why)
