"""Computes a request's share of a device's capacities, in thousandths of their units."""

from collections.abc import Mapping
from functools import lru_cache

from scheduler.sdk import (
    CPU,
    MAX_AMOUNT,
    MEMORY,
    Frozen,
    Quantity,
    format_quantity,
    parse_resources,
)

Share = Mapping[str, int]
"""Amounts by the name of a capacity."""


class _Range(Frozen, frozen=True):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None


class _Policy(Frozen, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: _Range | None = None


class Capacity(Frozen, frozen=True):
    value: Quantity = 0
    request_policy: _Policy = _Policy()


@lru_cache(maxsize=4096)
def amount(quantity: Quantity) -> int:
    """Returns thousandths. Negative amounts count as 0, so that a share never adds capacity."""
    return min(max(parse_resources({CPU: quantity})[CPU], 0), MAX_AMOUNT)


def as_quantity(thousandths: int) -> str:
    if thousandths % (1000 << 20):
        return format_quantity(CPU, thousandths)
    return format_quantity(MEMORY, thousandths // 1000)


def share_of(capacities: Mapping[str, Capacity], requests: Mapping[str, Quantity]) -> Share | None:
    """Returns what the requests take of each capacity, or None if the device is too small."""
    if not requests.keys() <= capacities.keys():
        return None
    share = {}
    for name, capacity in capacities.items():
        taken = _rounded_up(capacity, requests.get(name))
        if taken is None or taken > amount(capacity.value):
            return None
        share[name] = taken
    return share


def _rounded_up(capacity: Capacity, requested: Quantity | None) -> int | None:
    """Returns the least amount that covers the request and that the capacity's policy allows."""
    policy = capacity.request_policy
    if requested is None:
        return amount(capacity.value if policy.default is None else policy.default)
    wanted = amount(requested)
    if limits := policy.valid_range:
        least, step = amount(limits.min), amount(limits.step or 0) or 1
        wanted = max(wanted, least)
        wanted += -(wanted - least) % step
        return wanted if limits.max is None or wanted <= amount(limits.max) else None
    if policy.valid_values:
        return min(
            (each for each in map(amount, policy.valid_values) if each >= wanted), default=None
        )
    return wanted
