"""Koordinator's debug switches, which change what is logged without a restart."""

from typing import Final

from aiohttp import web

from scheduler.engine.recorder import Recorder

_TRUTH: Final = {
    **dict.fromkeys(["1", "t", "T", "true", "TRUE", "True"], True),
    **dict.fromkeys(["0", "f", "F", "false", "FALSE", "False"], False),
}


def add_flags(app: web.Application, recorder: Recorder) -> None:
    async def scores(request: web.Request) -> web.Response:
        value = await _value(request)
        if not (value.isascii() and value.isdecimal() and len(value) < 10):
            raise web.HTTPBadRequest(text="send how many nodes to log, or 0 for none\n")
        recorder.scores_to_log = int(value)
        return web.Response(text=f"successfully set debugTopNScores to {value}\n")

    async def filters(request: web.Request) -> web.Response:
        value = await _value(request)
        if value not in _TRUTH:
            raise web.HTTPBadRequest(text="send true or false\n")
        recorder.logs_filters = _TRUTH[value]
        return web.Response(text=f"successfully set debugFilterFailure to {value}\n")

    app.router.add_put("/debug/flags/s", scores)
    app.router.add_put("/debug/flags/f", filters)


async def _value(request: web.Request) -> str:
    return (await request.read()).decode(errors="replace").strip()
