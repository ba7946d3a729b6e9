"""A small extender, for names or whole nodes. It is a program, with its port as the argument."""

import sys

import msgspec
import uvloop
from aiohttp import web

from scheduler.sandbox.ports import HOST

_MOST_REQUEST_BYTES = 2**28


class _Metadata(msgspec.Struct):
    name: str


class _Node(msgspec.Struct):
    metadata: _Metadata


class _NodeList(msgspec.Struct):
    items: list[msgspec.Raw]


class _Request(msgspec.Struct, rename="pascal"):
    nodes: _NodeList | None
    node_names: list[str] | None

    def names(self) -> list[str]:
        if self.nodes:
            return [_decode_node(each).metadata.name for each in self.nodes.items]
        return self.node_names or []


_decode = msgspec.json.Decoder(_Request).decode
_decode_node = msgspec.json.Decoder(_Node).decode


async def _filter(request: web.Request) -> web.Response:
    offer = _decode(await request.read())
    names = offer.names()
    failed = {name: "no licence" for name in names if name.endswith("0")}
    if not offer.nodes:
        return _reply({"NodeNames": [n for n in names if n not in failed], "FailedNodes": failed})
    kept = [node for node, name in zip(offer.nodes.items, names, strict=True) if name not in failed]
    return _reply({"Nodes": {"metadata": {}, "items": kept}, "FailedNodes": failed})


async def _prioritize(request: web.Request) -> web.Response:
    names = _decode(await request.read()).names()
    return _reply([{"Host": name, "Score": int(name[-1]) // 5} for name in names])


def _reply(answer: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(answer), content_type="application/json")


if __name__ == "__main__":
    app = web.Application(client_max_size=_MOST_REQUEST_BYTES)
    app.add_routes([web.post("/filter", _filter), web.post("/prioritize", _prioritize)])
    web.run_app(
        app, host=HOST, port=int(sys.argv[1]), access_log=None, loop=uvloop.new_event_loop()
    )
