"""The sdist, the wheel that is built from it, and the Makefile's first steps."""

import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
STEM = f"berth_scheduler-{PROJECT['version']}"
BUILD = """
import os, tarfile
from hatchling.build import build_sdist, build_wheel

with tarfile.open(os.path.join("..", name := build_sdist(".."))) as sdist:
    sdist.extractall("..")
os.chdir(os.path.join("..", name.removesuffix(".tar.gz")))
build_wheel("..")
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with both, from a checkout that has been worked in."""
    folder = tmp_path_factory.mktemp("packaging")
    checkout = folder / "checkout"
    # Other tests write to some of these folders meanwhile.
    left_out = ".git", ".venv", ".*_cache", ".hypothesis", "__pycache__", "test-logs"
    shutil.copytree(ROOT, checkout, ignore=shutil.ignore_patterns(*left_out))
    for stray in "cluster.json", "scheduler/__pycache__/stray.pyc":
        (checkout / stray).parent.mkdir(exist_ok=True)
        (checkout / stray).touch()
    subprocess.run([sys.executable, "-c", BUILD], cwd=checkout, check=True)
    return folder


def test_the_wheel_holds_every_file_of_the_package_and_the_licence_and_no_more(built):
    with zipfile.ZipFile(built / f"{STEM}-py3-none-any.whl") as wheel:
        held = set(wheel.namelist())
    files = (each for each in (ROOT / "scheduler").rglob("*") if each.is_file())
    package = {str(each.relative_to(ROOT)) for each in files if "__pycache__" not in each.parts}
    about = "METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE"
    assert held == package | {f"{STEM}.dist-info/{each}" for each in about}
    assert {"scheduler/py.typed", "scheduler/server/page/index.html"} <= held


def test_the_sdist_has_the_chart_and_the_manual_but_no_stray_file(built):
    with tarfile.open(built / f"{STEM}.tar.gz") as sdist:
        held = {name.removeprefix(f"{STEM}/") for name in sdist.getnames()}
    assert {"Dockerfile", "Makefile", "charts/berth/Chart.yaml", "docs/plugins.md"} <= held
    assert not [name for name in held if name == "cluster.json" or name.endswith(".pyc")]


def test_the_dependencies_are_the_packages_that_are_imported():
    source = "".join(file.read_text() for file in (ROOT / "scheduler").rglob("*.py"))
    found = re.findall(r"^ *(?:import (\w+)|from (\w+)\S* import )", source, re.M)
    modules = {plain or partial for plain, partial in found}
    owners = packages_distributions()
    foreign = modules - sys.stdlib_module_names - {"scheduler"}
    imported = {canonicalize_name(owners[module][0]) for module in foreign}
    assert imported == {Requirement(each).name for each in PROJECT["dependencies"]}


def test_the_chart_and_the_manual_have_the_version_of_the_package():
    chart = yaml.safe_load((ROOT / "charts/berth/Chart.yaml").read_text())
    tags = re.findall(r"berth:(\d[\d.]*)", (ROOT / "docs/installing.md").read_text())
    assert {chart["version"], chart["appVersion"], *tags} == {PROJECT["version"]}


def make(*args):
    return subprocess.run(["make", *args], cwd=ROOT, capture_output=True, text=True)


def test_make_alone_lists_every_target():
    targets = re.search(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.M)[1].split()
    assert re.findall(r"^make (\w+) ", make().stdout, re.M) == targets


def test_make_names_the_python_that_it_needs(tmp_path):
    result = make("demo", "PYTHON=false", f"VENV={tmp_path}")
    assert result.stderr.startswith("Berth needs Python 3.11 or later.")


def test_the_demo_does_not_install_the_tools_of_the_tests(tmp_path):
    everything = "--requirement requirements.lock"
    assert everything not in make("--dry-run", "demo", f"VENV={tmp_path}").stdout
    assert everything in make("--dry-run", "test", f"VENV={tmp_path}").stdout
