"""Each feature, on two replicas of an installed release, with no rights but the chart's."""

import json
import re
import subprocess
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
import yaml

from scheduler.model.formats import format_time
from scheduler.sandbox import transport
from scheduler.sandbox.manifests import definition, node, pod, priority_class
from tests.plugins.volumes import storage
from tests.support import containers
from tests.support.extender import ExtenderServer, keeping, offered
from tests.support.helm import NAMESPACE, ROOT, allows, install
from tests.support.kubectl import PODS, condition, events, node_of
from tests.support.waiting import wait_until

LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/berth"
FPGA = {"name": "example.com/fpga", "ignoredByScheduler": True}
STAMP = """
from scheduler.sdk import Plugin

from . import _paths


class Stamp(Plugin):
    async def pre_bind(self, cycle, node):
        if cycle.pod.name == "cursed":
            raise RuntimeError("every time")
        if cycle.pod.name == "stamped":
            await self.handle.request("GET", _paths.SETTINGS)
            cycle.labels["edition"] = "EDITION"
            cycle.annotations["example.com/node"] = node.name
"""


def values(edition, extender):
    plugins = {"multiPoint": {"enabled": [{"name": "Stamp"}]}}
    tidy = {"name": "Reservation", "args": {"gcDurationSeconds": 1}}
    careful = {"name": "DefaultPreemption", "args": {"neverBreakBudgets": True}}
    return {
        "plugins": {
            "stamp.py": STAMP.replace("EDITION", edition),
            "_paths.py": 'SETTINGS = "/api/v1/namespaces/default/configmaps"',
        },
        "rbac": {
            "extraRules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]
        },
        "debug": {"enabled": True},
        "config": {
            "profiles": [
                {"schedulerName": "berth", "plugins": plugins, "pluginConfig": [tidy]},
                {"schedulerName": "careful", "pluginConfig": [careful]},
            ],
            "extenders": [extender.config(managedResources=[FPGA])],
        },
    }


def refusals(cluster):
    """How many requests the API server has found no right for."""
    command = [cluster.binary("kubectl"), f"--kubeconfig={cluster.kubeconfig}"]
    metrics = subprocess.check_output([*command, "get", "--raw=/metrics"], text=True)
    counts = re.findall(r'^authorization_attempts_total\{result="(.*)"\} (.*)', metrics, re.M)
    return sum(float(count) for result, count in counts if result != "allowed")


@pytest.fixture(scope="module")
def release(sandbox, tmp_path_factory):
    extender = ExtenderServer(filter=lambda request: keeping(request, offered(request)))
    with sandbox.scratch(), extender:
        install(sandbox, values("first", extender))
        wait_until(lambda: allows(sandbox, "list", "nodes"), "the role to count")
        refused = refusals(sandbox)
        pods = [containers.create_pod(sandbox, "berth", f"first-{number}") for number in (0, 1)]
        replicas = containers.run(sandbox, pods, tmp_path_factory.mktemp("pods"))
        yield SimpleNamespace(replicas=replicas, refused=refused, extender=extender)


@pytest.fixture
def cluster(sandbox, release):
    """The release's cluster, whose objects stay from test to test."""
    yield sandbox
    before, release.refused = release.refused, refusals(sandbox)
    logs = "".join(replica.output() for replica in release.replicas)
    assert release.refused == before, f"a request was refused:\n{logs}"


@pytest.fixture
def here(cluster, request):
    """A node of the test's own, with 4 CPUs, and the field that sends a pod there."""
    name = re.sub(r"[^a-z0-9]+", "-", request.node.name.lower())[-60:].strip("-")
    cluster.api.create(node(name))
    return {"nodeSelector": {storage.HOST: name}}


def bound(cluster, name):
    return wait_until(lambda: node_of(cluster, name), f"{name} to be bound", 90)


def status(cluster, path):
    return cluster.api.get(path).get("status", {})


def stamp(cluster, here):
    """The metadata of a new pod that the plugin from the values takes care of."""
    cluster.api.create(pod("stamped", **here))
    bound(cluster, "stamped")
    return cluster.api.delete(f"{PODS}/stamped")["metadata"]


def test_a_refusal_would_be_noticed(cluster, release):
    assert (
        transport.probe(cluster.url, "/api/v1/secrets", transport.trusting(cluster.ca_file)) == 403
    )
    release.refused += 1


def test_the_lease_alone_has_the_priority_of_kube_schedulers(cluster):
    headers = {"Authorization": f"Bearer {cluster.service_account_token(NAMESPACE, 'berth')}"}
    levels = cluster.api.list("/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations")
    names = {each["metadata"]["uid"]: each["metadata"]["name"] for each in levels}

    def level_of(path):
        with closing(transport.connect(cluster.url, transport.trusting(cluster.ca_file))) as link:
            link.request("GET", path, headers=headers)
            return names[link.getresponse().headers["X-Kubernetes-PF-PriorityLevel-UID"]]

    wait_until(lambda: level_of(LEASE) == "leader-election", "the FlowSchema to count")
    assert level_of(PODS) == "workload-low"


@pytest.mark.parametrize(
    ("verb", "resource", "attributes"),
    [
        *[(verb, "secrets", {}) for verb in ("get", "list", "watch")],
        *[(verb, "pods", {}) for verb in ("create", "patch", "update")],
        ("patch", "nodes", {}),
        ("update", "leases", {"group": "coordination.k8s.io", "name": "kube-scheduler"}),
        ("create", "leases", {"group": "coordination.k8s.io", "namespace": "kube-system"}),
    ],
)
def test_a_right_that_it_lacks(sandbox, release, verb, resource, attributes):
    assert not allows(sandbox, verb, resource, **attributes)


def test_one_replica_holds_and_renews_the_lease(cluster):
    leases = LEASE.rpartition("/")[0]
    [first] = wait_until(lambda: cluster.api.list(leases), "the Lease")
    wait_until(lambda: cluster.api.get(LEASE)["spec"] != first["spec"], "a renewal")
    assert cluster.api.get(LEASE)["spec"]["holderIdentity"] == first["spec"]["holderIdentity"]


def test_a_bind_a_failure_and_their_events(cluster, here):
    cluster.api.create_all([pod("fits", **here), pod("too-big", cpu=64, **here)])
    bound(cluster, "fits")
    assert (
        wait_until(lambda: condition(cluster, "too-big"), "a verdict")["reason"] == "Unschedulable"
    )
    wait_until(lambda: events(cluster, "fits") and events(cluster, "too-big"), "both Events")
    cluster.api.delete(f"{PODS}/too-big")


def test_repeated_failures_are_patched_into_one_event(cluster, here):
    cluster.api.create(pod("cursed", **here))
    wait_until(lambda: any("series" in each for each in events(cluster, "cursed")), "a series", 90)
    cluster.api.delete(f"{PODS}/cursed")


def test_a_plugin_from_values_uses_its_extra_rule_and_labels_a_pod(cluster, here):
    metadata = stamp(cluster, here)
    assert metadata["labels"] == {"edition": "first"}
    assert metadata["annotations"]["example.com/node"] == here["nodeSelector"][storage.HOST]


@pytest.mark.parametrize("profile", ["berth", "careful"], ids=["deleting", "evicting"])
def test_preemption(cluster, here, profile):
    host = here["nodeSelector"][storage.HOST]
    victim = pod(f"victim-{profile}", cpu=4, nodeName=host, terminationGracePeriodSeconds=0)
    cluster.api.create_all([priority_class(profile + "-high", 1), victim, pod(profile, **here)])
    bound(cluster, profile)  # so Berth has seen the victim
    fields = {"scheduler_name": profile, "priorityClassName": profile + "-high", **here}
    cluster.api.create(pod(f"urgent-{profile}", cpu=4, **fields))
    assert bound(cluster, f"urgent-{profile}") == host


def test_volumes(cluster, here):
    host = here["nodeSelector"][storage.HOST]
    claims = [storage.claim("static"), storage.claim("dynamic", "dynamic")]
    disk = cluster.api.create(storage.volume("disk", host))
    cluster.api.patch(f"{cluster.api.path(disk)}/status", {"status": {"phase": "Available"}})
    cluster.api.create_all([storage.storage_class(), storage.dynamic_class(), *claims])
    cluster.api.create(storage.pod("stateful", "static", "dynamic", **here))

    def handed_over():
        chosen = cluster.api.get(cluster.api.path(claims[1]))["metadata"].get("annotations")
        return chosen and cluster.api.get(cluster.api.path(disk))["spec"].get("claimRef")

    wait_until(handed_over, "Berth to pick a volume for one claim and a node for the other")
    cluster.api.create(storage.volume("new", claimRef=storage.reference("dynamic")))
    for claim, volume in zip(claims, ("disk", "new"), strict=True):  # the volume controller's part
        done = {"metadata": {"annotations": storage.BOUND}, "spec": {"volumeName": volume}}
        cluster.api.patch(cluster.api.path(claim), done)
    assert bound(cluster, "stateful") == host


def test_a_reservation_is_placed_used_and_collected(cluster, release, here):
    def offers_it(replica):
        """Until its watch shows the new phase, a replica would place the owner outside."""
        with closing(transport.connect(replica.url.replace(":10251", ":10252"))) as link:
            link.request("GET", "/apis/v1/plugins/Reservation/reservation/checkout")
            return json.load(link.getresponse()).get("available")

    sample = yaml.safe_load((ROOT / "deploy/samples/reservation.yaml").read_text())
    sample["spec"]["template"]["spec"] |= here
    path = cluster.api.path(cluster.api.create(sample))
    wait_until(lambda: status(cluster, path).get("phase") == "Available", "it to hold room", 90)
    wait_until(lambda: all(map(offers_it, release.replicas)), "both replicas to offer it")
    since = cluster.api.get(path)["metadata"]["resourceVersion"]
    with cluster.api.watch(path.rpartition("/")[0], 90, resourceVersion=since) as changes:
        cluster.api.create(pod("checkout", cpu="500m", labels={"app": "checkout"}, **here))
        deleted = next(change["object"] for change in changes if change["type"] == "DELETED")
    assert deleted["status"]["phase"] == "Succeeded"


@pytest.mark.parametrize(
    ("group", "label"),
    [
        ("scheduling.x-k8s.io", "scheduling.x-k8s.io/pod-group"),
        ("scheduling.sigs.k8s.io", "pod-group.scheduling.sigs.k8s.io"),
    ],
    ids=["scheduler-plugins", "koordinator"],
)
def test_a_gang(cluster, here, group, label):
    name = group.split(".")[1]
    gang = {"apiVersion": f"{group}/v1alpha1", "kind": "PodGroup", "metadata": {"name": name}}
    path = cluster.api.path(cluster.api.create(gang | {"spec": {"minMember": 2}}))
    members = [f"{name}-{number}" for number in range(2)]
    cluster.api.create_all(pod(member, labels={label: name}, **here) for member in members)
    for member in members:
        bound(cluster, member)
        cluster.api.patch(f"{PODS}/{member}/status", {"status": {"phase": "Running"}})
    wait_until(lambda: status(cluster, path).get("running") == 2, "the gang's status", 90)


def test_a_second_release_reads_load_from_both_sources_in_the_api(cluster, here, tmp_path):
    """Definitions stand in for metrics-server and koordlet; RBAC sees no difference."""
    host, now = here["nodeSelector"][storage.HOST], format_time(time.time())
    busy = {"cpu": "4", "memory": "1Gi"}
    reports = {
        ("metrics.k8s.io/v1beta1", "NodeMetrics", "nodes"): {"timestamp": now, "usage": busy},
        ("metrics.k8s.io/v1beta1", "PodMetrics", "pods"): {},
        ("slo.koordinator.sh/v1alpha1", "NodeMetric", "nodemetrics"): {
            "status": {"updateTime": now, "nodeMetric": {"nodeUsage": {"resources": busy}}}
        },
    }
    for (version, kind, plural), report in reports.items():
        cluster.api.create(definition(version, kind, "Cluster", plural))
        cluster.api.create(dict(report, apiVersion=version, kind=kind, metadata={"name": host}))
    koordinator = [{"name": "LoadAwareScheduling", "args": {"source": "NodeMetric"}}]
    profiles = [{"schedulerName": "polled"}, {"schedulerName": "told", "pluginConfig": koordinator}]
    install(cluster, {"loadAware": {"enabled": True}, "config": {"profiles": profiles}}, "load")
    replica = containers.create_pod(cluster, "berth-load", "load")
    [berth] = containers.run(cluster, [replica], tmp_path)

    for name in ("polled", "told"):
        cluster.api.create(pod(name, scheduler_name=name, **here))
        verdict = wait_until(lambda name=name: condition(cluster, name), "a verdict", 90)
        assert "cpu usage exceed threshold" in verdict.get("message", "")
    assert berth.stop(grace=35) == 0


def test_an_extender(cluster, release, here):
    cluster.api.create(pod("accelerated", resources={FPGA["name"]: 1}, **here))
    host = bound(cluster, "accelerated")
    assert offered(release.extender.seen("filter")[0]) == [host]


def test_the_debug_api(cluster, release, here):
    url = release.replicas[-1].url.replace(":10251", ":10252")
    route = f"/apis/v1/nodes/{here['nodeSelector'][storage.HOST]}"
    wait_until(lambda: transport.probe(url, route) == 200, "the node to be shown")


def test_an_upgrade_hands_the_lease_to_a_pod_with_the_new_plugin(cluster, release, here, tmp_path):
    """It goes last, since it replaces the replicas."""
    install(cluster, values("second", release.extender))
    new = containers.run(cluster, [containers.create_pod(cluster, "berth", "second-0")], tmp_path)
    old, release.replicas = release.replicas, new
    assert [replica.stop(grace=35) for replica in old] == [0, 0]
    assert stamp(cluster, here)["labels"] == {"edition": "second"}
