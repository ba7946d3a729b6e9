"""All communication with the API server goes through this package.

Requests go through kubernetes_asyncio's `ApiClient`. Bindings, Events and writes to ResourceClaims
use that client's aiohttp session directly, which costs less CPU. Bodies stay bytes until msgspec
decodes them, so the library's model classes are not used.

kopf runs its own watches with the same credentials. It is too slow to watch pods or nodes.
"""

from scheduler.kube.client.client import Client, connect
from scheduler.kube.informer.informer import Informer, log_absent_kinds
from scheduler.kube.kopf_host.supervisor import ControllerHost
from scheduler.kube.leader.catch_up import CatchUp
from scheduler.kube.leader.election import Elector
from scheduler.kube.loop_thread import LoopThread
from scheduler.kube.writers.writer import ApiWriter

__all__ = [
    "ApiWriter",
    "CatchUp",
    "Client",
    "ControllerHost",
    "Elector",
    "Informer",
    "LoopThread",
    "connect",
    "log_absent_kinds",
]
