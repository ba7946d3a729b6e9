"""The commands, examples, links and tables of the manual."""

import fnmatch
import re
import runpy
import shlex
import subprocess
from pathlib import Path
from urllib.request import urlopen

import pytest
import yaml

from scheduler.sandbox.manifests import node, pod, priority_class
from tests.support.commands import berth
from tests.support.kubectl import events, node_of
from tests.support.pip import pip
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def blocks(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return list(dict.fromkeys(pattern.findall(MANUAL)))


COMMANDS = {line.partition("#")[0].strip() for block in blocks("sh") for line in block.splitlines()}


@pytest.mark.parametrize("command", sorted(COMMANDS))
def test_a_command(command, request, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    match shlex.split(command):
        case ["make", *args]:  # what the targets run has tests of its own, this one among them
            assert subprocess.run(["make", "--dry-run", *args], capture_output=True).returncode == 0
        case ["pip", "install", "."]:
            pip("install", "--target", tmp_path, ".")
            assert (tmp_path / "bin/berth").exists()
        case ["berth", "run", *args]:
            args = [str(ROOT / arg) if arg.startswith("examples/") else arg for arg in args]
            assert request.getfixturevalue("cluster").berth(None, *args).stop() == 0
        case ["berth", "shadow", *_]:  # tests/e2e/test_shadow.py runs the commands of that page
            assert f"$ {command}\n" in (ROOT / "docs/shadow.md").read_text()
        case ["berth", *args]:
            result = berth(*args)
            assert result.exit_code == 0, result.output
        case _:
            pytest.fail("teach this test to run the command")


@pytest.mark.parametrize("example", blocks("python"), ids=lambda text: text.partition("\n")[0])
def test_a_python_example(example, monkeypatch, tmp_path):
    monkeypatch.setattr("builtins.input", lambda *_: "")
    (script := tmp_path / "example.py").write_text(example)
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]+`", "", page.read_text())  # `Slot[str]("zone")` is no link
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
        text = (page.parent / (path or page.name)).read_text(errors="replace")
        headings = re.findall(r"^#+ (.*)", text, re.M)
        assert not anchor or anchor in [re.sub(r"\W+", "-", each.lower()) for each in headings]


def test_the_readme_links_every_page():
    table = (ROOT / "README.md").read_text().partition("## Documentation")[2]
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in table
    ] == []


def test_the_source_files_that_the_architecture_names_exist():
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text())
    assert paths
    assert [path for path in paths if not (ROOT / "scheduler" / path).exists()] == []


def test_the_metrics_are_those_that_are_served(cluster):
    optional = [{"name": "LoadAwareScheduling"}, {"name": "ElasticQuota"}]
    everything = {"plugins": {"multiPoint": {"enabled": optional}}}
    with urlopen(f"{cluster.berth({'profiles': [everything]}).url}/metrics") as reply:
        text = reply.read().decode()
    served = dict(re.findall(r"^# HELP ((?:scheduler|berth)_\w+) ?(.*)", text, re.M))
    assert [name for name, meaning in served.items() if not meaning.endswith(".")] == []

    page = (ROOT / "docs/metrics.md").read_text()
    listed = re.findall(r"`((?:scheduler|berth)_[\w*]+)`", page)
    assert {name for pattern in listed for name in fnmatch.filter(served, pattern)} == set(served)
    named = re.findall(r"`((?:scheduler|berth)_(?!shadow|name`)\w+)`", MANUAL)
    assert [each for each in listed + named if not fnmatch.filter(served, each)] == []
    word, shown = re.search(r"/metrics \| grep (\w+)\n(.*?)```", page, re.S).groups()
    assert [line for line in text.splitlines() if word in line] == shown.splitlines()


def test_the_example_role_is_enough_to_bind_and_to_preempt(cluster, tmp_path):
    role = cluster.api.create(yaml.safe_load((ROOT / "examples/role.yaml").read_text()))
    binding = {
        "apiVersion": role["apiVersion"],
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "berth"},
        "roleRef": {"kind": "ClusterRole", "name": "berth"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "berth"}],
    }
    victim = pod("victim", cpu=4, nodeName="a", terminationGracePeriodSeconds=0)
    cluster.api.create_all([binding, priority_class("high", 1), node("a"), victim])
    token = cluster.service_account_token("default", "berth")
    cluster.write_kubeconfig(tmp_path / "kubeconfig", token=token)
    berth = cluster.berth(None, "--kubeconfig", str(tmp_path / "kubeconfig"))
    cluster.api.create(pod("urgent", cpu=4, priorityClassName="high"))
    wait_until(lambda: node_of(cluster, "urgent") and events(cluster, "victim"), "the preemption")
    assert berth.stop() == 0
    assert "WARNING" not in berth.output()
