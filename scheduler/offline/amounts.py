"""Formats amounts of resources, such as `500m` and `2Gi`."""

from contextlib import suppress
from typing import Final

from scheduler.model.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    MEMORY,
    format_quantity,
    parse_resources,
)

_MEBI: Final = 1 << 20
_PAGES: Final = "hugepages-"
_UNITS: Final = {"Ti": 1 << 40, "Gi": 1 << 30, "Mi": _MEBI, "Ki": 1 << 10}


def step_of(resource: str) -> int:
    """Returns the unit to which a suggested request is rounded, such as 1Mi for memory."""
    if resource.startswith(_PAGES):
        with suppress(ValueError):  # a pod in a file may name any size
            return max(parse_resources({resource: resource.removeprefix(_PAGES)})[resource], 1)
    return _MEBI if resource in (MEMORY, EPHEMERAL_STORAGE) else 1


def rounded_up(resource: str, amount: int) -> str:
    step = min(step_of(resource), _MEBI)
    return format_quantity(resource, amount if amount < step else -(-amount // step) * step)


def approximate(resource: str, amount: int) -> str:
    """Returns a short form for tables, such as `1.25` cpus or `7.5Gi`."""
    if resource == CPU:
        return _number(amount / 1000, 2)
    for unit, size in _UNITS.items() if amount >= _MEBI and _is_bytes(resource) else ():
        if amount >= size:
            return _number(amount / size, 1) + unit
    return f"{amount:,}"


def _is_bytes(resource: str) -> bool:
    return resource in (MEMORY, EPHEMERAL_STORAGE) or resource.startswith(_PAGES)


def _number(value: float, decimals: int) -> str:
    return f"{value:,.{decimals}f}".rstrip("0").removesuffix(".")
