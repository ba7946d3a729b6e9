"""Helpers for requests, host ports and quantities."""

from typing import Final

from scheduler.sdk import CPU, POD_SLOTS, Pod, Resources

_BINARY: Final = (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))


def requested(requests: Resources, resource: str) -> int:
    return requests.get(resource, 1 if resource == POD_SLOTS else 0)


def ports_clash(one: Pod, other: Pod) -> bool:
    return any(
        (ours.port, ours.protocol) == (theirs.port, theirs.protocol)
        and (ours.ip == theirs.ip or "0.0.0.0" in (ours.ip, theirs.ip))
        for ours in one.host_ports
        for theirs in other.host_ports
    )


def quantities(amounts: Resources) -> dict[str, str]:
    return {name: _quantity(name, amount) for name, amount in amounts.items()}


def _quantity(resource: str, amount: int) -> str:
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    is_bytes = resource.endswith(("memory", "storage")) or resource.startswith("hugepages-")
    for suffix, unit in _BINARY if is_bytes and amount else ():
        if amount % unit == 0:
            return f"{amount // unit}{suffix}"
    return str(amount)
