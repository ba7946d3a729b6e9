"""Ordinary objects in large numbers cost a leader neither its Lease nor its next pod."""

import json
import os
from contextlib import ExitStack
from unittest import mock
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from scheduler.sandbox import Sandbox
from scheduler.sandbox.manifests import namespace, pod
from tests.support.gangs import GANG, declared, nodes
from tests.support.kubectl import PODS, node_of
from tests.support.leases import NAME_LEASES, TIGHT_LEASE
from tests.support.scene import until

PENDING_PODS = 8000
DELETIONS = 1000
TOPOLOGY_KEYS = 2000
NODES_BESIDE_THE_KEYS = 1000
GANGS = 200

HOSTNAME = "kubernetes.io/hostname"
LEASES = (
    "/apis/coordination.k8s.io/v1/namespaces/default/leases/berth",
    f"{NAME_LEASES}/berth.berth",
)


class Leader:
    def __init__(self, cluster):
        self._cluster = cluster
        terms = {"resourceNamespace": "default", **TIGHT_LEASE}
        self._process = cluster.berth({"leaderElection": terms})
        until(lambda: self.metric("berth_leader"), "the election")
        self._terms_of_office = self._leases()

    def metric(self, name, **labels):
        with urlopen(f"{self._process.url}/metrics", timeout=150) as reply:
            families = text_string_to_metric_families(reply.read().decode())
        samples = (each for family in families for each in family.samples if each.name == name)
        return sum(each.value for each in samples if labels.items() <= each.labels.items())

    def binds_a_plain_pod_and_still_leads(self):
        self._cluster.api.create(pod("plain"))
        until(lambda: node_of(self._cluster, "plain"), "the plain pod to be bound")
        assert self._process.exit_code is None
        assert self.metric("berth_leader")
        assert self._leases() == self._terms_of_office

    def _leases(self):
        return [self._cluster.api.get(each)["spec"] | {"renewTime": None} for each in LEASES]


@pytest.fixture(scope="module")
def sandbox():
    """With the one thread that other tests give it, the API server would delay the renewals."""
    with ExitStack() as stack:
        with mock.patch.dict(os.environ, GOMAXPROCS="2"):
            sandbox = stack.enter_context(Sandbox())
        yield sandbox


@pytest.fixture
def leader(cluster):
    return Leader(cluster)


def test_unrelated_deletions_beside_pods_that_anti_affinity_keeps_pending(cluster, leader):
    hosts = 10
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster.api.create_all([namespace("other"), *nodes(hosts, pods=DELETIONS)])
    cluster.api.create_all(
        pod(f"other-{n}", namespace="other", nodeName=f"n{n % hosts}") for n in range(DELETIONS)
    )
    cluster.api.create_all(
        pod(f"web-{n}", labels={"app": "web"}, affinity=apart) for n in range(hosts + PENDING_PODS)
    )
    until(
        lambda: leader.metric("scheduler_pending_pods", queue="unschedulable") == PENDING_PODS,
        "the pods to be parked",
    )
    cluster.api.delete("/api/v1/namespaces/other/pods")
    leader.binds_a_plain_pod_and_still_leads()


def test_another_schedulers_running_pod_with_thousands_of_topology_keys(cluster, leader):
    everyone = {"labelSelector": {}, "namespaceSelector": {}}
    keys = HOSTNAME, *(f"key-{n}" for n in range(TOPOLOGY_KEYS))
    terms = [{"weight": 1, "podAffinityTerm": {"topologyKey": key, **everyone}} for key in keys]
    apart = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}
    cluster.api.create_all(nodes(NODES_BESIDE_THE_KEYS))
    cluster.api.create(pod("odd", scheduler_name="another", nodeName="n0", affinity=apart))
    cluster.api.create_all(pod(f"unlike-{n}", cpu=f"{n + 1}m") for n in range(30))
    leader.binds_a_plain_pod_and_still_leads()


def test_a_group_of_many_small_gangs(cluster, leader):
    def has_an_answer(member):
        return member["status"].get("conditions")

    group = {f"{GANG}/groups": json.dumps([f"default/gang-{n}" for n in range(GANGS)])}
    cluster.api.create_all(nodes(10))
    cluster.api.create_all(
        each for n in range(GANGS) for each in declared(f"gang-{n}", 2, 2, group)
    )
    until(lambda: all(map(has_an_answer, cluster.api.list(PODS))), "every member to be tried")
    leader.binds_a_plain_pod_and_still_leads()
