import asyncio
from contextlib import AsyncExitStack

import pytest

from scheduler.cli.daemon import Daemon
from scheduler.server.listener import Address
from tests.support.harness import configuration
from tests.support.kubectl import minor_version
from tests.support.proxy import Proxy
from tests.support.waiting import eventually


@pytest.fixture
def proxy(cluster):
    """Name it before `start_daemon`, so that it outlives the daemon."""
    with Proxy(cluster) as proxy:
        yield proxy


@pytest.fixture
async def start_daemon(cluster):
    """Runs the daemon in this process, where a test can add plugins and look into the cache."""

    async def start(kubeconfig=cluster.kubeconfig, port=0, **options):
        daemon = Daemon(configuration(**options), kubeconfig, Address("127.0.0.1", port))
        task = asyncio.create_task(daemon.run())
        stack.push_async_callback(asyncio.wait_for, task, 30)
        stack.callback(daemon.stop)
        await eventually(lambda: daemon.is_ready or task.done(), "the daemon to sync")
        return daemon.scheduler

    async with AsyncExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def device_api(sandbox):
    """For end-to-end tests of devices, which `make versions` cannot run on older Kubernetes."""
    if minor_version(sandbox) < 34:
        pytest.skip("resource.k8s.io/v1 came in Kubernetes 1.34")
