"""Reads gangs, Reservations, quotas and devices from the debug services of their plugins.

Each part is None if its plugin is off, and `{"error": ...}` if its service fails.
"""

import logging
from collections.abc import Callable
from typing import Any, Final

from scheduler.engine.framework.attachments import services
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.scheduler import Scheduler
from scheduler.sdk import AboutPod, Pod, paced
from scheduler.server.page_data import Json
from scheduler.server.services import call

log = logging.getLogger(__name__)

GANGS: Final = "Coscheduling"
RESERVATIONS: Final = "Reservation"
_QUOTAS: Final = "ElasticQuota"
_DEVICES: Final = "DynamicResources"

MOST_ROWS: Final = 20
MOST_QUOTAS: Final = 60
MOST_DETAILS: Final = 256
"""How many of a gang's members, or of a node's devices, are shown."""
MOST_CLAIMS: Final = 16
_WAITING: Final = ("Pending", "Waiting")


class Plugins:
    def __init__(self, scheduler: Scheduler) -> None:
        self._profiles = scheduler.profiles
        self._services = {(each.plugin, each.route): each for each in services(scheduler.plugins)}

    async def lists(self, find: str) -> Json:
        """Returns the first few objects whose names contain `find`, with waiting objects first."""
        return {
            "gangs": await self._list(
                GANGS, "gangs", find, "gang", lambda each: each["members"]["pending"]
            ),
            "reservations": await self._list(
                RESERVATIONS, "reservations", find, "name", lambda e: e["phase"] in _WAITING
            ),
            "quotas": await self._quotas(find),
        }

    async def gang(self, name: str, find: str) -> Json | None:
        """Returns the gang, with its unplaced members first."""
        namespace, _, own = name.partition("/")
        gang = await self._ask(GANGS, "gang/{namespace}/{name}", namespace=namespace, name=own)
        if gang is None or "error" in gang:
            return gang
        members = gang["pods"]
        if find not in name.lower():  # a search for the gang's own name shows all members
            members = [each for each in members if find in each["pod"]]
        members.sort(key=lambda each: (bool(each["node"]), len(each["pod"]), each["pod"]))
        return gang | {"pods": _first(members, MOST_DETAILS)}

    async def reservation(self, name: str) -> Json | None:
        return await self._ask(RESERVATIONS, "reservation/{name}", name=name)

    async def device_totals(self) -> Json | None:
        return await self._ask(_DEVICES, "nodes")

    async def devices_of(self, node_name: str) -> Json | None:
        """Returns the node's devices. If the list must be cut, devices in use come first."""
        found = await self._ask(_DEVICES, "nodes/{name}", name=node_name)
        if found is None or "error" in found:
            return found
        devices = found["items"]
        if len(devices) > MOST_DETAILS:
            devices.sort(key=lambda each: not each["holders"])
        return found | _first(devices, MOST_DETAILS)

    async def claims_of(self, pod: Pod) -> Json:
        """Returns the pod's claims.

        A missing claim has only a name, which is "" before creation.
        """
        items = []
        for name in (each.name for each in pod.claim_refs[:MOST_CLAIMS]):
            route = "claims/{namespace}/{name}"
            found = await self._ask(_DEVICES, route, namespace=pod.namespace, name=name)
            items.append({"name": name, **(found or {})})
        return {"count": len(pod.claim_refs), "items": items}

    async def links_of(self, pod: Pod) -> Json:
        """Returns the names of the pod's gang and of its Reservation."""
        links = {}
        for plugin, field in (GANGS, "gang"), (RESERVATIONS, "reservation"):
            hooks = (each.explain.get(plugin) for each in self._profiles.values())
            if hook := next(filter(None, hooks), None):
                try:
                    links[field] = getattr(await hook.awaited(AboutPod(pod)), field, "")
                except HookError as error:
                    hook.log_once(error)
        return links

    async def _list(
        self, plugin: str, route: str, find: str, name: str, waits: Callable[[Json], object]
    ) -> Json | None:
        answer = await self._ask(plugin, route)
        if answer is None or "error" in answer:
            return answer
        found = [each async for each in paced(answer["items"]) if find in each[name].lower()]
        return _first(sorted(found, key=lambda each: not waits(each)), MOST_ROWS)

    async def _quotas(self, find: str) -> Json | None:
        """Returns the matching quotas and their ancestors.

        A large tree loses its deepest levels.
        """
        answer = await self._ask(_QUOTAS, "quotas")
        if answer is None or "error" in answer:
            return answer
        wanted: set[str] = set()
        async for each in paced(reversed(answer["items"])):  # children before their parents
            names = f"{each['namespace']}/{each['name']}", *each["namespaces"]
            if each["uid"] in wanted or any(find in name for name in names):
                wanted |= {each["uid"], each["parent"]}
        found = [each for each in answer["items"] if each["uid"] in wanted]
        ranked = sorted(found, key=lambda e: (e["depth"], not (e["problems"] or e["pendingPods"])))
        shown = {each["uid"] for each in ranked[:MOST_QUOTAS]}
        return {"count": len(found), "items": [each for each in found if each["uid"] in shown]}

    async def _ask(self, plugin: str, route: str, **arguments: str) -> Json | None:
        if (service := self._services.get((plugin, route))) is None:
            return None
        try:
            answer: Json | list[Any] | None = await call(service, arguments)
        except Exception as error:
            log.exception("the service %s of plugin %s failed", route, plugin)
            return {"error": f"{plugin} gave no answer: {error!r}"}
        return {"items": answer} if isinstance(answer, list) else answer


def _first(items: list[Json], most: int) -> Json:
    return {"count": len(items), "items": items[:most]}
