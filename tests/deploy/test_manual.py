"""The kubectl and helm commands of the operators' pages, as a reader types them."""

import os
import re
import subprocess

import pytest

from scheduler.sandbox.binaries import tool
from scheduler.sandbox.manifests import node
from tests.support.helm import ROOT


def commands(page):
    """Leaves out `docker`, whose steps test_image.py replays."""
    text = (ROOT / f"docs/{page}.md").read_text().replace("\\\n", "")
    return re.findall(r"^\$ (?!docker )(.*)", text, re.M)


@pytest.fixture
def shell(cluster, tmp_path):
    folders = [str(each.parent) for each in (tool("helm"), cluster.binary("kubectl"))]
    path = os.pathsep.join([*folders, os.environ["PATH"]])
    env = {"PATH": path, "KUBECONFIG": str(cluster.kubeconfig), "HOME": str(tmp_path)}

    def run(lines):
        argv = ["/bin/sh", "-exc", "\n".join(lines)]
        result = subprocess.run(argv, cwd=ROOT, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def test_with_helm_and_then_on_call(cluster, shell):
    cluster.api.create_all([node("node-1"), node("node-2")])
    install, samples, *_ = commands("installing")
    pause = "kubectl wait --for=condition=Established crd --all"  # a reader types more slowly
    shell([install, pause, samples])
    printed = shell([*commands("operating"), *commands("limits"), *commands("security")])
    assert "node/node-2 tainted" in printed
    assert re.search(r"^pods/binding .*\[create\]", printed, re.M)


def test_without_helm(shell):
    assert "deployment.apps/berth created" in shell(commands("installing")[2:])
