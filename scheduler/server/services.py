"""The routes that plugins bring to the debug port."""

import dataclasses
import inspect
import json
import logging
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Final

import msgspec
import numpy as np
from aiohttp import web

from scheduler.engine.framework.attachments import Service
from scheduler.engine.tasks import within
from scheduler.sdk import Node, Pod

log = logging.getLogger(__name__)

TIMEOUT: Final = 10
_ROOT: Final = "/apis/v1/plugins"


def add_services(app: web.Application, services: Iterable[Service]) -> None:
    for service in services:
        app.router.add_get(f"{_ROOT}/{service.plugin}/{service.route}", partial(_serve, service))


async def call(service: Service, arguments: Mapping[str, str]) -> Any:
    answer = service.function(**arguments)
    return await within(TIMEOUT, answer, TimeoutError) if inspect.isawaitable(answer) else answer


def as_json(answer: object) -> web.Response:
    return web.json_response(text=json.dumps(answer, default=_plain, allow_nan=False))


async def _serve(service: Service, request: web.Request) -> web.Response:
    try:
        answer = await call(service, request.match_info)
        if answer is None:
            what = "/".join(request.match_info.values()) or service.route
            return web.json_response({"message": f"cannot find {what}"}, status=404)
        return as_json(answer)
    except (Exception, SystemExit) as error:
        log.exception("the service %s of plugin %s failed", service.route, service.plugin)
        message = f'plugin "{service.plugin}": {type(error).__name__}: {error}'
        return web.json_response({"message": message}, status=500)


def _plain(value: object) -> object:
    match value:
        case Pod() | Node():
            return str(value)  # its manifest may hold secrets, in environment values
        case Mapping():
            return dict(value)
        case msgspec.Struct():
            return {f.encode_name: getattr(value, f.name) for f in msgspec.structs.fields(value)}
        case np.ndarray() | np.generic():
            return value.tolist()
        case Iterable() if not isinstance(value, bytes):
            return list(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"{type(value).__name__} has no form in JSON")
