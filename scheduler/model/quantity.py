"""Kubernetes quantities, as exact integers."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Final

from scheduler.model.frozen import freeze

CPU: Final = "cpu"
"""A resource, in millicores."""
MEMORY: Final = "memory"
"""A resource, in bytes."""
EPHEMERAL_STORAGE: Final = "ephemeral-storage"
"""A resource, in bytes."""
POD_SLOTS: Final = "pods"
"""The resource of which every pod takes one."""

Quantity = str | int | float
"""An amount such as `500m`."""
Resources = Mapping[str, int]
"""Amounts by resource name.

They are millicores for cpu, and whole units, such as bytes, for the rest.
"""

NANO: Final = 10**9

# Far beyond int64, so that a huge amount stays huge, yet `1e999999999` costs nothing to read.
_LARGEST: Final = 10**40 * NANO
_LARGEST_BINARY: Final = (2**63 - 1) * NANO  # where Kubernetes caps `8Ei` and up
_LONGEST_TEXT: Final = 1000

_SYNTAX = re.compile(
    r"(?P<sign>[+-]?)(?=\.?[0-9])(?P<whole>[0-9]*)(?:\.(?P<fraction>[0-9]*))?"
    r"(?:(?P<binary>[KMGTPE]i)|[eE](?P<exponent>[+-]?[0-9]+)|(?P<decimal>[numkMGTPE]?))"
)
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {None: 0, "Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}


@lru_cache(maxsize=4096, typed=True)
def to_nanos(quantity: Quantity) -> int:
    """A quantity in billionths of its unit, the API's own precision, rounded away from zero."""
    text = str(quantity).strip()
    match = _SYNTAX.fullmatch(text) if len(text) <= _LONGEST_TEXT else None
    if match is None:
        raise ValueError(f"{text[:40]!r} is not a quantity; write it like 500m, 2, 1.5Gi or 1e3")
    fraction = match["fraction"] or ""
    digits = int(match["whole"] + fraction) << _BINARY[match["binary"]]
    exponent = int(match["exponent"] or _DECIMAL[match["decimal"] or ""]) + 9 - len(fraction)
    scale: int = 10 ** min(abs(exponent), 2 * _LONGEST_TEXT)
    largest = _LARGEST_BINARY if match["binary"] else _LARGEST
    nanos = min(digits * scale if exponent >= 0 else -(-digits // scale), largest)
    return -nanos if match["sign"] == "-" else nanos


def from_nanos(resource: str, nanos: int) -> int:
    """Rounds up to the resource's unit."""
    return -(-nanos // (NANO // 1000 if resource == CPU else NANO))


def parse_resources(quantities: Mapping[str, Quantity]) -> Resources:
    """Converts quantities to integers.

    It turns `{"cpu": "1.5", "memory": "1Ki"}` into `{"cpu": 1500, "memory": 1024}`.
    """
    return freeze({name: from_nanos(name, to_nanos(value)) for name, value in quantities.items()})


def format_quantity(resource: str, amount: int) -> str:
    """Formats an amount, such as `1500m`."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    is_bytes = resource.endswith(("memory", "storage")) or resource.startswith("hugepages-")
    for unit in ("Ti", "Gi", "Mi", "Ki") if is_bytes and amount else ():
        if amount % (1 << _BINARY[unit]) == 0:
            return f"{amount >> _BINARY[unit]}{unit}"
    return str(amount)


def is_extended(resource: str) -> bool:
    """Whether the resource is a vendor's, such as `nvidia.com/gpu`."""
    return "/" in resource and "kubernetes.io/" not in resource
