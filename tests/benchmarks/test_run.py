import json

import pytest
from click.testing import CliRunner

from benchmarks import workloads
from benchmarks.__main__ import main
from benchmarks.contenders import Contender
from benchmarks.measure import Bench, InvalidRunError
from scheduler.sandbox.manifests import pod


def test_both_schedulers_are_measured_on_a_tiny_cluster(tmp_path):
    output = tmp_path / "results.json"
    arguments = ["--workload=plain", "--nodes=20", "--pods=300", "--runs=1", f"--json={output}"]

    outcome = CliRunner().invoke(main, arguments, catch_exceptions=False)

    assert outcome.exit_code == 0, outcome.output
    [plain] = json.loads(output.read_text())
    variants = {"readme-rule", "per-node-plugin", "slow-service"}
    assert plain["medians"].keys() == {"berth", "kube-scheduler", "ceiling", *variants}
    for figures in plain["medians"].values():
        assert 0 < figures["pods_per_second_with_events"] <= figures["pods_per_second"]
        assert figures["cpu_ms_per_pod"] > 0
        whole = figures["startup_seconds"] + figures["seconds_to_last_bind"]
        assert figures["seconds_from_launch"] == pytest.approx(whole)
        assert figures["cpu_seconds_from_launch"] >= figures["startup_cpu_seconds"]
        assert figures["peak_memory_mib"] > 10
        assert figures["dropped_events"] == 0
    assert plain["share_of_ceiling"] > 0
    assert "pods/s to the last Event" in outcome.stdout


def test_a_run_that_ends_with_an_overcommitted_node_gives_no_figures(cluster):
    workload = workloads.generate("plain", nodes=3, pods=10)
    workload.running.append(pod("giant", cpu=1000, nodeName="node-00000"))

    with pytest.raises(InvalidRunError, match="node-00000 is overcommitted: cpu"):
        Bench(cluster, workload).run("kube-scheduler", Contender(is_berth=False))
