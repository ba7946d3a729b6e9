import asyncio
import json
import logging
from contextlib import AsyncExitStack

import pytest

from scheduler.kube import ApiWriter, connect
from scheduler.model.decode import decode_pod
from scheduler.sandbox import manifests
from tests.support.proxy import Proxy


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster) as proxy:
        yield proxy


@pytest.fixture
async def client(proxy):
    async with connect(proxy.kubeconfig) as client:
        yield client


@pytest.fixture
async def enter():
    """Opens a client that is closed only after what runs in the `background` has ended."""
    async with AsyncExitStack() as stack:
        yield stack.enter_async_context


@pytest.fixture
async def background(client, enter):
    """Starts a coroutine that runs until the test ends, and fails the test if it raised."""
    tasks = []

    def start(coroutine):
        tasks.append(asyncio.create_task(coroutine))

    yield start
    for task in tasks:
        task.cancel()
    for result in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(result, Exception):
            raise result


@pytest.fixture
async def writer(client, background):
    writer = ApiWriter(client)
    background(writer.run())
    return writer


@pytest.fixture
def new_pod(cluster):
    def create(name="web", **fields):
        return decode_pod(json.dumps(cluster.api.create(manifests.pod(name, **fields))).encode())

    return create


@pytest.fixture
def stored(cluster):
    """A pod as the API server has it now."""
    return lambda name="web": cluster.api.get(f"/api/v1/namespaces/default/pods/{name}")


@pytest.fixture
def warnings(caplog):
    caplog.set_level(logging.INFO, "scheduler.kube")
    return lambda: [
        record.getMessage()
        for record in caplog.records
        if record.levelno >= logging.WARNING and record.name.startswith("scheduler.kube")
    ]
