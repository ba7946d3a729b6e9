"""`berth explain` against a real API server, and the manual's page on it."""

import json
import re
import shlex
import subprocess
from pathlib import Path
from unittest.mock import ANY

import pytest
import yaml

from scheduler.sandbox.manifests import namespace, node, pod, priority_class
from tests.support import devices, helm, quotas
from tests.support.commands import berth
from tests.support.explaining import answer_of, explain, patched
from tests.support.extender import ExtenderServer, keeping
from tests.support.harness import HEADER, merged
from tests.support.kubectl import condition, minor_version, node_of
from tests.support.simulating import manifest, workload
from tests.support.waiting import wait_until

PAGE = (Path(__file__).parents[2] / "docs/explaining.md").read_text()
RECORDS = (Path(__file__).parents[2] / "docs/records.md").read_text()
RBAC = "rbac.authorization.k8s.io/v1"
RULE = """
from scheduler.sdk import Plugin, Rejected

class Never(Plugin):
    def filter(self, cycle, node):
        return Rejected("never")
"""


def installed(cluster, values=None):
    config_map = helm.render(values)["ConfigMap", "berth-explain"]
    cluster.api.create_all([namespace(helm.NAMESPACE)])
    cluster.api.create(config_map)


def test_the_manual_shows_what_is_printed(cluster):
    installed(cluster)
    gpu = [{"key": "gpu", "effect": "NoSchedule"}]
    cluster.api.create_all(
        [
            node("node-1"),
            node("node-2", cpu=8),
            node("node-3", cpu=2),
            node("gpu-1", cpu=16, taints=gpu),
            node("gpu-2", taints=gpu),
            pod("db", nodeName="node-2", cpu=2, memory="2Gi"),
            pod("web", cpu="500m", memory="1Gi"),
        ]
    )
    cluster.berth()
    wait_until(lambda: node_of(cluster, "web"), "the bind")
    cluster.api.create(pod("report", cpu="6500m"))
    wait_until(lambda: condition(cluster, "report"), "the attempt")
    examples = re.findall(r"```console\n\$ berth explain (.*?)\n(.*?)```", PAGE, re.DOTALL)
    assert len(examples) == 2
    for args, shown in examples:
        printed = explain("--kubeconfig", cluster.kubeconfig, *shlex.split(args)).stdout
        assert re.sub(" +\n", "\n", printed) == shown

    def kubectl(args):
        command = [cluster.binary("kubectl"), "--kubeconfig", cluster.kubeconfig]
        return subprocess.check_output([*command, *shlex.split(args)])

    (get, summary), (annotate, _) = re.findall(r"\$ kubectl (.*?)\n(.*?)```", RECORDS, re.DOTALL)
    assert json.loads(kubectl(get)) == json.loads(summary) | {"decidedAt": ANY}
    kubectl(annotate)
    record = b"kube-scheduler-simulator.sigs.k8s.io/filter-result"
    wait_until(lambda: record in kubectl("get pod report -o json"), "the whole record")


def test_it_needs_only_to_read_nodes_and_pods_and_writes_nothing(cluster, tmp_path):
    rules = [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["get", "list"]}]
    binding = {
        "roleRef": {"apiGroup": RBAC.partition("/")[0], "kind": "ClusterRole", "name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "reader"}],
    }
    cluster.api.create_all(
        [
            manifest(RBAC, "ClusterRole", "reader", rules=rules),
            manifest(RBAC, "ClusterRoleBinding", "reader", **binding),
            namespace("team"),
            node("a"),
            priority_class("high", 9),
        ]
    )
    cluster.api.create(pod("p", namespace="team", cpu=5))
    token = cluster.service_account_token("default", "reader")
    kubeconfig = cluster.write_kubeconfig(tmp_path / "kubeconfig", token=token)
    config = json.loads(kubeconfig.read_text())
    context = config["contexts"][0]["context"] | {"namespace": "team"}
    config["contexts"].append({"name": "team", "context": context})
    kubeconfig.write_text(json.dumps(config))

    def ask():
        result = explain("p", "--kubeconfig", kubeconfig, "--context", "team", "-o", "json")
        return result.exit_code == 0 and json.loads(result.stdout)

    answer = wait_until(ask, "the role to take effect")
    assert answer["nearest"][0]["details"] == ["lacks 1 cpu"]
    assert answer["configuration"] == "Berth's default profile"
    notes = "\n".join(answer["notes"])
    assert "The installed configuration cannot be read" in notes
    forbidden = re.search("Listing these is forbidden.* persistentvolumes, .*", notes)[0]
    assert ("resourceclaims" in forbidden) == (minor_version(cluster) >= 34)
    assert "Whether a Berth serves berth is not known" in notes
    assert answer["headline"] == "team/p cannot be scheduled, based on partial information."
    assert "reservations" not in notes  # they are not installed
    missing = explain("p", "--kubeconfig", kubeconfig)
    assert (missing.exit_code, missing.stderr[:45]) == (
        1,
        "Error: there is no pod p in namespace default",
    )

    # As the administrator, who could write: a file's pod preempts, by the cluster's own class.
    cluster.api.create(pod("low", nodeName="a", cpu=4))
    before = cluster.api.list("/api/v1/pods")
    urgent = workload("Deployment", "urgent", pod("t", cpu=1, priorityClassName="high"), replicas=2)
    answer = answer_of(
        cluster,
        "-n",
        "team",
        "-f",
        "-",
        stdin=json.dumps(urgent | {"metadata": {"name": "urgent"}}),
    )
    assert (answer["namespace"], answer["peers"]["pods"]) == ("team", 2)
    assert answer["preemptions"] == [{"node": "a", "pods": ["default/low"]}]
    assert answer_of(cluster, "low")["source"] == "computed"
    assert cluster.api.list("/api/v1/pods") == before
    assert not cluster.api.list("/api/v1/events", fieldSelector="involvedObject.kind!=Service")


def test_advice_starts_a_real_gang_beside_a_real_reservation(cluster):
    definitions = (helm.CHART / "definitions").glob("*.yaml")
    cluster.api.create_all(yaml.safe_load(each.read_text()) for each in definitions)
    owners = [{"labelSelector": {"matchLabels": {"app": "other"}}}]
    spec = {"owners": owners, "template": {"spec": pod("t", cpu=2)["spec"]}}
    spare = manifest("scheduling.koordinator.sh/v1alpha1", "Reservation", "spare", spec=spec)
    cluster.api.create_all([node("a"), spare])
    cluster.berth()
    path = cluster.api.path(spare)
    wait_until(lambda: cluster.api.get(path).get("status", {}).get("nodeName"), "the Reservation")

    where = {"namespace": "default"}
    group = manifest(
        "scheduling.x-k8s.io/v1alpha1", "PodGroup", "job", where, spec={"minMember": 2}
    )
    members = [pod(name, cpu=2, labels={"scheduling.x-k8s.io/pod-group": "job"}) for name in "mk"]
    answer = answer_of(cluster, "-f", "-", stdin=yaml.safe_dump_all([group, *members]))
    assert answer["nearest"][0]["details"] == ["lacks 2 cpu", "keeps 2 cpu for Reservation spare"]
    cluster.api.create(group)
    cluster.api.create_all(members)
    wait_until(
        lambda: (condition(cluster, "m") or {}).get("message") == answer["message"],
        f"the daemon to say {answer['message']}",
    )
    assert answer_of(cluster, "m")["suggestions"] == answer["suggestions"]

    for member in members:
        cluster.api.delete(cluster.api.path(member))
    for name, member in zip("xy", members, strict=True):
        changed = patched(member, answer["suggestions"][0]["patch"])
        cluster.api.create(merged(changed, metadata={"name": name}))
    wait_until(lambda: node_of(cluster, "x") and node_of(cluster, "y"), "the gang to start")


def test_python_and_extenders_are_used_only_when_the_user_says_so(cluster, tmp_path):
    profiles = [{"plugins": {"multiPoint": {"enabled": [{"name": "Never"}]}}}]
    verbs = {"filter": lambda request: keeping(request, ["b"]), "preempt": dict, "bind": dict}
    with ExtenderServer(**verbs) as extender:
        extenders = [extender.config()]
        config = {"profiles": profiles, "extenders": extenders}
        installed(cluster, {"plugins": {"rule.py": RULE}, "config": config})
        cluster.api.create_all([node("a"), node("b"), pod("p"), priority_class("high", 9)])

        answer = answer_of(cluster, "p")
        assert answer["configuration"] == "profile berth in ConfigMap berth-system/berth-explain"
        assert (answer["feasible"], extender.seen("filter")) == (2, [])
        assert [note.split()[:2] for note in answer["notes"]] == [
            ["Left", "out,"],
            ["The", "extender"],
        ]

        (tmp_path / "rule.py").write_text(RULE)
        own = {"apiVersion": "scheduler.berth/v1", "kind": "BerthConfiguration"}
        documents = HEADER | config, own | {"pluginSources": ["rule.py"]}
        (file := tmp_path / "berth.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
        (rejection,) = answer_of(cluster, "p", "--config", file)["rejections"]
        assert rejection["reasons"] == [{"plugin": "Never", "reason": "never"}]
        assert not extender.seen("filter")

        file.write_text(json.dumps(HEADER | {"extenders": extenders}))
        asking = "--config", file, "--call-extenders"
        answer = answer_of(cluster, "p", *asking)
        assert (answer["node"], answer["feasible"], answer["notes"]) == ("b", 1, [])
        cluster.api.create_all(pod(f"low-{n}", nodeName=n, cpu=4) for n in "ab")
        urgent = json.dumps(pod("urgent", cpu=1, priorityClassName="high"))
        assert answer_of(cluster, "-f", "-", *asking, stdin=urgent)["preemptions"]
        assert not extender.seen("preempt") + extender.seen("bind")


APPROVAL = """
from scheduler.sdk import Plugin, Rejected, Wait

class Approval(Plugin):
    def pre_filter(self, cycle):
        return Rejected("not approved") if cycle.pod.name == "refused" else None

    def permit(self, cycle, node):
        return Wait(60)
"""


def test_the_headline_is_the_running_schedulers_and_says_when_none_runs(cluster, tmp_path):
    (source := tmp_path / "approval.py").write_text(APPROVAL)
    profiles = [{"plugins": {"multiPoint": {"enabled": [{"name": "Approval"}]}}}]
    own = {"apiVersion": "scheduler.berth/v1", "kind": "BerthConfiguration"}
    documents = HEADER | {"profiles": profiles}, own | {"pluginSources": [str(source)]}
    (file := tmp_path / "berth.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "1"}
    member = merged(pod("train-0", cpu=3), metadata={"ownerReferences": [owner]})
    cluster.api.create_all([node("a"), member, pod("refused"), pod("typo", schedulerName="berht")])
    daemon = cluster.berth(None, "--config", str(file))
    wait_until(lambda: condition(cluster, "train-0"), "the wait on Permit")
    wait_until(lambda: condition(cluster, "refused"), "the refusal")

    waiting = answer_of(cluster, "job/train")
    assert waiting["headline"].startswith("default/train-0 waits to be bound to a: ")
    assert "Approval" in waiting["headline"]
    assert (waiting["state"], waiting["served"]) == ("pending", True)
    assert waiting["workload"] == {"name": "job/train", "bound": 0, "pending": 1}
    next_one = answer_of(cluster, "-f", "-", stdin=json.dumps(pod("next", cpu=2)))
    assert next_one["nearest"][0]["pods"] == ["default/train-0"]
    refused = answer_of(cluster, "refused")
    assert "Its scheduler says: 0/1 nodes are available: not approved" in refused["headline"]
    typo = answer_of(cluster, "typo")
    assert typo["headline"].endswith("known to serve the name berht (Berth serves berth).")
    assert (typo["state"], typo["served"]) == ("pending", False)

    daemon.stop()
    assert "served the scheduler name berth is gone" in answer_of(cluster, "refused")["headline"]


@pytest.mark.usefixtures("device_api")
def test_claims_slices_and_quotas_are_read_from_the_cluster_and_its_snapshot(cluster, tmp_path):
    definitions = (helm.CHART / "definitions").glob("*.yaml")
    cluster.api.create_all(yaml.safe_load(each.read_text()) for each in definitions)
    profiles = [{"plugins": {"multiPoint": {"enabled": [{"name": "ElasticQuota"}]}}}]
    (file := tmp_path / "berth.yaml").write_text(json.dumps(HEADER | {"profiles": profiles}))
    quota = quotas.quota("default", max={"cpu": "1"}, dialect=quotas.PLUGINS)
    on_a = node("a"), devices.device_class(), devices.resource_slice("a", 2)
    cluster.api.create_all(
        [*on_a, *devices.with_claim("gpus", devices.wanted(3)), pod("cpus", cpu=2)]
    )
    cluster.api.create(quota)
    saved = tmp_path / "cluster.json"
    assert berth("snapshot", saved, "--kubeconfig", cluster.kubeconfig).exit_code == 0
    for name, cause in ("gpus", "needs 3: there are 2 device(s)"), ("cpus", "raised to 2 cpu"):
        live = answer_of(cluster, name, "--config", file)
        offline = json.loads(
            explain(name, "--config", file, "--snapshot", saved, "-o", "json").stdout
        )
        assert cause in live["causes"][0]
        assert (offline["causes"], offline["missing"]) == (live["causes"], [])


def test_an_event_speaks_for_a_scheduler_that_has_written_no_condition(cluster):
    cluster.api.create(node("a"))
    uid = cluster.api.create(pod("p", schedulerName="other"))["metadata"]["uid"]
    about = {"kind": "Pod", "namespace": "default", "name": "p", "uid": uid}
    fields = {"involvedObject": about, "reason": "FailedScheduling", "message": "queue is closed"}
    cluster.api.create(manifest("v1", "Event", "p.1", {"namespace": "default"}, **fields))
    answer = answer_of(cluster, "p")
    assert answer["headline"] == "default/p is pending. Its scheduler says: queue is closed"
    assert answer["served"] is None
