"""The `--help` of the commands that ask why and what if: its examples run, and it is complete."""

import json
import re
import shlex
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from scheduler.cli import main
from scheduler.offline.diagnosis.answer import Answer
from scheduler.offline.simulation.report import Report
from scheduler.sandbox.manifests import namespace, node, pod
from tests.support.commands import berth
from tests.support.harness import HEADER, merged
from tests.support.simulating import workload

PAGE = (Path(__file__).parents[2] / "docs/simulating.md").read_text()


def fields_in_the_help(command, heading):
    terms = main.commands[command].sections[heading]
    printed = berth(command, "--help").stdout.partition(heading)[2]
    assert all(f"\n  {term} " in printed for term in terms)
    return ", ".join(terms).split(", ")


@pytest.mark.parametrize(("command", "output"), [("explain", Answer), ("simulate", Report)])
def test_every_json_field_is_described(command, output):
    fields = [each.encode_name for each in msgspec.structs.fields(output)]
    assert fields_in_the_help(command, "Fields of -o json") == fields


def names_inside(kind):
    """Yields the field names of every struct that a value of this type can contain."""
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        for field in msgspec.structs.fields(kind):
            yield field.encode_name
            yield from names_inside(field.type)
    for each in get_args(kind):
        yield from names_inside(each)


@pytest.mark.parametrize(("command", "output"), [("explain", Answer), ("simulate", Report)])
def test_every_nested_json_field_is_named(command, output):
    described = main.commands[command].sections["Fields of -o json"]
    for field in msgspec.structs.fields(output):
        if field.name != "compared":  # a whole report again
            named = re.findall(r"`(\w+)`", described.get(field.encode_name, ""))
            assert set(named) == set(names_inside(field.type)), field.encode_name


def test_the_examples_run(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("deployment.yaml").write_text(json.dumps(workload("Deployment", "api")))
    Path("berth.yaml").write_text(json.dumps(HEADER))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "1"}
    of_the_job = {"ownerReferences": [owner | {"controller": True}]}
    cluster.api.create_all([namespace("shop"), node("worker-1")])
    cluster.api.create(pod("web-0", namespace="shop", nodeName="worker-1"))
    cluster.api.create(merged(pod("train-0"), metadata=of_the_job))

    examples = re.findall(r"^\$ berth (.*cluster\.json.*)", PAGE, re.M)
    for command in ("snapshot", "simulate", "explain"):
        shown = re.findall(r"^    berth (.*)", berth(command, "--help").stdout, re.M)
        assert shown
        examples += shown
    for example in dict.fromkeys(examples):
        result = berth(*shlex.split(example), env={"KUBECONFIG": str(cluster.kubeconfig)})
        assert result.exit_code == 0, f"{example}\n{result.output}"
    saved = json.loads(Path("cluster.json").read_text())
    assert fields_in_the_help("snapshot", "Fields of the file") == list(saved)
    on_the_page = PAGE.partition("The file is one JSON object")[2].partition("##")[0]
    assert re.findall(r"`(\w+)[`:]", on_the_page) == list(saved)
