"""The web page: its files, and the routes that it polls."""

from functools import partial
from pathlib import Path
from typing import Final

from aiohttp import web

from scheduler.engine.scheduler import Scheduler
from scheduler.server import page_data
from scheduler.server.pending import pending_groups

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


def add_page(app: web.Application, scheduler: Scheduler) -> None:
    async def overview(request: web.Request) -> web.Response:
        find = request.query.get("find", "")
        pending = await pending_groups(scheduler, find)
        return web.json_response({**page_data.overview(scheduler, find), "pending": pending})

    async def nodes(request: web.Request) -> web.Response:
        resource = request.query.get("resource", "")
        return web.json_response(page_data.heat_map(scheduler.cache, resource))

    async def node(request: web.Request) -> web.Response:
        return web.json_response(page_data.node(scheduler.cache, request.query.get("node", "")))

    async def pod(request: web.Request) -> web.Response:
        name, node_name = request.query.get("pod", ""), request.query.get("node", "")
        return web.json_response(page_data.pod(scheduler, name, node_name))

    for handler in (overview, nodes, node, pod):
        app.router.add_get(f"{PRIVATE}data/{handler.__name__}", handler)
    for file in _FOLDER.iterdir():
        if content_type := _TYPES.get(file.suffix):
            path = "/" if file.name == "index.html" else PRIVATE + file.name
            app.router.add_get(path, partial(_serve, file.read_bytes(), content_type))
    app.on_response_prepare.append(_add_security_headers)


async def _serve(body: bytes, content_type: str, request: web.Request) -> web.Response:
    return web.Response(body=body, content_type=content_type, charset="utf-8")


async def _add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Applies to every route, since a browser can be pointed at any of them."""
    response.headers["Content-Security-Policy"] = _POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Cache-Control"] = "no-store"
