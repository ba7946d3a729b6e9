"""Computes what a pod costs its quota, independently of the tree. `claims.py` adds devices."""

import secrets
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Final, NamedTuple
from weakref import WeakValueDictionary

from scheduler.plugins.elastic_quota.objects import PREFIX
from scheduler.sdk import POD_SLOTS, Pod, Resources, Tally

NAME: Final = f"{PREFIX}name"
PREEMPTIBLE: Final = f"{PREFIX}preemptible"


class Account(NamedTuple):
    """The fields of a pod that select its quota."""

    namespace: str
    named: str
    """The quota that the pod's label names, if any."""


@dataclass(frozen=True, eq=False)
class Charge:
    """Everything that quotas read from a pod, except its age. Equal pods share one instance."""

    account: Account
    amounts: Resources
    priority: int
    scheduler_name: str
    non_preemptible: bool
    is_leaving: bool
    is_stand_in: bool
    has_claims: bool
    mark: int = field(default_factory=lambda: secrets.randbits(48), init=False)
    """A random number. The sum of the marks serves as a hash of a set of placed pods."""


def charge_of(pod: Pod) -> Charge:
    """Returns the pod's charge without the devices of its claims."""
    labels = pod.labels
    key = (
        pod.namespace,
        labels[NAME] if NAME in labels else "",  # noqa: SIM401 (faster than `get`)
        pod.requests,
        pod.priority,
        pod.scheduler_name,
        PREEMPTIBLE in labels and labels[PREEMPTIBLE] == "false",
        pod.deletion_time is not None,
        pod.stand_in_of != "",
        pod.claim_refs != (),
    )
    return _shared(key)


_IN_USE: Final = WeakValueDictionary[Hashable, Charge]()
"""Interns the charges, so that they can be compared by identity, which is fast."""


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
"""The number of placed pods with each charge. The tree sums them into each quota's use."""
