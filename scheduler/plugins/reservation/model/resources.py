"""Helpers for requests, host ports and quantities."""

from scheduler.sdk import POD_SLOTS, Pod, Resources, format_quantity


def requested(requests: Resources, resource: str) -> int:
    return requests.get(resource, 1 if resource == POD_SLOTS else 0)


def ports_clash(one: Pod, other: Pod) -> bool:
    return any(ours.overlaps(theirs) for ours in one.host_ports for theirs in other.host_ports)


def quantities(amounts: Resources) -> dict[str, str]:
    return {name: format_quantity(name, amount) for name, amount in amounts.items()}
