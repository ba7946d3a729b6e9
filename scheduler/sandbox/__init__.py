"""A real etcd and kube-apiserver on loopback, for the demo, the tests and the benchmarks."""

from scheduler.sandbox.api import Api, Watch
from scheduler.sandbox.control_plane import DEVICE_GATES, Sandbox
from scheduler.sandbox.errors import SandboxError
from scheduler.sandbox.processes import Process

__all__ = ["DEVICE_GATES", "Api", "Process", "Sandbox", "SandboxError", "Watch"]
