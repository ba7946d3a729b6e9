"""Where the control plane's programs come from."""

import fcntl
import importlib.util
import os
import platform
import re
import shutil
import sys
from contextlib import closing
from pathlib import Path

from scheduler.sandbox.errors import SandboxError
from scheduler.sandbox.processes import Supervisor

BIN_VARIABLE = "BERTH_SANDBOX_BIN"
VERSION_VARIABLE = "BERTH_SANDBOX_KUBERNETES"
DEFAULT_VERSION = "1.34.3"

# Few runs need these, so each package is installed only when its program is first asked for.
_TOOLS = {"helm": ("kubernetes-helm", "4.2"), "prometheus": ("prometheus", "2.34")}


def require(*modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise SandboxError(
                f"the sandbox needs the module {module}, which Berth's image leaves out: "
                "install Berth with pip, and run it from there"
            )


def find(folder: Path, name: str) -> Path:
    """A program of the control plane in `folder`, or one of the tools."""
    return tool(name) if name in _TOOLS else _program(folder, name)


def tool(name: str) -> Path:
    """Returns the path of helm or prometheus. No sandbox has to be running."""
    if folder := _given_folder():
        return _program(folder, name)
    package, version = _TOOLS[name]
    otherwise = f"{BIN_VARIABLE} to a folder that holds {name}"
    with closing(Supervisor()) as supervisor:
        prefix = install(supervisor, f"{package}-{version}", [f"{package} {version}.*"], otherwise)
    return _program(prefix / "bin", name)


def _program(folder: Path, name: str) -> Path:
    path = folder / name
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise SandboxError(
            f"there is no program {name} in {folder}: set {BIN_VARIABLE} to a folder that has it"
        )
    return path


def provide(supervisor: Supervisor) -> Path:
    """The folder that holds the programs, which are installed on first use."""
    if folder := _given_folder():
        return folder

    version = os.environ.get(VERSION_VARIABLE) or DEFAULT_VERSION
    if not re.fullmatch(r"[0-9]+\.[0-9]+(\.[0-9]+)?", version):
        raise SandboxError(
            f"{VERSION_VARIABLE} is {version!r}: give a version such as 1.32 or {DEFAULT_VERSION}"
        )
    specs = [f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd"]
    otherwise = (
        f"{BIN_VARIABLE} to a folder that holds etcd, kube-apiserver and kubectl, "
        f"or {VERSION_VARIABLE} to another version"
    )
    return install(supervisor, f"kubernetes-{version}", specs, otherwise) / "bin"


def _given_folder() -> Path | None:
    given = os.environ.get(BIN_VARIABLE)
    return Path(given).expanduser().absolute() if given else None


def install(supervisor: Supervisor, name: str, specs: list[str], otherwise: str) -> Path:
    """Returns the prefix of these conda-forge packages in the user's cache, installed if missing.

    `otherwise` tells a user whose download fails what to set instead: "VARIABLE to ...".
    """
    require("platformdirs", "rattler")
    import platformdirs

    prefix = platformdirs.user_cache_path("berth") / f"{name}-{platform.machine()}"
    if not prefix.exists():
        try:
            _download(supervisor, specs, prefix, otherwise)
        except OSError as error:
            raise SandboxError(
                f"cannot install into {prefix.parent}: {error.strerror}. "
                f"Make it writable, or set {otherwise}"
            ) from None
    return prefix


def _download(supervisor: Supervisor, specs: list[str], prefix: Path, otherwise: str) -> None:
    """Install under a lock and rename at the end, so that a prefix that exists is whole."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if prefix.exists():
            return
        partial = prefix.parent / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        script = Path(__file__).with_name("download.py")
        download = supervisor.run("download", [sys.executable, "-P", script, partial, *specs])
        if download.wait(timeout=None) != 0:
            raise SandboxError(
                f"cannot install {', '.join(specs)} from conda-forge for "
                f"{platform.system()} {platform.machine()} ({download.output().strip()}). "
                f"Set {otherwise}"
            )
        partial.rename(prefix)
