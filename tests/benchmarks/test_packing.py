from random import Random

import pytest
from click.testing import CliRunner

from benchmarks.packing import chart, results
from benchmarks.packing.__main__ import main
from benchmarks.packing.run import PROFILES, SCENARIOS
from benchmarks.packing.trace import Task, arrivals

NODES = """sn,cpu_milli,memory_mib,gpu,model
a,96000,393216,8,A
b,96000,393216,8,A
c,32000,131072,2,B
"""
PODS = """name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec
whole,8000,30000,1,1000,
half,4000,15000,1,500,
picky,4000,15000,1,700,B|B
plain,4000,8000,0,0,
large,64000,250000,8,1000,A
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "openb_node_list_gpu_node.csv").write_text(NODES)
    for each in SCENARIOS.values():
        (tmp_path / f"openb_pod_list_{each.pod_list}.csv").write_text(PODS)
    return tmp_path


def run(folder, *flags):
    return CliRunner().invoke(main, [str(folder), "--json", str(folder / "out.json"), *flags])


def test_every_scenario_runs_once_and_is_drawn(folder):
    first, again = run(folder, "--seeds", "1"), run(folder, "--seeds", "1")
    found = results.read(folder / "out.json")
    drawn = CliRunner().invoke(chart.main, [f"{folder}/out.json", "--output", f"{folder}/out.svg"])

    assert first.output.count("seed 42") == len(found) == len(SCENARIOS) * len(PROFILES)
    assert "seed 42" not in again.output
    assert "Alibaba" in again.output
    for each in found:
        assert len(each.allocated) == SCENARIOS[each.scenario].demand // results.POINT + 1
        assert 0 < each.allocated[-1] <= 100
        assert all(n <= i * results.POINT for i, n in enumerate(each.allocated))
    assert drawn.exit_code == 0
    assert "GpuPacking" in (folder / "out.svg").read_text()


@pytest.mark.parametrize("tasks", [3, 300], ids=["copies are added", "pods are dropped"])
def test_demand_is_brought_to_the_limit(tasks):
    drawn = arrivals([Task(1, 1, 1, 300, ())] * tasks, 10_000, Random(1))
    assert len(drawn) == 33


@pytest.mark.parametrize("text", ["", "name\nx\n", PODS.replace("8000", "many")])
def test_a_file_that_is_not_the_trace_is_named(folder, text):
    (folder / "openb_pod_list_default.csv").write_text(text)
    outcome = run(folder)
    assert outcome.exit_code == 1
    assert "openb_pod_list_default.csv" in outcome.output
