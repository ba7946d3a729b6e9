"""`berth snapshot` and the defaults of `berth simulate`, against a real API server."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
import yaml

from scheduler.kube import connect
from scheduler.kube.informer import listing
from scheduler.model.errors import ApiError
from scheduler.sandbox.manifests import namespace, node, pod, priority_class
from scheduler.sdk import PODS
from tests.support.commands import berth
from tests.support.harness import merged
from tests.support.kubectl import minor_version
from tests.support.simulating import inventory_of, manifest, report_of, workload
from tests.support.specs import HOST, ZONE, apart, term
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
RBAC = "rbac.authorization.k8s.io/v1"
PREFIX = "kube-scheduler-simulator.sigs.k8s.io/"
SECRETIVE = {"name": "main", "image": "pause", "args": ["SECRET"]}
SECRETIVE["env"] = [{"name": "TOKEN", "value": "SECRET"}]


def test_a_snapshot_gives_the_live_nodes_and_scores_and_no_secret(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(SECRETIVE)}
    web = {"labels": {"app": "web", "env": "prod"}}
    cluster.api.create_all(
        [
            node("a", labels={ZONE: "1"}),
            node(
                "b",
                cpu=8,
                labels={ZONE: "1"},
                images=[{"names": ["pause:latest"], "sizeBytes": 10**9}],
            ),
            node("c", cpu=16, labels={ZONE: "2"}),
            node("d", taints=[{"key": "gpu", "effect": "NoSchedule"}]),
            pod("old", nodeName="c", containers=[SECRETIVE], annotations=applied, **web),
            pod("busy", nodeName="a", cpu=2),
            pod("new", cpu=1, annotations={"scheduler.berth/explain": "full"}, **web),
            workload("ReplicaSet", "idle", pod("p", containers=[SECRETIVE])),
            manifest("v1", "Secret", "token", {"namespace": "default"}, stringData={"a": "SECRET"}),
            manifest(
                "v1",
                "Service",
                "web",
                {"namespace": "default"},
                spec={"selector": web["labels"], "ports": [{"port": 80}]},
            ),
        ]
    )
    file = tmp_path / "cluster.json"
    result = berth("snapshot", file, "--kubeconfig", cluster.kubeconfig)
    assert (result.exit_code, result.stderr[:24]) == (0, "Saved nodes: 4, pods: 3,")
    assert "secret" not in file.read_text().lower()
    (simulated,) = report_of("-f", file)["placed"]

    def written():
        annotations = cluster.api.get(cluster.api.path(pod("new")))["metadata"]["annotations"]
        return f"{PREFIX}finalscore-result" in annotations and annotations

    cluster.berth()
    live = wait_until(written, "the record of the attempt")
    for table in ("filter-result", "score-result", "finalscore-result", "selected-node"):
        assert simulated["annotations"][PREFIX + table] == live[PREFIX + table]
    scores = json.loads(live[f"{PREFIX}finalscore-result"])
    assert list(scores) == ["a", "b", "c"]
    assert scores["a"]["PodTopologySpread"] != scores["c"]["PodTopologySpread"]


def test_it_needs_only_to_list_and_writes_nothing_if_it_may_not(cluster, tmp_path):
    kubeconfig, file = tmp_path / "kubeconfig", tmp_path / "cluster.json"
    cluster.write_kubeconfig(kubeconfig, token=cluster.service_account_token("default", "reader"))
    refused = berth("snapshot", file, "--kubeconfig", kubeconfig)
    assert (refused.exit_code, "cannot list" in refused.stderr, file.exists()) == (1, True, False)
    assert (
        "absent"
        in berth("snapshot", file, "--kubeconfig", kubeconfig, "--context", "absent").stderr
    )

    groups = ["", "apps", "batch", "policy", "resource.k8s.io", "storage.k8s.io"]
    subject = {"kind": "ServiceAccount", "namespace": "default", "name": "reader"}
    role = {"kind": "ClusterRole", "name": "reader"}
    rule = {"apiGroups": groups, "resources": ["*"], "verbs": ["list"]}
    cluster.api.create(manifest(RBAC, "ClusterRole", "reader", rules=[rule]))
    cluster.api.create(
        manifest(RBAC, "ClusterRoleBinding", "reader", roleRef=role, subjects=[subject])
    )
    printed = wait_until(
        lambda: berth("snapshot", "-", "--kubeconfig", kubeconfig).stdout, "the role to count"
    )
    note = "The snapshot lacks priorityclasses: listing them was forbidden."
    assert note in json.loads(printed)["notes"]
    listed = {each["kind"] for each in json.loads(printed)["listed"]}
    assert ("Node" in listed, "PriorityClass" in listed) == (True, False)


def test_the_role_of_the_first_release_is_enough_and_what_it_lacks_is_recorded(cluster, tmp_path):
    kubeconfig, file = tmp_path / "kubeconfig", tmp_path / "cluster.json"
    cluster.write_kubeconfig(kubeconfig, token=cluster.service_account_token("default", "old"))
    storage = "storageclasses csinodes csidrivers csistoragecapacities volumeattachments"
    core = "nodes namespaces services replicationcontrollers pods"
    rights = {
        "": f"{core} persistentvolumes persistentvolumeclaims",
        "apps": "replicasets statefulsets",
        "policy": "poddisruptionbudgets",
        "storage.k8s.io": storage,
        "scheduling.koordinator.sh": "reservations",
        "scheduling.x-k8s.io": "podgroups",
        "scheduling.sigs.k8s.io": "podgroups",
    }
    rules = [
        {"apiGroups": [k], "resources": v.split(), "verbs": ["list"]} for k, v in rights.items()
    ]
    subject = {"kind": "ServiceAccount", "namespace": "default", "name": "old"}
    role = {"kind": "ClusterRole", "name": "old"}
    cluster.api.create(node("a"))
    cluster.api.create(manifest(RBAC, "ClusterRole", "old", rules=rules))
    cluster.api.create(
        manifest(RBAC, "ClusterRoleBinding", "old", roleRef=role, subjects=[subject])
    )
    wait_until(
        lambda: not berth("snapshot", file, "--kubeconfig", kubeconfig).exit_code, "the role"
    )
    assert "The snapshot lacks jobs: listing them was forbidden." in file.read_text()
    lacking = {e["subject"]: e["reason"] for e in report_of(file)["leftOut"] if e["what"] == "kind"}
    assert lacking["Job (batch/v1)"].endswith("the right to list jobs.")


def test_custom_resources_are_saved_once_they_are_installed(cluster):
    definition = next(ROOT.glob("charts/berth/definitions/*eservation*.yaml"))
    cluster.api.create(yaml.safe_load(definition.read_text()))
    spec = {"owners": [{"labelSelector": {}}], "template": {"spec": {"containers": [SECRETIVE]}}}
    cluster.api.create(
        manifest("scheduling.koordinator.sh/v1alpha1", "Reservation", "r", spec=spec)
    )
    printed = berth("snapshot", "-", "--kubeconfig", cluster.kubeconfig).stdout
    (saved,) = (each for each in json.loads(printed)["items"] if each["kind"] == "Reservation")
    assert saved["spec"]["template"]["spec"]["containers"] == [{"name": "main", "image": "pause"}]


READS_MAPS = """
from scheduler.sdk import Kind, Object, Plugin, Rejected, decoder_for

class Map(Object, frozen=True, kw_only=True):
    data: dict[str, str] = {{}}

KINDS = [Kind("v1", "ConfigMap", "configmaps", decoder_for(Map), field_selector=s) for s in {}]

class Closed(Plugin):
    watches = tuple(KINDS)

    def filter(self, cycle, node):
        rules = cycle.view.get(KINDS[0], "rules", "default")
        return Rejected("closed") if rules.data.get("args") == node.name else None
"""
IN_DEFAULT, BY_NAME = "metadata.namespace=default", "metadata.namespace=default,metadata.name=rules"


@pytest.mark.parametrize(
    ("selectors", "flags", "saved"),
    [
        pytest.param([IN_DEFAULT], [], [], id="none of a watched kind"),
        pytest.param([f"{IN_DEFAULT},metadata.name!=x"], [], [], id="nor of all but one"),
        pytest.param([BY_NAME, IN_DEFAULT], [], ["rules"], id="that of one that is named"),
        pytest.param([IN_DEFAULT], ["--all-data"], ["other", "rules"], id="all on request"),
    ],
)
def test_whose_data_is_saved(cluster, tmp_path, selectors, flags, saved):
    where = {"namespace": "default"}
    rules = manifest("v1", "ConfigMap", "rules", where, data={"args": "a"})
    other = manifest("v1", "ConfigMap", "other", where, binaryData={"key": "c2VjcmV0"})
    cluster.api.create_all([node("a", cpu=64), node("b"), pod("p", cpu=1), rules, other])
    (tmp_path / "closed.py").write_text(READS_MAPS.format(selectors))
    first, second = yaml.safe_load_all((ROOT / "examples/maintenance/berth.yaml").read_text())
    first["profiles"][0]["plugins"]["multiPoint"]["enabled"] = [{"name": "Closed"}]
    config, file = tmp_path / "berth.yaml", tmp_path / "cluster.json"
    config.write_text(yaml.safe_dump_all([first, second | {"pluginSources": ["closed.py"]}]))

    taken = berth("snapshot", file, "--kubeconfig", cluster.kubeconfig, "--config", config, *flags)

    maps = [each for each in json.loads(file.read_text())["items"] if each["kind"] == "ConfigMap"]
    assert len(maps) == 2
    assert sorted(m["metadata"]["name"] for m in maps if m.keys() & {"data", "binaryData"}) == saved
    report = report_of("-f", file, "--config", config)
    assert report["placed"][0]["node"] == ("b" if "rules" in saved else "a")
    note = f"The snapshot lacks the data of {2 - len(saved)} ConfigMap(s)"
    for told in (taken.stderr, " ".join(report["notes"])):
        assert (note in told) if len(saved) < 2 else ("lacks" not in told)


def container(name="main", **fields):
    return {"name": name, "image": "pause", **fields}


RUNTIME = {
    "overhead": {"podFixed": {"cpu": "250m"}},
    "scheduling": {
        "nodeSelector": {"sandboxed": "yes"},
        "tolerations": [{"key": "sandboxed", "operator": "Exists"}],
    },
}
LIMITS = {
    "type": "Container",
    "max": {"memory": "2Gi"},
    "default": {"cpu": "2"},
    "min": {"ephemeral-storage": "1Mi"},
}
POLICIES = [
    namespace("limited"),
    priority_class("usual", 5, globalDefault=True),
    priority_class("polite", 9, preemptionPolicy="Never"),
    manifest("node.k8s.io/v1", "RuntimeClass", "kata", handler="kata", **RUNTIME),
    manifest("v1", "LimitRange", "l", {"namespace": "limited"}, spec={"limits": [LIMITS]}),
]
ONE_CPU = {"limits": {"cpu": "1"}}
KEYS = {"matchLabelKeys": ["version", "absent"], "mismatchLabelKeys": ["tenant"]}
NEW_PODS = [
    pod("from-limits", containers=[container(resources=ONE_CPU)]),
    pod("init", initContainers=[container("init", resources=ONE_CPU)]),
    pod("limit-range", namespace="limited"),
    pod("limits-first", namespace="limited", containers=[container(resources=ONE_CPU)]),
    merged(pod("whole", cpu="100m"), spec={"resources": {"limits": {"cpu": 2, "memory": "1Gi"}}}),
    pod("class", priorityClassName="polite"),
    pod("system", priorityClassName="system-node-critical"),
    pod("runtime", runtimeClassName="kata"),
    pod("host", hostNetwork=True, containers=[container(ports=[{"containerPort": 53}])]),
    pod("tolerant", tolerations=[{"operator": "Exists"}]),
    pod("keys", labels={"version": "2", "tenant": "x"}, **apart(term(HOST, "web", **KEYS))),
]
KNOWN_SINCE = {"keys": 31, "whole": 34}
"""An older API server drops the fields that these pods are about."""


def as_the_engine_sees(manifest):
    found = PODS.decode(msgspec.json.encode(manifest))
    tolerations = tuple(sorted(found.tolerations, key=repr))
    return msgspec.structs.asdict(
        found.replace(
            uid="",
            resource_version="",
            generation=0,
            json=b"",
            annotations={},
            tolerations=tolerations,
        )
    )


def test_new_pods_get_the_defaults_that_the_api_server_gives(cluster):
    def admitted(new):
        path = cluster.api.path(new).rpartition("/")[0]
        return as_the_engine_sees(cluster.api.request("POST", path, new, dryRun="All"))

    def knows_the_policies():
        """Admission learns of each kind through a watch of its own."""
        with suppress(ApiError):
            admitted(pod("probe", priorityClassName="polite", runtimeClassName="kata"))
            plain = admitted(pod("probe", namespace="limited"))
            return plain["priority"] and plain["requests"]

    for each in POLICIES:
        cluster.api.create(each)
    wait_until(knows_the_policies, "admission to know the policies")
    ours = {key.name: each for key, each in inventory_of(*POLICIES, *NEW_PODS).objects.items()}
    for new in NEW_PODS:
        name = new["metadata"]["name"]
        if minor_version(cluster) >= KNOWN_SINCE.get(name, 0):
            assert as_the_engine_sees(ours[name]) == admitted(new)


def test_a_pod_that_is_nested_too_deep_stops_neither_snapshot_nor_explain(cluster, tmp_path):
    deep = pod("deep", cpu=3, nodeName="a")
    fields = msgspec.Raw(b'{"f:a":' * 3000 + b"{}" + b"}" * 3000)
    entry = {"operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    deep["metadata"]["managedFields"] = [{**entry, "manager": "m", "fieldsV1": fields}]
    cluster.api.create_all([node("a", cpu=4), pod("new", cpu=2)])

    async def request(*args):
        async with connect(cluster.kubeconfig) as client:  # `api` would decode the reply
            await client.request(*args)

    asyncio.run(request("POST", PODS.path("default"), deep))
    try:
        saved = berth("snapshot", tmp_path / "saved.json", "--kubeconfig", cluster.kubeconfig)
        explained = berth("explain", "new", "--kubeconfig", cluster.kubeconfig)
    finally:
        asyncio.run(request("DELETE", PODS.path("default", "deep") + "?gracePeriodSeconds=0"))
    assert "pods: 2" in saved.output
    assert "lacks 1 cpu" in explained.output
