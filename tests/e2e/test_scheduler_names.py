"""Two Berths never schedule under one name, however each was started."""

import math
import signal
import subprocess
import sys

import pytest

from scheduler.sandbox.manifests import node, pod
from tests.support.kubectl import node_of
from tests.support.leases import BRIEF_LEASE, LONG_LEASE, NAME_LEASES
from tests.support.proxy import Answer, Proxy
from tests.support.waiting import wait_until


def confined_to(node_name, *names, **election):
    """A configuration whose pods show which Berth placed them."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    rule = [{"name": "NodeAffinity", "args": {"addedAffinity": required}}]
    profiles = [{"schedulerName": name, "pluginConfig": rule} for name in names]
    return {"profiles": profiles, "leaderElection": LONG_LEASE | election}


def place(cluster, prefix, scheduler_name="berth"):
    """Returns the nodes that twenty new pods get."""
    names = [f"{prefix}-{number}" for number in range(20)]
    cluster.api.create_all(pod(name, scheduler_name=scheduler_name) for name in names)
    return {wait_until(lambda name=name: node_of(cluster, name), "a bind") for name in names}


@pytest.fixture(autouse=True)
def _nodes(cluster):
    cluster.api.create_all([node("first"), node("second")])


@pytest.mark.parametrize(
    "election",
    [{"resourceNamespace": "kube-node-lease"}, {"leaderElect": False}],
    ids=["beside a release", "beside another laptop"],
)
def test_a_bare_run_refuses_and_says_who_holds_the_name(cluster, election):
    cluster.berth(confined_to("first", "berth", **election))
    assert place(cluster, "before") == {"first"}
    holder = cluster.api.get(f"{NAME_LEASES}/berth.berth")["spec"]["holderIdentity"]
    cluster.api.create(pod("tempting", nodeSelector={"kubernetes.io/hostname": "second"}))
    flags = ["--kubeconfig", cluster.kubeconfig, "--listen", "127.0.0.1:0"]
    command = [sys.executable, "-m", "scheduler", "run", *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(f"Error: {holder}")
    assert "holds the scheduler name 'berth'" in result.stderr.splitlines()[-1]
    assert not node_of(cluster, "tempting")


def test_a_release_with_another_lease_stands_by_until_the_name_is_free(cluster):
    """This is also an upgrade that renames the Lease."""
    old = cluster.berth(confined_to("first", "berth", resourceName="old"))
    assert place(cluster, "alone") == {"first"}
    new = cluster.berth(confined_to("second", "batch", "berth", resourceName="new"))
    holder = "the leader of default/old, holds the scheduler name 'berth'"
    wait_until(lambda: holder in new.output(), "the new one to say why it stands by")
    assert place(cluster, "beside") == {"first"}
    assert old.stop() == 0
    assert place(cluster, "after") == {"second"}


def test_berths_with_other_names_run_side_by_side(cluster):
    cluster.berth(confined_to("first", "berth", leaderElect=False))
    cluster.berth(confined_to("second", "Not a DNS name", leaderElect=False))
    assert place(cluster, "one") == {"first"}
    assert place(cluster, "other", "Not a DNS name") == {"second"}


def test_a_run_that_was_suspended_while_another_took_its_name_writes_nothing_more(cluster):
    alone = {"leaderElect": False, **BRIEF_LEASE}
    with Proxy(cluster) as proxy:
        flags = "--kubeconfig", str(proxy.kubeconfig)
        sleeper = cluster.berth(confined_to("first", "berth", **alone), *flags)
        sleeper.send_signal(signal.SIGSTOP)
        cluster.berth(confined_to("second", "berth", leaderElect=False))
        cluster.api.create(pod("tempting", nodeSelector={"kubernetes.io/hostname": "first"}))
        sleeper.send_signal(signal.SIGCONT)
        assert sleeper.wait() == 1
        assert not proxy.seen("POST .*/binding")
    assert "lost the Lease kube-public/berth.berth" in sleeper.output().splitlines()[-1]


def test_a_start_that_fails_leaves_the_name_free(cluster):
    with Proxy(cluster) as proxy:
        proxy.inject(Answer(403), "GET /api/v1/nodes", math.inf)
        flags = ["--kubeconfig", proxy.kubeconfig, "--listen", "127.0.0.1:0"]
        assert cluster.run("berth", [sys.executable, "-m", "scheduler", "run", *flags]).wait() == 1
    assert not cluster.api.get(f"{NAME_LEASES}/berth.berth")["spec"].get("holderIdentity")
