"""The one place that talks to the API server."""

from scheduler.kube.client.client import Client, connect
from scheduler.kube.informer.informer import Informer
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
]
