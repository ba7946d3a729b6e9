"""The tutorial, word for word: from a wheel, in a new environment, outside the checkout."""

import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

from scheduler.sandbox.manifests import node
from tests.support.pip import pip

ROOT = Path(__file__).parents[2]
STEPS = re.findall(
    r"(?:Save this as\s`([\w.]+)`[^`]*?)?```(\w+)\n(.*?)```",
    (ROOT / "docs/plugins.md").read_text().partition("## Loading")[0],
    re.DOTALL,
)


def link_installed(requirements, folder):
    """These packages and what they need, so that pip downloads nothing and finds no extra."""
    for requirement in map(Requirement, requirements):
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        found = distribution(requirement.name)
        tops = {file.parts[0] for file in found.files} - {"..", "__pycache__"}
        if new := [top for top in tops if not (folder / top).exists()]:
            for top in new:
                (folder / top).symlink_to(found.locate_file(top))
            link_installed(found.requires or (), folder)


class Terminal:
    def __init__(self, cluster, folder, libraries):
        self._cluster = cluster
        self._setup = f"cd {folder}"
        programs = Path(sys.executable).resolve().parent, cluster.binary("kubectl").parent
        self._env = {
            "PATH": os.pathsep.join([*map(str, programs), os.defpath]),
            "HOME": str(folder),
            "PYTHONPATH": str(libraries),
            "PIP_NO_INDEX": "1",
            "KUBECONFIG": str(cluster.kubeconfig),
        }

    def enter(self, command):
        """What the command prints."""
        if command.startswith(". "):
            self._setup += f" && {command}"
            return ""
        if command.endswith(" &"):  # on a free port, since the default one may be taken
            line = f"{self._setup} && exec {command.removesuffix('&')} --listen 127.0.0.1:0"
            self._cluster.run("tutorial", ["sh", "-c", line], self._env)
            return ""
        argv = ["sh", "-c", f"{self._setup} && {command}"]
        result = subprocess.run(argv, env=self._env, capture_output=True, text=True)
        assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
        return result.stdout


def test_the_tutorial(cluster, tmp_path):
    folder, libraries = tmp_path / "rules", tmp_path / "libraries"
    libraries.mkdir()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    link_installed([*project["dependencies"], "pytest"], libraries)
    pip("wheel", "--wheel-dir", folder, ROOT)
    cluster.api.create(node("a"))
    cluster.berth()  # as in `berth demo --keep`: it must leave the tutorial's pod alone

    terminal = Terminal(cluster, folder, libraries)
    for file, language, text in STEPS:
        if language != "console":
            (folder / file).write_text(text)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
            pattern = r".*".join(map(re.escape, re.split(r" ?\.\.\. ?\n?|\n", shown)))
            assert re.search(pattern, terminal.enter(command), re.DOTALL), command

    location = terminal.enter("python -c 'import scheduler; print(scheduler.__file__)'")
    assert location.startswith(str(folder / ".venv"))
    assert cluster.api.get("/api/v1/namespaces/default/pods/web")["spec"]["nodeName"] == "a"
