"""The one place that talks to the API server."""

from scheduler.kube.catch_up import CatchUp
from scheduler.kube.client import Client, connect
from scheduler.kube.election import Elector
from scheduler.kube.informer import Informer
from scheduler.kube.kopf_host.supervisor import ControllerHost
from scheduler.kube.writer import ApiWriter

__all__ = ["ApiWriter", "CatchUp", "Client", "ControllerHost", "Elector", "Informer", "connect"]
