"""Fixtures and settings that every test shares."""

import logging
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants

from scheduler.sandbox import DEVICE_GATES, Sandbox

pytest_plugins = ["tests.support.failed_runs", "tests.support.parallel"]

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")
# Hypothesis also draws constants from whatever modules are loaded. A test's examples would then
# depend on the tests that ran before it, and a failure would not repeat.
mock.patch.object(providers, "_get_local_constants", Constants).start()

# A starting API server sometimes writes one like it. With this one, no test can count on luck.
STRAY_EVENT = {
    "apiVersion": "v1",
    "kind": "Event",
    "metadata": {"name": "kubernetes.stray"},
    "involvedObject": {"kind": "Service", "namespace": "default", "name": "kubernetes"},
    "reason": "ClusterIPNotAllocated",
    "message": "Repairing the Service's address",
}


@pytest.fixture(autouse=True)
def _logging_is_left_as_found():
    """Fail the test that silences the log, and not the later ones that read it."""
    yield
    levels = logging.getLogger("scheduler").level, logging.root.manager.disable
    assert levels == (logging.NOTSET, logging.NOTSET), "use `berth` from tests.support.commands"


@pytest.fixture(scope="session")
def sandbox():
    """One real control plane for the whole run. A test that writes to it asks for `cluster`."""
    with Sandbox() as sandbox:
        sandbox.api.create(STRAY_EVENT)
        yield sandbox


@pytest.fixture(scope="module")
def gated_sandbox():
    """A second control plane, with the gates for devices on, for the length of a file of tests."""
    with Sandbox(DEVICE_GATES) as sandbox:
        yield sandbox


@pytest.fixture
def cluster(sandbox):
    """The sandbox; afterwards the test's programs are ended and all its writes are undone."""
    with sandbox.scratch():
        yield sandbox
