"""`berth explain`: its flags, its choice of a configuration, and its screen."""

import json
import signal

import pytest

from scheduler.cli.explaining.setup import among
from scheduler.offline.diagnosis.cluster import as_pod
from scheduler.offline.diagnosis.ranking import recorded
from scheduler.offline.inputs.snapshot import Listed, Snapshot
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import Plugin, Rejected
from tests.support import devices
from tests.support.explaining import COMMAND, asked, explain, stored
from tests.support.harness import HEADER, merged
from tests.support.simulating import workload

HOSTILE = "[red]\x1b]0;owned\x07\nNote: forged :smile:"
SUMMARY = "scheduler.berth/decision"

MISUSES = {
    "nothing is named": ([], "either a pod, or a file"),
    "both are named": (["p", "-f", "x"], "either a pod, or a file"),
    "a name is a path": (["../secrets/x"], "not the name of a pod"),
    "a name has its namespace": (["shop/web"], "its namespace with -n"),
    "a namespace is a path": (["p", "-n", ".."], "not the name of a namespace"),
    "a snapshot with a cluster": (["p", "--snapshot", "x"], "cannot be used with"),
    "extenders from the cluster": (["p", "--call-extenders"], "needs --config"),
}


@pytest.mark.parametrize(("args", "problem"), MISUSES.values(), ids=MISUSES)
def test_a_misuse_is_refused(args, problem, tmp_path):
    result = explain("--kubeconfig", tmp_path / "absent", *args)
    assert result.exit_code == 2
    assert problem in result.stderr


def owned(name, api_version, kind, owner, **fields):
    reference = {"apiVersion": api_version, "kind": kind, "name": owner, "controller": True}
    return merged(pod(name, **fields), metadata={"ownerReferences": [reference]})


WORKLOADS = [
    owned("job", "batch/v1", "Job", "x"),
    owned("vcjob", "batch.volcano.sh/v1alpha1", "Job", "x"),
    owned("deployment", "apps/v1", "ReplicaSet", "x-1a", labels={"pod-template-hash": "1a"}),
    owned("other", "apps/v1", "ReplicaSet", "x-y-1a", labels={"pod-template-hash": "1a"}),
    owned("statefulset", "apps/v1", "StatefulSet", "x", nodeName="a"),
    owned("cronjob", "batch/v1", "Job", "x-29000000"),
    owned("jobset", "batch/v1", "Job", "x-w-0", labels={"jobset.sigs.k8s.io/jobset-name": "x"}),
    owned("rayjob", "ray.io/v1", "RayCluster", "x-b2k9z"),
    owned("raycluster", "ray.io/v1", "RayCluster", "x-train"),
    owned("custom", "example.com/v1", "Pipeline", "x"),
    pod("podgroup", labels={"scheduling.x-k8s.io/pod-group": "x"}),
]
SUBJECTS = {
    "job/x": "job",
    "jobs.batch/x": "job",
    "Job x": "job",
    "vcjob/x": "vcjob",
    "deploy/x": "deployment",
    "deployment.v1.apps/x": "deployment",
    "rs/x-1a": "deployment",
    "sts/x": "statefulset",
    "cj/x": "cronjob",
    "jobset/x": "jobset",
    "pipelines.example.com/x": "custom",
    "rayjob/x": "rayjob",
    "raycluster/x-train": "raycluster",
    "pg/x": "podgroup",
}


@pytest.fixture
def snapshot(tmp_path):
    Snapshot(1.0e9, [stored(each) for each in (node("a"), *WORKLOADS)]).save(
        tmp_path / "saved.json"
    )
    return tmp_path / "saved.json"


@pytest.mark.parametrize(("subject", "name"), SUBJECTS.items(), ids=SUBJECTS)
def test_a_workload_is_named_as_with_kubectl(subject, name, snapshot):
    answer = json.loads(explain(*subject.split(), "--snapshot", snapshot, "-o", "json").stdout)
    assert answer["name"] == name
    assert answer["workload"]["bound"] + answer["workload"]["pending"] == 1


def test_a_file_gives_a_daemon_set_its_nodes_and_a_claim_its_template(tmp_path):
    objects = node("a"), node("b"), devices.device_class(), devices.template("t", devices.wanted(2))
    objects += devices.resource_slice("a", 2), devices.resource_slice("b", 1)
    Snapshot(1.0e9, list(map(stored, objects))).save(saved := tmp_path / "saved.json")
    daemons = workload("DaemonSet", "d", devices.from_template("t", "t"))
    result = explain("-f", "-", "--snapshot", saved, "-o", "json", stdin=json.dumps(daemons))
    answer = json.loads(result.stdout)
    assert (answer["peers"]["fitting"], answer["peers"]["pods"]) == (1, 2)
    assert any("needs 2: there are 1 device" in d for e in answer["nearest"] for d in e["details"])


def test_a_kind_that_the_snapshot_lacks_is_named(tmp_path):
    listed = [Listed("v1", "Node"), Listed("v1", "Pod")]
    Snapshot(1.0e9, [stored(node("a")), stored(pod("p"))], listed=listed).save(tmp_path / "s.json")
    answer = json.loads(explain("p", "--snapshot", tmp_path / "s.json", "-o", "json").stdout)
    assert any("ResourceSlice (resource.k8s.io/v1)" in each for each in answer["missing"])


def test_a_workload_without_pods_is_an_error(snapshot):
    result = explain("ds/x", "--snapshot", snapshot)
    assert (result.exit_code, "ds/x has no unfinished pod" in result.stderr) == (1, True)


def release(name, *profiles, own=None, **fields):
    documents = [
        {**HEADER, "profiles": profiles, **fields},
        {"apiVersion": "scheduler.berth/v1", "kind": "BerthConfiguration", **(own or {})},
    ]
    data = {"berth.yaml": "\n---\n".join(map(json.dumps, documents))}
    return {"metadata": {"namespace": "ops", "name": name}, "data": data}


def test_the_release_is_chosen_by_the_schedulers_name():
    dashboard = {"metadata": {"namespace": "ops", "name": "dashboard"}}
    releases = [dashboard, *(release(n, {"schedulerName": s}) for n, s in ("ax", "by", "cy"))]
    setup = among(releases, "y")
    assert setup.origin == "profile y in ConfigMap ops/b"
    assert setup.notes == ["ConfigMap ops/c has a profile y too."]
    [note] = among(releases, "z").notes
    assert "No installed Berth has a profile z" in note
    assert "--config" in note


def test_kube_schedulers_pods_get_none_of_berths_own_plugins():
    setup = among([], "default-scheduler")
    assert not {"Reservation", "Coscheduling"} & setup.settings.profiles[0].plugins.keys()
    assert (setup.origin, setup.notes) == ("kube-scheduler's default profile", [])


def test_no_code_is_run_and_no_file_is_read_for_a_config_map(tmp_path):
    (source := tmp_path / "rule.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    profile = {
        "plugins": {
            "multiPoint": {"enabled": [{"name": "Rule"}, {"name": "LoadAwareScheduling"}]},
            "queueSort": {"enabled": [{"name": "Order"}], "disabled": [{"name": "*"}]},
        },
        "pluginConfig": [
            {"name": "Rule", "args": {"a": 1}},
            {"name": "LoadAwareScheduling", "args": {"estimator": "Guess"}},
        ],
    }
    own = {"pluginSources": [str(source)], "transformers": [{"name": "Shape"}]}
    tls = {"caFile": str(tmp_path / "absent")}
    extender = {"urlPrefix": "https://extender.invalid", "filterVerb": "f", "tlsConfig": tls}
    setup = among([release("a", profile, own=own, extenders=[extender])], "berth")
    assert setup.notes == [
        "Left out, since Python is run only from --config: Shape, Rule, the estimator Guess, Order."
    ]
    assert not setup.settings.extenders[0].tls.authority
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("text", ["{", "[]", json.dumps({**HEADER, "profiles": [7]})])
def test_a_broken_config_map_is_passed_over(text):
    setup = among([{**release("a"), "data": {"berth.yaml": text}}], "berth")
    assert setup.origin == "Berth's default profile"
    assert setup.notes[0].startswith("ConfigMap ops/a was passed over: ")


@pytest.mark.parametrize("text", ["", "{", "[]", '{"node": "elsewhere", "feasible": 1}'])
def test_an_annotation_that_does_not_add_up_is_no_record(text):
    assert recorded(as_pod(pod("p", nodeName="a", annotations={SUMMARY: text}))) is None


class Rude(Plugin):
    def filter(self, cycle, node):
        cycle.results["remark"] = HOSTILE
        return Rejected(HOSTILE) if node.name == "a" else None


INTERRUPTED = """
import signal
from scheduler.sdk import Plugin

class Slow(Plugin):
    def filter(self, cycle, node):
        signal.raise_signal(signal.SIGINT)
        print("it went on")
"""


def test_ctrl_c_does_not_wait_for_the_answer(cluster, tmp_path):
    cluster.api.create_all([node("a"), pod("p")])
    (tmp_path / "slow.py").write_text(INTERRUPTED)
    main = {**HEADER, "profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Slow"}]}}}]}
    own = {"apiVersion": "scheduler.berth/v1", "kind": "BerthConfiguration"}
    documents = main, own | {"pluginSources": ["slow.py"]}
    (file := tmp_path / "berth.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        result = explain("p", "--config", file, "--kubeconfig", cluster.kubeconfig)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert (result.exit_code, result.output.strip()) == (130, "Interrupted.")


def test_names_labels_and_messages_stay_text(capsys):
    taints = [{"key": HOSTILE, "effect": "NoSchedule"}]
    nodes = node("a", labels={"k": HOSTILE}), node(HOSTILE, taints=taints)
    pending = asked(pod(HOSTILE, nodeSelector={"k": "v"}), *nodes, plugins=[Rude])
    runner_up = {"node": HOSTILE, "score": 1, "behind": {HOSTILE: 1}}
    summary = json.dumps({"node": "a", "feasible": 2, "score": 2, "runnersUp": [runner_up]})
    bound = recorded(as_pod(pod("p", nodeName="a", annotations={SUMMARY: summary})))
    for answer in pending, bound:
        COMMAND.show(answer, "table")
        lines = capsys.readouterr().out.splitlines()
        assert all(line.isprintable() and not line.startswith("Note: forged") for line in lines)
        assert any(r"[red]\x1b]0;owned\x07" in line for line in lines)
        assert any(":smile:" in line for line in lines)
