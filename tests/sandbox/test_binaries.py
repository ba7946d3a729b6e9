import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from scheduler.sandbox import Sandbox, SandboxError, binaries
from scheduler.sandbox.processes import Supervisor


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache folder. rattler keeps its own, so nothing is downloaded twice."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path)
    monkeypatch.delenv("BERTH_SANDBOX_BIN", raising=False)
    return tmp_path


def provide():
    """The folder of programs, and how many downloads it took."""
    with closing(Supervisor()) as supervisor:
        return binaries.provide(supervisor), len(supervisor.processes)


def test_two_installs_at_once_after_an_interrupted_one_download_once(cache):
    (cache / "partial/bin").mkdir(parents=True)
    (cache / "partial/bin/half-written").touch()

    with ThreadPoolExecutor(2) as pool:
        folders, downloads = zip(*pool.map(lambda _: provide(), range(2)), strict=True)

    assert sorted(downloads) == [0, 1]
    assert provide() == (folders[0], 0)
    assert not (folders[0] / "half-written").exists()
    assert b"etcd Version" in subprocess.check_output([folders[1] / "etcd", "--version"])


def test_a_tool_is_installed_by_itself_when_it_is_first_asked_for(cache):
    helm = binaries.find(cache / "control-plane", "helm")

    assert subprocess.check_output([helm, "version", "--short"]).startswith(b"v")
    assert [path for path in cache.iterdir() if path.is_dir()] == [helm.parent.parent]


def test_with_a_folder_of_programs_no_tool_is_downloaded(cache, monkeypatch):
    monkeypatch.setenv("BERTH_SANDBOX_BIN", str(cache))
    with pytest.raises(SandboxError, match=r"no program prometheus in .*BERTH_SANDBOX_BIN"):
        binaries.find(cache, "prometheus")


def test_a_version_without_builds_names_the_way_out(cache, monkeypatch):
    monkeypatch.setenv("BERTH_SANDBOX_KUBERNETES", "1.34.999")
    with pytest.raises(SandboxError, match=f"{platform.machine()}.*Set BERTH_SANDBOX_BIN"):
        provide()
    assert not list(cache.glob("kubernetes-*"))


def test_a_version_that_is_no_version_is_refused(cache, monkeypatch):
    monkeypatch.setenv("BERTH_SANDBOX_KUBERNETES", "../latest")
    with pytest.raises(SandboxError, match=r"BERTH_SANDBOX_KUBERNETES is '\.\./latest'"):
        provide()


def test_a_folder_without_the_programs_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("BERTH_SANDBOX_BIN", str(tmp_path))
    with pytest.raises(SandboxError, match=r"no program etcd in .*BERTH_SANDBOX_BIN"), Sandbox():
        pass


@pytest.mark.parametrize("module", ["cryptography", "platformdirs", "rattler"])
def test_a_module_that_the_image_lacks_is_named(module, monkeypatch):
    monkeypatch.delenv("BERTH_SANDBOX_BIN", raising=False)
    script = (
        f"import sys; sys.modules[{module!r}] = None\n"
        "from scheduler.sandbox import Sandbox\n"
        "Sandbox().__enter__()"
    )
    failure = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f"SandboxError: the sandbox needs the module {module}," in failure.stderr
