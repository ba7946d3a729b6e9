"""Counts the devices of pods' claims by class. A claim counts once, however many pods use it.

A tally cannot do this, since it cannot read claims and would count a shared claim for each pod. So
the tally only keeps a hash for each node, and a `Ledger` rereads the nodes whose hash has changed.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Final, NamedTuple

from scheduler.plugins.elastic_quota.charge import Charge, charge_of, with_more
from scheduler.plugins.elastic_quota.quota import STAMP, Part, Quota
from scheduler.sdk import DEVICES_OF_CLASS, RESOURCE_CLAIMS, Claims, Pod, Resources, Tally, View

ClaimKey = tuple[str, str]
"""A claim's namespace and name."""
_MARKS: Final = None


class _Kept(NamedTuple):
    """The devices of a held pod's claim, recorded in case the claim is deleted during the hold."""

    claim: ClaimKey
    devices: frozenset[tuple[str, int]]


def claims_of(pod: Pod) -> set[ClaimKey]:
    """Omits the claim for extended resources, since those are charged as requests."""
    return {(pod.namespace, ref.name) for ref in pod.claim_refs if ref.name and not ref.is_extended}


def _count(pod: Pod) -> Mapping[Hashable, int] | None:
    if not pod.claim_refs:
        return None
    charge, claims = charge_of(pod), claims_of(pod)
    mark = hash((charge.mark, frozenset(claims))) % 2**48 + 1
    return {_MARKS: mark} | {(charge.account, claim): 1 for claim in claims}


CLAIMS: Final = Tally[Hashable](
    _count, index=lambda key: (key.claim,) if isinstance(key, _Kept) else ()
)
"""The number of each account's placed pods that use each claim, and each node's hash."""


def devices_in(view: View, claims: Iterable[ClaimKey]) -> Resources:
    total = Counter[str]()
    for namespace, name in claims:
        if claim := view.get(RESOURCE_CLAIMS, name, namespace):
            total.update(claim.devices_by_class())
        elif isinstance(kept := next(iter(view.keys(CLAIMS, (namespace, name))), None), _Kept):
            total.update(dict(kept.devices))
    return {device_class + DEVICES_OF_CLASS: count for device_class, count in total.items()}


def kept_for(view: View, pod: Pod) -> Claims | None:
    """Keeps a lost pod's devices charged to its quota while its room is held."""
    kept = {
        _Kept((namespace, name), frozenset(claim.devices_by_class().items())): 1
        for namespace, name in claims_of(pod)
        if (claim := view.get(RESOURCE_CLAIMS, name, namespace))
    }
    return {CLAIMS: kept} if kept else None


def unused_claims(view: View, pod: Pod) -> list[ClaimKey]:
    """Returns the pod's claims for which its account is not charged already."""
    account = charge_of(pod).account
    return [claim for claim in claims_of(pod) if not view.total(CLAIMS, (account, claim))]


def charge_to_place(view: View, pod: Pod) -> Charge:
    """Returns what a pending pod would add to its quota's use in this view."""
    if not pod.claim_refs:
        return charge_of(pod)
    devices = devices_in(view, unused_claims(view, pod))
    return with_more(charge_of(pod), frozenset(devices.items()))


def charge_held(view: View, pod: Pod) -> Charge:
    """Returns what a placed pod uses, shared claims included."""
    if not pod.claim_refs:
        return charge_of(pod)
    return with_more(charge_of(pod), frozenset(devices_in(view, claims_of(pod)).items()))


class Ledger:
    """Sums each quota's devices, incrementally from the view of the previous call."""

    def __init__(self, path_of: Callable[[Charge], Iterable[Quota]]) -> None:
        self._path_of = path_of
        self._marks: dict[str, int] = {}
        self._total_mark = 0
        self._on_node: dict[str, Counter[tuple[ClaimKey, Charge]]] = {}
        self._users: dict[ClaimKey, Counter[Charge]] = {}
        self._booked: dict[ClaimKey, Mapping[Hashable, int]] = {}
        self._stale: set[ClaimKey] = set()
        self._sums = Counter[Hashable]()

    def claim_changed(self, claim: ClaimKey) -> None:
        if claim in self._users:
            self._stale.add(claim)

    def sums(self, view: View) -> Mapping[Hashable, int]:
        """Returns the sums by `Use` key. Later calls do not modify the result."""
        if (total_mark := view.total(CLAIMS, _MARKS)) != self._total_mark:
            old, new = self._marks, dict(view.tally(CLAIMS, _MARKS))
            for node_name, _ in old.items() ^ new.items():
                self._read(view, node_name)
            self._marks, self._total_mark = new, total_mark
        if self._stale:
            self._sums = self._sums.copy()
            while self._stale:
                self._book(view, self._stale.pop())
        return self._sums

    def _read(self, view: View, node_name: str) -> None:
        pods = (pod for pod in view.pods_on(node_name) if pod.claim_refs)
        new = Counter((claim, charge_of(pod)) for pod in pods for claim in claims_of(pod))
        old = self._on_node.pop(node_name, Counter())
        if new:
            self._on_node[node_name] = new
        for claim, charge in old.keys() | new.keys():
            if change := new[claim, charge] - old[claim, charge]:
                self._users.setdefault(claim, Counter())[charge] += change
                self._stale.add(claim)

    def _book(self, view: View, claim: ClaimKey) -> None:
        self._sums.subtract(self._booked.pop(claim, {}))
        if not (users := +self._users.pop(claim)):
            return
        parts: dict[Quota, set[tuple[Part, ...]]] = {}
        is_leaving = all(charge.is_leaving for charge in users)
        for charge in users:
            own = {
                (),
                (Part.NON_PREEMPTIBLE,) * charge.non_preemptible,
                (Part.LEAVING,) * is_leaving,
            }
            for quota in self._path_of(charge):
                parts.setdefault(quota, set()).update(own)
        booked: dict[Hashable, int] = {
            (quota, resource, *part): count
            for resource, count in devices_in(view, [claim]).items()
            for quota, each in parts.items()
            for part in each
        }
        booked[STAMP] = hash(frozenset(booked.items()))
        self._users[claim], self._booked[claim] = users, booked
        self._sums.update(booked)
