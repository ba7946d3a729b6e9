"""Serves the web page's files, and the routes that the page polls."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Final, Protocol

from aiohttp import web

from scheduler.engine.scheduler import Scheduler
from scheduler.server.page_data import Json, nodes, pods
from scheduler.server.page_data import overview as lists
from scheduler.server.page_data.explanation import in_short
from scheduler.server.page_data.plugins import Plugins
from scheduler.server.page_data.status import Status
from scheduler.server.services import as_json

_Query = Mapping[str, str]
_Source = Callable[[_Query], Awaitable[Json | None]]

PRIVATE: Final = "/page/"
"""Routes under this prefix serve the page alone, and change with it."""

_FOLDER: Final = Path(__file__).with_name("page")
_TYPES: Final = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# With Trusted Types and no policy, the browser refuses to parse any string as markup.
_POLICY: Final = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


class Replica(Protocol):
    """What the page needs from the process around the engine."""

    async def status(self) -> Status: ...

    async def explain(self, uid: str) -> Json | None:
        """Returns what `berth explain -o json` would. Raises `TimeoutError` if Berth is busy."""


def add_page(app: web.Application, scheduler: Scheduler) -> None:
    plugins = Plugins(scheduler)

    async def overview(query: _Query) -> Json:
        find = query.get("find", "").lower()
        return await lists.overview(scheduler, find) | await plugins.lists(find)

    async def heat_map(query: _Query) -> Json:
        devices = await plugins.device_totals()
        return nodes.heat_map(scheduler.cache, query.get("resource", ""), devices)

    async def node(query: _Query) -> Json | None:
        name = query.get("node", "").lower()
        found = nodes.node(scheduler.cache, name)
        return found and found | {"devices": await plugins.devices_of(name)}

    async def pod(query: _Query) -> Json | None:
        name, uid = query.get("pod", "").lower(), query.get("uid", "")
        return await pods.pod(scheduler, plugins, name, uid)

    async def gang(query: _Query) -> Json | None:
        return await plugins.gang(query.get("gang", ""), query.get("find", "").lower())

    async def reservation(query: _Query) -> Json | None:
        return await pods.reservation(scheduler, plugins, query.get("reservation", "").lower())

    _add_data(app, overview, heat_map, node, pod, gang, reservation)
    for file in _FOLDER.iterdir():
        if content_type := _TYPES.get(file.suffix):
            path = "/" if file.name == "index.html" else PRIVATE + file.name
            app.router.add_get(path, partial(_serve, file.read_bytes(), content_type))
    app.on_response_prepare.append(_add_security_headers)


def add_replica(app: web.Application, replica: Replica) -> None:
    async def status(query: _Query) -> Json:
        return (await replica.status())._asdict()

    async def explanation(query: _Query) -> Json | None:
        try:
            answer = await replica.explain(query.get("uid", ""))
        except TimeoutError:
            return {"error": "The scheduler is too busy to explain the pod now."}
        return answer and in_short(answer)

    _add_data(app, status, explanation)


def _add_data(app: web.Application, *sources: _Source) -> None:
    for source in sources:
        app.router.add_get(f"{PRIVATE}data/{source.__name__}", partial(_serve_data, source))


async def _serve_data(source: _Source, request: web.Request) -> web.Response:
    return as_json(await source(request.query))


async def _serve(body: bytes, content_type: str, request: web.Request) -> web.Response:
    return web.Response(body=body, content_type=content_type, charset="utf-8")


async def _add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Applies to every route, since a browser can be pointed at any of them."""
    response.headers["Content-Security-Policy"] = _POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Cache-Control"] = "no-store"
