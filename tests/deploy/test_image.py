"""The Dockerfile, without a container engine: its steps are replayed in a folder."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import pytest

from tests.support.containers import IMAGE_USER, confined
from tests.support.helm import ROOT, render

DOCKERFILE = ROOT / "Dockerfile"
TOOLS = Path(sys.executable).parent


def stages(prefix):
    """Each stage's instructions, with /opt moved below `prefix`."""
    text = DOCKERFILE.read_text().replace("\\\n", "").replace("/opt/", f"{prefix}/opt/")
    stages = re.split(r"^FROM .*", text, flags=re.M)[1:]
    return [re.findall(r"^([A-Z]+) (.*)", stage, re.M) for stage in stages]


def build(instructions, folder):
    sent = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)
    for verb, text in instructions:
        if verb == "COPY":
            *sources, target = text.split()
            assert set(sources) <= set(sent)
            for source in sources:
                copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                copy(ROOT / source, folder / target)
        elif verb == "RUN":
            env = os.environ | {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
            env["PIP_COMPILE"] = "false"  # or pip compiles every module, though few are imported
            subprocess.run(text, shell=True, cwd=folder, env=env, check=True)
        else:
            assert verb == "WORKDIR", "teach this test the instruction"


def test_hadolint_has_no_complaint():
    subprocess.run([TOOLS / "hadolint", "--failure-threshold=style", DOCKERFILE], check=True)


@pytest.mark.timeout(900)  # it downloads and installs every runtime package
def test_the_steps_install_locked_runtime_packages_and_a_working_entry_point(tmp_path):
    first, last = stages(tmp_path)
    (tmp_path / "src").mkdir()
    build(first, tmp_path / "src")
    shutil.rmtree(tmp_path / "src")

    image = dict(last)
    kept = Path(image["COPY"].split()[-1])
    found = distributions(path=[str(each) for each in kept.glob("lib/*/site-packages")])
    installed = {re.sub(r"[_.]", "-", each.name.lower()): each.version for each in found}
    del installed["berth-scheduler"]
    locked = re.findall(r"^(\S+)==(\S+)", (ROOT / "requirements.lock").read_text(), re.M)
    assert installed.items() <= set(locked)
    assert not installed.keys() & {"pip", "pytest", "mypy", "py-rattler", "cryptography", "cffi"}

    env = dict(each.split("=") for each in image["ENV"].replace("$PATH", os.defpath).split())

    def run(*args):
        command = [*json.loads(image["ENTRYPOINT"]), *args]
        command = confined(command, IMAGE_USER, env)
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert shutil.which("python", path=env["PATH"]) == str(kept / "bin/python")  # writes the files
    assert "GpuPacker" in run("check", ROOT / "examples/plugins.yaml").stdout
    # By the time it misses its credentials, it has imported the whole daemon.
    started = run(*json.loads(image["CMD"]), "--kubeconfig=absent")
    assert started.stderr == "Error: kubeconfig absent: cannot be read: No such file or directory\n"


def test_the_chart_leaves_the_user_to_the_image_or_the_platform_and_agrees_on_the_port():
    """OpenShift's restricted-v2 refuses ids outside the namespace's range."""
    image = dict(stages("")[-1])
    pod = render()["Deployment", "berth"]["spec"]["template"]["spec"]
    assert image["USER"] == "65532:65532"  # the kubelet can check runAsNonRoot only for a number
    for each in (pod, *pod["initContainers"], *pod["containers"]):
        assert not each["securityContext"].keys() & {"runAsUser", "runAsGroup", "fsGroup"}
    assert int(image["EXPOSE"]) == pod["containers"][0]["ports"][0]["containerPort"]
