"""Routes that show the cache, the queue and recent attempts. None shows a manifest."""

from collections import Counter
from typing import Final

from aiohttp import web

from scheduler.engine.scheduler import Scheduler
from scheduler.explain import summary
from scheduler.sdk import paced
from scheduler.server.page_data.nodes import held_pod
from scheduler.server.page_data.overview import waiting_pod
from scheduler.server.page_data.references import reference
from scheduler.server.page_data.search import pod_named

MOST_LISTED: Final = 5000


def add_state(app: web.Application, scheduler: Scheduler) -> None:
    state = _State(scheduler)
    app.router.add_get("/apis/v1/nodes/{name}", state.node)
    app.router.add_get("/apis/v1/pods/{namespace}/{name}/attempts", state.attempts)
    app.router.add_get("/apis/v1/queue", state.queue)
    app.router.add_get("/apis/v1/waiting-pods", state.waiting_pods)


class _State:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    async def node(self, request: web.Request) -> web.Response:
        name, cluster = request.match_info["name"], self._scheduler.cache
        found = cluster.node(name)
        if found is None:
            return web.json_response({"message": f"cannot find node {name}"}, status=404)
        remaining = {resource: cluster.free(name, resource) for resource in found.allocatable}
        requested = {r: n - cluster.unheld.free(name, r) for r, n in found.allocatable.items()}
        return web.json_response(
            {
                "allocatable": found.allocatable,
                "requested": requested,
                "remaining": remaining,
                "pods": sorted(map(str, cluster.pods_on(name))),
                "holds": list(map(held_pod, cluster.holds_on(name))),
            }
        )

    async def attempts(self, request: web.Request) -> web.Response:
        pod = "{namespace}/{name}".format_map(request.match_info)
        present = await pod_named(self._scheduler, pod)
        records = self._scheduler.recorder.ring.of(pod)
        if records := [each for each in records if each.uid == (present or records[-1]).uid]:
            return web.json_response({"items": [summary.as_json(each) for each in records[-100:]]})
        return web.json_response({"message": f"no recent attempt for pod {pod}"}, status=404)

    async def queue(self, request: web.Request) -> web.Response:
        queue = self._scheduler.queue
        entries = list(queue)
        items = [
            {
                **reference(entry.pod),
                "profile": entry.pod.scheduler_name,
                "priority": entry.pod.priority,
                "state": entry.state,
                "attempts": entry.attempts,
                "waitsOn": sorted(filter(None, entry.listens_to)),
                "nominatedNode": queue.nominations.node_of(entry.pod) or None,
            }
            async for entry in paced(entries[:MOST_LISTED])
        ]
        return web.json_response({"counts": Counter(e.state for e in entries), "items": items})

    async def waiting_pods(self, request: web.Request) -> web.Response:
        items = list(map(waiting_pod, self._scheduler.bindings.waiting_pods()))
        return web.json_response({"items": items})
