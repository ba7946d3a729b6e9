"""`berth simulate`."""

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
from scheduler.cli.snapshot import snapshot
from scheduler.sandbox.manifests import node, pod
from tests.support.commands import berth
from tests.support.extender import ExtenderServer, keeping
from tests.support.harness import HEADER
from tests.support.simulating import COMMAND, report_of, workload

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
    assert re.sub(" +\n", "\n", printed).endswith(shown.removeprefix("...\n"))


def test_the_manual_has_examples_and_every_flag():
    assert SESSIONS
    for option in (*COMMAND.simulate.params, *snapshot.params):
        assert not option.opts[0].startswith("-") or re.search(f"`{option.opts[0]}[ `]", PAGE)


def test_the_exit_code_says_whether_all_were_placed(file_of):
    files = file_of(node("a")), file_of(workload("Deployment", "w", replicas=5))
    assert berth("simulate", "-f", *files).exit_code == 3
    assert berth("simulate", "-f", *files, "--add-nodes", "a=1").exit_code == 0
    assert berth("simulate", "-f", *files, "--add-nodes", "a=1", "--drain", "a").exit_code == 3


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--drain", "b"], 1, "--drain: there is no node b; the files have a"),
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


def test_a_long_run_shows_its_progress_on_a_terminal_only(file_of, monkeypatch):
    monkeypatch.setattr(COMMAND, "_SECONDS_BEFORE_PROGRESS", 0)
    file = file_of([node("a", pods=600), workload("Job", "j", pod("j"), parallelism=600)])
    assert berth("simulate", "-f", file).stderr == ""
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
    benchmark.main(["--nodes=10", "--pods=20", "--runs=1"], standalone_mode=False)
    assert "20 pods on 10 nodes at" in capsys.readouterr().out
