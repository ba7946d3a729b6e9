"""Amounts of resources, as people write them."""

from contextlib import suppress
from typing import Final

from scheduler.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, parse_resources

_MEBI: Final = 1 << 20
_PAGES: Final = "hugepages-"


def step_of(resource: str) -> int:
    """What a suggested request is a multiple of."""
    if resource.startswith(_PAGES):
        with suppress(ValueError):  # a pod in a file may name any size
            return max(parse_resources({resource: resource.removeprefix(_PAGES)})[resource], 1)
    return _MEBI if resource in (MEMORY, EPHEMERAL_STORAGE) else 1


def quantity(resource: str, amount: int) -> str:
    """Exact, and valid in a manifest."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and step_of(resource) > 1:
        for unit, size in (("Ti", 1 << 40), ("Gi", 1 << 30), ("Mi", _MEBI), ("Ki", 1 << 10)):
            if not amount % size:
                return f"{amount // size}{unit}"
    return str(amount)


def rounded_up(resource: str, amount: int) -> str:
    step = min(step_of(resource), _MEBI)
    return quantity(resource, amount if amount < step else -(-amount // step) * step)
