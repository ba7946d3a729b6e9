"""The most that the API server allows: a binder that decides nothing and watches nothing.

It deals the pending pods out to the nodes in turn, and writes their Events after the last bind,
with Berth's client and as many requests in flight. Its argument is a kubeconfig.
"""

import asyncio
import itertools
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Final

import msgspec
import uvloop

from scheduler.engine.binding.cycle import MOST_BINDINGS_SENT
from scheduler.kube.client.client import Client, connect
from scheduler.kube.writers.events import EVENTS_IN_FLIGHT
from scheduler.sandbox.api import Object

READY: Final = "ready to bind"

_PODS: Final = "/api/v1/namespaces/default/pods"
_EVENTS: Final = "/apis/events.k8s.io/v1/namespaces/default/events"


async def _run(kubeconfig: Path) -> None:
    async with connect(kubeconfig) as client:
        nodes, pods = await _list(client, "/api/v1/nodes"), await _list(client, _PODS)
        places = list(zip(pods, itertools.cycle(node["name"] for node in nodes)))
        binds = [(f"{_PODS}/{pod['name']}/binding", _binding(pod, node)) for pod, node in places]
        events = [(_EVENTS, _event(pod, node)) for pod, node in places]
        print(READY, flush=True)
        await _post_all(client, binds, MOST_BINDINGS_SENT)
        await _post_all(client, events, EVENTS_IN_FLIGHT)
        await asyncio.Event().wait()  # like a scheduler, it stays until it is ended


async def _list(client: Client, path: str) -> list[Object]:
    page = msgspec.json.decode(await client.list_page(f"{path}?resourceVersion=0"))
    return [{key: each["metadata"][key] for key in ("name", "uid")} for each in page["items"]]


async def _post_all(client: Client, requests: Iterable[tuple[str, Object]], at_once: int) -> None:
    left = iter(requests)

    async def work() -> None:
        for path, body in left:
            await client.request("POST", path, body)

    await asyncio.gather(*(work() for _ in range(at_once)))


def _binding(pod: Object, node: str) -> Object:
    target = {"kind": "Node", "name": node}
    return {"apiVersion": "v1", "kind": "Binding", "metadata": pod, "target": target}


def _event(pod: Object, node: str) -> Object:
    return {
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": pod["name"]},
        "eventTime": time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime()),
        "reportingController": "ceiling",
        "reportingInstance": "ceiling",
        "type": "Normal",
        "reason": "Scheduled",
        "action": "Binding",
        "note": f"Successfully assigned default/{pod['name']} to {node}",
        "regarding": {"apiVersion": "v1", "kind": "Pod", "namespace": "default", **pod},
    }


if __name__ == "__main__":
    uvloop.run(_run(Path(sys.argv[1])))
