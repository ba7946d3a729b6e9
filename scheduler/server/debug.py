"""The debug API, which shows the scheduler's own state. It is off unless asked for."""

from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler

from scheduler.engine.framework.attachments import services
from scheduler.engine.scheduler import Scheduler
from scheduler.server import web_page
from scheduler.server.flags import add_flags
from scheduler.server.services import add_services
from scheduler.server.state import add_state


def debug_routes(scheduler: Scheduler) -> web.Application:
    async def listing(request: web.Request) -> web.Response:
        paths: dict[str, list[str]] = {}
        for route in app.router.routes():
            if route.resource and route.method != "HEAD":
                paths.setdefault(route.method, []).append(route.resource.canonical)
        return web.json_response({method: _public(each) for method, each in paths.items()})

    app = web.Application(middlewares=[_refuse_cross_site])
    app.router.add_get("/apis/v1/__services__", listing)
    add_state(app, scheduler)
    add_flags(app, scheduler.recorder)
    add_services(app, services(scheduler.plugins))
    web_page.add_page(app, scheduler)
    return app


def _public(paths: list[str]) -> list[str]:
    return sorted(path for path in paths if not path.startswith(web_page.PRIVATE))


@web.middleware
async def _refuse_cross_site(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuses DNS rebinding and cross-origin requests, by which a web page could reach the port."""
    if not _is_plain_address(request):
        message = "reach the debug port by its address or as localhost"
    elif request.headers.get("Origin", f"http://{request.host}") != f"http://{request.host}":
        message = "the debug port does not serve other sites' pages"
    else:
        return await handler(request)
    return web.json_response({"message": message}, status=403)


def _is_plain_address(request: web.Request) -> bool:
    try:
        return request.url.host == "localhost" or bool(ip_address(request.url.host or ""))
    except ValueError:
        return False
