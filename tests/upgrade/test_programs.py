"""What the first release's manual and examples show, run by the present code."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
import yaml

from scheduler.sandbox import SandboxError
from tests.support import containers
from tests.support.commands import berth
from tests.support.helm import render
from tests.surface.areas import AREAS, present
from tests.surface.listing import breaks, read

CHANGED = {
    # CHANGELOG.md gives the step.
    "plugin LoadAwareScheduling args.enableScheduleWhenNodeMetricsExpired",
    # kubernetes_asyncio reads it now, where the listing does not look.
    "$KUBERNETES_SERVICE_PORT",
    # It takes `job NAME` too.
    "berth explain argument 1",
}


@pytest.fixture(scope="module")
def project(released, tmp_path_factory):
    """The first release less its code, so that `scheduler` is the present package."""
    folder = tmp_path_factory.mktemp("project")
    for name in "docs", "examples", "tests/examples":
        shutil.copytree(released / name, folder / name)
    shutil.copy(released / "README.md", folder)
    return folder


def blocks(project, language, pages="**/*.md"):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    found = [e for page in sorted(project.glob(pages)) for e in pattern.findall(page.read_text())]
    assert found
    return found


def python(folder, *args):
    command = [sys.executable, *args]
    return subprocess.run(command, cwd=folder, input="\n", capture_output=True, text=True)


def assert_valid(configuration):
    result = berth("check", configuration)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("area", AREAS)
def test_what_it_pinned_is_still_there(area, released, request):
    pinned = read(released / f"tests/surface/pinned/{area}.txt")
    now = present(area, lambda: request.getfixturevalue("cluster"))
    changed = {each.partition(" was `")[0]: each for each in breaks(pinned, now)}
    assert changed.keys() == CHANGED & pinned.keys(), "\n".join(changed.values())


def test_the_example_plugins_pass_their_tests(project):
    """The exception has an upgrade step: a node whose `transform_node` raises now takes no pods."""
    result = python(project, "-m", "pytest", "-q", "tests/examples/test_plugins.py")
    assert re.findall(r"^FAILED .*::(\S+)", result.stdout, re.M) == ["test_set_aside[?-4000]"]
    assert "1 failed, 16 passed" in result.stdout


def test_the_example_configurations_load(project):
    texts = {each: each.read_text() for each in project.glob("examples/**/*.yaml")}
    files = [each for each, text in texts.items() if "kind: KubeSchedulerConfiguration" in text]
    assert len(files) == 4
    for each in files:
        assert_valid(each)


def test_the_python_of_the_manual_runs(project):
    """The sandbox's example is left out, since that module is private."""
    for example in blocks(project, "python"):
        if "scheduler.sandbox" not in example:
            result = python(project, "-c", example)
            assert result.returncode == 0, result.stderr


def test_both_plugins_of_the_tutorial_pass_its_tests(project, tmp_path):
    [tests] = blocks(project, "py", "docs/plugins.md")
    (tmp_path / "test_spot.py").write_text(tests)
    for plugin in blocks(project, "python", "docs/plugins.md"):
        (tmp_path / "spot.py").write_text(plugin)
        assert "2 passed" in python(tmp_path, "-B", "-m", "pytest", "-q").stdout


def test_the_configurations_of_the_manual_load(project, cluster, tmp_path):
    """The sandbox's authority stands in for the files of certificates that they name."""
    (tmp_path / "plugins").symlink_to(project / "examples/plugins")
    (tmp_path / "declared.py").symlink_to(project / "examples/estimator/declared.py")
    (tmp_path / "spot.py").write_text(blocks(project, "python", "docs/plugins.md")[-1])
    header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
    examples = [e for e in blocks(project, "yaml") if e.startswith(("apiVersion", "profiles"))]
    assert len(examples) == 9
    for example in examples:
        if not example.startswith(header):
            example = header + ("---\n" if example.startswith("apiVersion") else "") + example
        (tmp_path / "berth.yaml").write_text(re.sub(r"/\S+ca\.crt", str(cluster.ca_file), example))
        assert_valid(tmp_path / "berth.yaml")


def test_the_values_of_the_manual_and_the_old_defaults_load(project, released, tmp_path):
    examples = [each for each in blocks(project, "yaml") if each.startswith("# values.yaml")]
    assert len(examples) == 4
    for example in *examples, (released / "charts/berth/values.yaml").read_text():
        template = render(yaml.safe_load(example))["Deployment", "berth"]["spec"]["template"]
        for name, text in containers.files(template).items():
            (tmp_path / name).write_text(text)
        assert_valid(tmp_path / "berth.yaml")


def test_the_simulations_of_the_manual_end_with_the_same_totals(project, monkeypatch):
    monkeypatch.chdir(project)
    examples = blocks(project, "console", "docs/simulating.md")[1:]  # the first needs a cluster
    assert len(examples) == 2
    for example in examples:
        command, *_, totals = example.splitlines()
        assert totals in berth(*shlex.split(command.removeprefix("$ berth"))).output


def test_under_the_old_example_role_berth_says_which_right_it_lacks(project, cluster, tmp_path):
    role = cluster.api.create(yaml.safe_load((project / "examples/role.yaml").read_text()))
    subject = {"kind": "ServiceAccount", "namespace": "default", "name": "berth"}
    binding = {"apiVersion": role["apiVersion"], "kind": "ClusterRoleBinding"}
    binding |= {"metadata": {"name": "berth"}, "subjects": [subject]}
    cluster.api.create(binding | {"roleRef": {"kind": "ClusterRole", "name": "berth"}})
    token = cluster.service_account_token("default", "berth")
    kubeconfig = cluster.write_kubeconfig(tmp_path / "kubeconfig", token=token)
    with pytest.raises(SandboxError, match=r"exited with code 1 .*berth\.berth.* is forbidden"):
        cluster.berth(None, f"--kubeconfig={kubeconfig}")
