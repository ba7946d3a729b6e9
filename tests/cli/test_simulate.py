"""`berth simulate`."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import simulate as benchmark
from benchmarks import workloads
from scheduler.cli import progress
from scheduler.offline.inputs.snapshot import Listed, Snapshot
from scheduler.sandbox.manifests import node, pod
from tests.support.commands import berth
from tests.support.extender import ExtenderServer, keeping
from tests.support.harness import HEADER, configuration, merged
from tests.support.quotas import quota
from tests.support.simulating import manifest, report_of, workload

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/simulating.md").read_text()
SESSIONS = re.findall(r"```console\n\$ berth (simulate .*examples.*)\n([^`]*)```", PAGE)
STRATEGY = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
PACKING = {**HEADER, "profiles": [{"schedulerName": "packer", "pluginConfig": [STRATEGY]}]}


@pytest.fixture
def file_of(tmp_path):
    def write(content):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.json"
        path.write_text(json.dumps(content))
        return path

    return write


@pytest.mark.parametrize(("line", "shown"), SESSIONS, ids=[line for line, _ in SESSIONS])
def test_the_manual_shows_what_is_printed(line, shown, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("COLUMNS", "100")
    printed = berth(*shlex.split(line)).stdout
    pattern = ".*".join(map(re.escape, shown.split("...\n")))
    assert re.fullmatch(pattern, re.sub(" +\n", "\n", printed), re.DOTALL), printed


def test_the_manual_has_examples():
    assert SESSIONS


def test_the_exit_code_says_whether_all_were_placed(file_of):
    files = file_of(node("a")), file_of(workload("Deployment", "w", replicas=5))
    assert berth("simulate", "-f", *files).exit_code == 3
    assert berth("simulate", "-f", *files, "--add-nodes", "a=1").exit_code == 0
    assert berth("simulate", "-f", *files, "--add-nodes", "a=1", "--drain", "a").exit_code == 3


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--drain", "b"], 1, "--drain: there is no node b; the files have a"),
        (["--reschedule", "b"], 1, "the files have no pod in the namespace b"),
        (["-n", "A/b"], 2, "is not the name of a namespace"),
        (["--add-nodes", "a"], 2, "is not NODE=COUNT"),
        (["--add-nodes", "a=1000000"], 2, "at most 50,000 nodes"),
        (["--fit", ROOT / "examples/simulate"], 1, "needs one pod or workload, but it has 3"),
        (["-f", "absent.yaml"], 1, "absent.yaml: cannot be read: No such file"),
    ],
)
def test_a_wrong_flag(file_of, flags, code, message):
    result = berth("simulate", "-f", file_of(node("a")), *flags)
    assert (result.exit_code, message in result.stderr) == (code, True), result.stderr


@pytest.mark.parametrize(
    "words",
    [
        "-f {0} {1} -f {2}",
        "{0} {1} {2}",
        "{0} --seed 1 -f {1} --call-extenders {2}",
        "--filename={0} -f{1} -- {2}",
        "-f {0} {1} -",
    ],
)
def test_files_are_read_in_the_order_of_the_command_line(file_of, words):
    contents = [node("a", cpu=1), pod("p")], node("a", cpu=2), node("a", cpu=3)
    args = words.format(*map(file_of, contents)).split()
    report = report_of(*args, stdin=json.dumps(contents[2]))
    assert report["resources"]["cpu"]["allocatable"] == 3000


def test_files_without_a_node_are_a_mistake(file_of):
    assert "the files hold no Node" in berth("simulate", "-f", file_of(pod("p"))).stderr


def test_two_configurations_are_compared(file_of):
    cluster = file_of(
        [node("a"), node("b"), pod("p", cpu=1, memory="4Gi"), pod("q", cpu=1, memory="4Gi")]
    )
    report = report_of("-f", cluster, "--compare", file_of(PACKING))
    assert (report["emptyNodes"], report["compared"]["emptyNodes"]) == (0, 1)
    (move,) = report["moved"]
    assert (move["name"], move["first"] != move["second"]) == ("q", True)
    assert re.fullmatch(r". scores \d+ more than .; NodeResourcesFit gives it \d+", move["reason"])
    assert move["reason"] in " ".join(
        berth("simulate", cluster, "--compare", file_of(PACKING)).stdout.split()
    )


def test_a_comparison_names_the_filter_that_moved_a_pod_and_the_pods_that_only_one_places(file_of):
    off = {"plugins": {"multiPoint": {"disabled": [{"name": "TaintToleration"}]}}}
    tainted = node("a", cpu=64, taints=[{"key": "k", "effect": "NoSchedule"}])
    cluster = file_of([tainted, node("b"), pod("p", cpu=2), pod("q", cpu=8)])
    configs = "--config", file_of({**HEADER, "profiles": [off]}), "--compare", file_of(HEADER)
    p, q = report_of(cluster, *configs)["moved"]
    assert p["reason"] == "TaintToleration rejects a: node(s) had untolerated taint(s)"
    assert (q["first"], q["second"], q["reason"][:29]) == ("a", "", "it is pending with the second")


def test_a_comparison_says_which_configuration_a_note_is_about(file_of):
    on = {"plugins": {"multiPoint": {"enabled": [{"name": "ElasticQuota"}]}}}
    cluster, config = file_of([node("a"), quota("a")]), file_of({**HEADER, "profiles": [on]})
    printed = berth("simulate", cluster, "--compare", config).stdout
    assert "Note: With default: The quotas in the files do not apply" in printed


def test_the_namespace_of_objects_that_state_none(file_of):
    bare = merged(workload("Deployment", "w"), metadata={"namespace": None})
    report = report_of(file_of([node("a"), bare, pod("p", namespace="own")]), "-n", "shop")
    assert {each["name"]: each["namespace"] for each in report["placed"]} == {
        "p": "own",
        "w-0": "shop",
    }


def test_a_namespace_is_placed_afresh(file_of):
    running = [pod(name, namespace=name, cpu=2, nodeName="a") for name in ("shop", "other")]
    report = report_of(file_of([node("a"), node("b"), *running]), "--reschedule", "shop")
    assert report["placed"] == [{"namespace": "shop", "name": "shop", "node": "b"}]


TEMPLATE = {"steps": [{"template": pod("p")}]}


@pytest.mark.parametrize(
    ("given", "what", "code"),
    [
        (manifest("example.com/v1", "Rollout", "r", spec=TEMPLATE), ["pods"], 4),
        (manifest("trainer.kubeflow.org/v1alpha1", "TrainJob", "r"), ["pods"], 4),
        (manifest("ray.io/v1alpha1", "RayCluster", "r", spec=TEMPLATE), ["pods"], 4),
        (manifest("resource.k8s.io/v1beta1", "ResourceClaim", "r"), ["object"], 0),
        (manifest("v1", "PodTemplate", "r", template=pod("p")), [], 0),
        (manifest("example.com/v1", "Rollout", "r", {"uid": "owner"}, spec=TEMPLATE), [], 0),
    ],
)
def test_what_was_not_understood_is_named(file_of, given, what, code):
    owner = {"apiVersion": "example.com/v1", "kind": "Rollout", "name": "r", "uid": "owner"}
    file = file_of([node("a"), merged(pod("p"), metadata={"ownerReferences": [owner]}), given])
    assert [each["what"] for each in report_of(file)["leftOut"]] == what
    result = berth("simulate", file)
    assert (result.exit_code, "incomplete" in result.stdout) == (code, code == 4)
    assert (f"{given['kind']} r " in result.stdout) == bool(what)


def snapshot_without(*absent):
    kinds = [each for each in configuration().settings.kinds if each.name not in absent]
    listed = [Listed(each.api_version, each.name, each.field_selector) for each in kinds]
    Snapshot(0, [node("a"), pod("p")], listed=listed).write(file := io.BytesIO())
    return json.loads(file.getvalue())


def test_a_kind_that_the_snapshot_lacks_is_named(file_of):
    def outcome(*contents):
        result = berth("simulate", "-ojson", *map(file_of, contents))
        return result.exit_code, [each["reason"] for each in json.loads(result.stdout)["leftOut"]]

    assert outcome(snapshot_without()) == (0, [])
    code, (reason,) = outcome(lacking := snapshot_without("Service"))
    assert (code, "watches Service (v1), which was not saved" in reason) == (4, True)
    code, (reason,) = outcome(lacking, manifest("v1", "Service", "s"))
    assert (code, "only those in the other files count" in reason) == (0, True)
    code, (reason,) = outcome(lacking | {"listed": None})
    assert (code, "does not record what was listed" in reason, "services" in reason) == (
        0,
        True,
        True,
    )


@pytest.mark.parametrize("kibibytes", [100_000, 400_000], ids=["at the start", "in the middle"])
def test_a_memory_cap_gives_a_refusal(file_of, kibibytes):
    file = file_of([node("a"), workload("Deployment", "w", replicas=500_000)])
    command = f'ulimit -v {kibibytes} && exec "$0" -m scheduler simulate "$1"'
    result = subprocess.run(["sh", "-c", command, sys.executable, file], capture_output=True)
    assert (result.returncode, result.stderr.count(b"\n")) == (1, 1), result.stderr
    assert result.stderr.startswith(b"Error: not enough memory for this input: the limit is")


def test_an_export_brings_its_configuration(file_of):
    pods = [pod(name, cpu=1, memory="4Gi") for name in "pq"]
    export = {"nodes": [node("a"), node("b")], "pods": pods, "schedulerConfig": PACKING}
    assert report_of("-f", file_of(export))["emptyNodes"] == 1
    assert report_of("-f", file_of(export), "--config", file_of(HEADER))["emptyNodes"] == 0
    report = report_of("-f", file_of(export | {"schedulerConfig": {"profiles": 1}}))
    assert report["notes"][0].startswith("The export's schedulerConfig was not used: profiles")


def test_an_extender_is_called_only_on_request_and_never_to_bind(file_of):
    cluster = file_of([node("a", cpu=64), node("b"), pod("p", cpu=2)])
    with ExtenderServer(filter=lambda asked: keeping(asked, ["b"]), bind=lambda _: {}) as server:
        flags = "-f", cluster, "--config", file_of({**HEADER, "extenders": [server.config()]})
        without = report_of(*flags)
        assert (without["placed"][0]["node"], server.requests) == ("a", [])
        assert without["notes"] == [
            f"The extender at {server.url} was left out; see --call-extenders."
        ]
        assert report_of(*flags, "--call-extenders")["placed"][0]["node"] == "b"
        assert [verb for verb, _ in server.requests] == ["filter"]


def test_names_stay_text_in_the_terminal(file_of):
    name = "[red]\x1b[2J:x:"
    printed = berth("simulate", "-f", file_of([node(name), pod(name)])).stdout
    assert printed.count("[red]\\x1b[2J:x:") == 2
    assert "\x1b" not in printed


def test_a_long_run_shows_its_progress(file_of, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_THE_BAR", 0)
    file = file_of([node("a", pods=600), workload("Job", "j", pod("j"), parallelism=600)])
    assert berth("simulate", "-f", file).stderr == ""
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.001)
    assert "/600 pods\n" in berth("simulate", "-f", file).stderr
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    result = berth("simulate", "-f", file, "-o", "json")
    assert "/600" in result.stderr
    assert len(json.loads(result.stdout)["placed"]) == 600


def test_the_seed_alone_decides_the_result(file_of):
    varied, full = workloads.generate("varied", 30, 300), workloads.generate("preemption", 40, 4)
    file = file_of(
        [*full.nodes, *varied.nodes, *full.others, *full.running, *full.pending, *varied.pending]
    )

    def run(seed, hash_seed):
        argv = [sys.executable, "-m", "scheduler", "simulate", "-f", file, "-ojson", "--seed", seed]
        env = {**os.environ, "PYTHONHASHSEED": hash_seed}
        return json.loads(subprocess.run(argv, env=env, capture_output=True).stdout)

    first = run("1", "1")
    assert first == run("1", "2")
    assert first != report_of("-f", file, "--seed", 2)


def test_the_benchmark_runs(capsys):
    benchmark.main(
        ["--nodes=10", "--pods=20", "--runs=1", "--workload=deployments"], standalone_mode=False
    )
    assert "20 pods on 10 nodes at" in capsys.readouterr().out


@pytest.mark.parametrize(("rule", "placed"), [("affinity", 20), ("anti-affinity", 3)])
def test_the_benchmark_counts_the_pods_of_a_workload_with_running_ones(rule, placed, capsys):
    arguments = ["--nodes=9", "--pods=20", "--runs=1", f"--workload=namespaces-{rule}"]
    benchmark.main(arguments, standalone_mode=False)
    assert f": {placed} pods on 9 nodes at" in capsys.readouterr().out
