"""Replicas as processes of their own, with real signals and the real kube-scheduler as a rival."""

import math
import signal
from collections import Counter
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import ApiError, Plugin
from tests.support.kubectl import PODS, all_events, node_of
from tests.support.leases import SHORT_LEASE
from tests.support.proxy import Answer, Hold, Proxy
from tests.support.waiting import eventually, wait_until

LEASE = "/apis/coordination.k8s.io/v1/namespaces/default/leases/berth"
WRITES = "^(POST|PUT|PATCH|DELETE) "
# No test waits this long, so whatever happens under these terms was not brought by a timer.
FOR_EVER = {"leaseDuration": "1h", "renewDeadline": "50m", "retryPeriod": "20m"}


@pytest.fixture
def busy(cluster):
    with Proxy(cluster) as proxy:
        yield proxy


def replica(cluster, terms, through=None):
    flags = ["--kubeconfig", str(through.kubeconfig)] if through else []
    config = {"leaderElection": terms}
    return cluster.berth(config, *flags, env={"POD_NAMESPACE": ""})


def leads(berth):
    with urlopen(f"{berth.url}/metrics") as reply:
        families = text_string_to_metric_families(reply.read().decode())
    return next(each.samples[0].value for each in families if each.name == "berth_leader")


def placed(cluster):
    pods = cluster.api.list(PODS)
    return sorted(each["metadata"]["name"] for each in pods if "nodeName" in each["spec"])


def test_sigterm_hands_over_without_waiting_for_the_lease_or_for_unsent_binds(cluster, proxy, busy):
    cluster.api.create(node("a"))
    leader = replica(cluster, FOR_EVER, busy)
    wait_until(lambda: leads(leader), "the election")
    standby = replica(cluster, FOR_EVER, proxy)
    cluster.api.create(pod("first"))
    wait_until(lambda: placed(cluster), "the first bind")
    busy.inject(Answer(429, retry_after=60), "POST .*/binding", math.inf)
    cluster.api.create_all([pod(f"p{n:02}") for n in range(99)])
    wait_until(lambda: len(busy.seen("POST .*/binding")) > 32, "binds that have to wait")
    assert not leads(standby)
    assert not proxy.seen(WRITES)
    lists = len(proxy.seen("limit=500"))

    assert leader.stop(grace=60) == 0
    assert "interrupted" not in leader.output()  # as binds are that outlast the grace
    wait_until(lambda: len(placed(cluster)) == 100, "the new leader's binds")
    assert leads(standby)
    assert standby.stop(grace=60) == 0
    (catching_up,) = proxy.seen("limit=500")[lists:]
    assert "spec.nodeName%3D,spec.schedulerName%3Dberth" in catching_up.path
    assert {each.status for each in proxy.seen("POST .*/binding")} == {201}
    assert Counter(each["reason"] for each in all_events(cluster)) == {"Scheduled": 100}
    assert cluster.api.get(LEASE)["spec"].get("holderIdentity", "") == ""


def test_sigterm_keeps_the_lease_until_a_sent_bind_has_landed_but_not_for_events(cluster, proxy):
    cluster.api.create(node("a"))
    leader = replica(cluster, FOR_EVER, proxy)
    bind = proxy.inject(Hold(), "POST .*/binding")
    event = proxy.inject(Hold(), "POST .*/events")
    cluster.api.create(pod("p"))
    wait_until(lambda: proxy.seen("POST .*/binding"), "the bind")
    leader.send_signal(signal.SIGTERM)
    wait_until(lambda: "stopping" in leader.output(), "the stop")
    assert cluster.api.get(LEASE)["spec"]["holderIdentity"]
    bind.release()
    wait_until(lambda: not cluster.api.get(LEASE)["spec"].get("holderIdentity"), "the release")
    assert node_of(cluster, "p") == "a"
    event.release()
    assert leader.wait() == 0
    assert [each["reason"] for each in all_events(cluster)] == ["Scheduled"]


def test_a_frozen_leader_is_replaced_and_wakes_to_write_nothing(cluster, proxy):
    leader = replica(cluster, SHORT_LEASE, proxy)
    wait_until(lambda: leads(leader), "the election")
    standby = replica(cluster, FOR_EVER)  # so it must go by the duration in the Lease
    held = proxy.inject(Hold(), "POST .*/binding", math.inf)
    cluster.api.create_all([node("a"), *(pod(f"p{n:02}") for n in range(50))])
    wait_until(lambda: len(proxy.seen("POST .*/binding")) >= 32, "all binds that may be in flight")
    leader.send_signal(signal.SIGSTOP)
    wait_until(lambda: len(placed(cluster)) == 50, "the new leader's binds")
    assert leads(standby)

    held.release()
    cluster.api.create(pod("later"))
    written = len(proxy.seen(WRITES))
    leader.send_signal(signal.SIGCONT)
    assert leader.wait() == 1
    assert len(proxy.seen(WRITES)) == written
    assert leader.output().splitlines()[-1].startswith("Error: lost the Lease default/berth")
    assert "Traceback" not in leader.output()


def test_the_real_kube_scheduler_and_berth_take_turns_on_one_lease(cluster):
    def spec():
        return cluster.api.get(LEASE)["spec"]

    terms = FOR_EVER | {"resourceName": "berth", "resourceNamespace": "default"}
    cluster.api.create(node("a"))
    theirs = cluster.kube_scheduler({"leaderElection": terms})
    wait_until(lambda: "successfully acquired lease" in theirs.output(), "the election")
    # client-go tries once to release its Lease, and fails if a renewal lands meanwhile.
    # Under these terms it renews at once, and then not again.
    wait_until(lambda: spec()["renewTime"] != spec()["acquireTime"], "its only renewal")
    berth = replica(cluster, FOR_EVER)
    cluster.api.create(pod("ours"))
    wait_until(lambda: "standing by" in berth.output(), "Berth to stand by")
    assert not node_of(cluster, "ours")

    assert theirs.stop(grace=60) == 0
    wait_until(lambda: node_of(cluster, "ours"), "Berth to take over")
    ours = spec()["holderIdentity"]
    polling = terms | {"retryPeriod": "200ms"}  # client-go does not watch the Lease
    theirs = cluster.kube_scheduler({"leaderElection": polling}, verbosity=4)
    cluster.api.create(pod("theirs", schedulerName="default-scheduler"))
    wait_until(lambda: f"lock is held by {ours}" in theirs.output(), "client-go to stand by")
    assert not node_of(cluster, "theirs")

    assert berth.stop(grace=60) == 0
    wait_until(lambda: node_of(cluster, "theirs"), "kube-scheduler to take over")
    assert spec()["leaseTransitions"] == 2


async def test_a_standbys_plugins_run_in_the_background_and_can_only_read(
    cluster, proxy, start_daemon
):
    outcomes = []

    class Busy(Plugin):
        def filter(self, cycle, node):
            outcomes.append("a decision")

        async def background(self):
            for method in "GET", "DELETE":
                try:
                    await self.handle.request(method, f"{PODS}/p")
                    outcomes.append(method)
                except ApiError as error:
                    outcomes.append(error.status)

    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    lease["metadata"] = {"namespace": "default", "name": "berth"}
    lease["spec"] = {"holderIdentity": "rival", "leaseDurationSeconds": 3600}
    cluster.api.create_all([lease, node("a"), pod("p")])
    terms = FOR_EVER | {"resourceNamespace": "default"}
    await start_daemon(proxy.kubeconfig, plugins=[Busy], leaderElection=terms)
    await eventually(lambda: len(outcomes) == 2, "the plugin's requests")
    assert outcomes == ["GET", 423]
    assert not proxy.seen(WRITES)
