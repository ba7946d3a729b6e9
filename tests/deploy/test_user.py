"""Berth as a container's user: no passwd entry, no environment and no place to write."""

import subprocess
import sys

import pytest

from tests.support import containers
from tests.support.helm import allows, install
from tests.support.waiting import wait_until

ASSIGNED = 1_000_680_000  # from a range such as OpenShift gives a namespace
LISTENER = """
from scheduler.sdk import Kind, Object, Plugin, controller, decoder_for

ACCOUNTS = Kind("v1", "ServiceAccount", "serviceaccounts", decoder_for(Object))

class Listener(Plugin):
    watches = (ACCOUNTS,)

    @controller(ACCOUNTS)
    def changed(self, name, **_):
        print("the controller heard of", name, flush=True)
"""
PROBE = """
import os, pwd, sys
print(os.getuid(), os.getuid() in [each.pw_uid for each in pwd.getpwall()])
print(os.environ.keys() - {"LC_CTYPE"})  # which Python sets itself
print([path for path in sys.argv[1:] if os.access(path, os.W_OK)])
"""


def test_the_confinement_is_real(tmp_path):
    command = [sys.executable, "-c", PROBE, "/", "/tmp", tmp_path, sys.prefix]
    output = subprocess.check_output(containers.confined(command, ASSIGNED, {}), text=True)
    assert output.splitlines() == [f"{ASSIGNED} False", "set()", "[]"]


@pytest.mark.parametrize(
    "context", [{}, {"runAsUser": ASSIGNED}], ids=["the image's user", "an assigned one"]
)
def test_controllers_run(cluster, tmp_path, context):
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "Listener"}]}}}
    values = {"plugins": {"listener.py": LISTENER}, "config": {"profiles": [profile]}}
    rule = {"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["list", "watch"]}
    install(cluster, values | {"podSecurityContext": context, "rbac": {"extraRules": [rule]}})
    wait_until(lambda: allows(cluster, "list", "nodes"), "the role to count")
    [berth] = containers.run(cluster, [containers.create_pod(cluster, "berth", "one")], tmp_path)
    wait_until(lambda: "controller" in berth.output(), "a word from the controllers", 60)
    assert "controllers stopped" not in berth.output()
    assert "the controller heard of" in berth.output()
    assert berth.stop(grace=35) == 0
