"""What a pod costs its quota, whichever quotas exist. `claims.py` adds its devices."""

import secrets
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Final, NamedTuple
from weakref import WeakValueDictionary

from scheduler.plugins.elastic_quota.objects import PREFIX
from scheduler.sdk import POD_SLOTS, Pod, Resources, Tally

NAME: Final = f"{PREFIX}name"
_PREEMPTIBLE: Final = f"{PREFIX}preemptible"


class Account(NamedTuple):
    """What decides a pod's quota."""

    namespace: str
    named: str
    """The quota that the pod's label names, if any."""


@dataclass(frozen=True, eq=False)
class Charge:
    """All that quotas read of a pod, but for its age. Like pods share the object."""

    account: Account
    amounts: Resources
    priority: int
    scheduler_name: str
    is_pinned: bool
    """Whether the pod is labelled as not preemptible."""
    is_leaving: bool
    is_stand_in: bool
    has_claims: bool
    mark: int = field(default_factory=lambda: secrets.randbits(48), init=False)
    """A random number, so that a sum of marks tells one collection of charges from another."""


def charge_of(pod: Pod) -> Charge:
    """Returns the part that follows from the pod alone, which is all but its claims' devices."""
    labels = pod.labels
    key = (
        pod.namespace,
        labels[NAME] if NAME in labels else "",  # noqa: SIM401 (faster than `get`)
        pod.requests,
        pod.priority,
        pod.scheduler_name,
        _PREEMPTIBLE in labels and labels[_PREEMPTIBLE] == "false",
        pod.deletion_time is not None,
        pod.stand_in_of != "",
        pod.claim_refs != (),
    )
    return _shared(key)


_IN_USE: Final = WeakValueDictionary[Hashable, Charge]()
"""Charges compare by identity, which is fast. So one that is in use is never made again."""


@lru_cache(maxsize=4096)
def _shared(key: tuple[str, str, Resources, int, str, bool, bool, bool, bool]) -> Charge:
    namespace, named, requests = key[:3]
    amounts = {name: amount for name, amount in {POD_SLOTS: 1, **requests}.items() if amount}
    return _IN_USE.setdefault(key, Charge(Account(namespace, named), amounts, *key[3:]))


@lru_cache(maxsize=4096)
def with_more(charge: Charge, more: frozenset[tuple[str, int]]) -> Charge:
    larger = replace(charge, amounts={**charge.amounts, **dict(more)})
    return _IN_USE.setdefault((charge, more), larger) if more else charge


def in_namespace(namespace: str) -> Hashable:
    return "namespace", namespace


def naming(quota_name: str) -> Hashable:
    return "name", quota_name


CHARGES: Final = Tally[Charge](
    lambda pod: {charge_of(pod): 1},
    index=lambda charge: (in_namespace(charge.account.namespace), naming(charge.account.named)),
)
"""How many placed pods have each charge. The tree turns these into each quota's use."""
