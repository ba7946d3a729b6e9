"""Checks new pods that set `nodeName`. They bypass the scheduler, so no table lists them."""

from collections.abc import Iterator

from scheduler.cache.cache import Cache
from scheduler.offline.admission.inventory import Inventory
from scheduler.offline.omissions import Omission
from scheduler.sdk import POD_SLOTS


def unscheduled(inventory: Inventory, cache: Cache) -> Iterator[Omission]:
    """Reports such pods. A bare pod usually describes a running pod, so it needs only its node."""
    view = cache.unheld
    for key, entry in inventory.with_node_name.items():
        manifest = inventory.objects.get(key)
        if not (manifest and (name := manifest["spec"].get("nodeName"))):
            continue  # the pod was replaced, drained or rescheduled
        title, pod = entry.title, cache.pod(manifest["metadata"]["uid"])
        names_it = f"{title} has the `nodeName` {name}"
        if view.node(name) is None:
            yield Omission("pods", title, f"{names_it}, and the files have no such node.")
        elif pod and entry.manifest["kind"] != "Pod":
            if short := [each for each in (*pod.requests, POD_SLOTS) if view.free(name, each) < 0]:
                yield Omission("pods", title, f"{names_it}, which has too little {short[0]}.")
            else:
                yield Omission("object", title, f"{names_it}, so only its requests were checked.")
