"""Finds users' plugins: in files, folders and modules, and through installed packages."""

import atexit
import hashlib
import importlib
import importlib.util
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Final, TypeGuard

from scheduler.config.errors import ConfigError, show
from scheduler.config.points import Registry
from scheduler.sdk import Plugin

ENTRY_POINT_GROUP: Final = "berth.plugins"


def with_sources(registry: Registry, sources: Sequence[str], folder: Path) -> Registry:
    """Adds the plugins of each source. A relative path starts at `folder`."""
    found = dict(registry)
    for index, source in enumerate(sources):
        where = f"pluginSources[{index}]"
        is_path = source.endswith(".py") or "/" in source or source in (".", "..")
        with _as_config_error(where, source):
            loading = _from_path(folder / source) if is_path else _from_import_path(source, folder)
            plugins = list(loading)
        if not plugins:
            raise ConfigError(where, f"{show(source)} defines no subclass of scheduler.sdk.Plugin")
        for plugin in plugins:
            if found.setdefault(plugin.name, plugin) is not plugin:
                raise ConfigError(
                    where, f"there is already a plugin {plugin.name}: rename this one"
                )
    return found


def with_files(registry: Registry, sources: Sequence[str], files: Mapping[str, str]) -> Registry:
    """Like `with_sources`, after writing these files to a temporary folder."""
    if not sources:
        return registry
    folder = Path(tempfile.mkdtemp(prefix="berth-plugins-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)  # a hook may import one later
    for name, text in files.items():
        if not re.fullmatch(r"[\w-]{1,250}\.py", name, re.ASCII):
            raise ConfigError("", f"{show(name)} cannot name a plugin file, as spot_rule.py can")
        (folder / name).write_bytes(text.encode(errors="surrogatepass"))
    try:
        return with_sources(registry, sources, folder)
    except ConfigError as error:
        hint = "" if files else "; no plugin file comes with this configuration"
        raise ConfigError("", str(error).replace(f"{folder}/", "") + hint) from None


def with_installed(registry: Registry, wanted: Collection[str]) -> Registry:
    """Adds only the wanted entry points, so that an unused, broken package does no harm."""
    missing = {name for name in wanted if name not in registry}
    found = dict(registry)
    for entry in entry_points(group=ENTRY_POINT_GROUP) if missing else ():
        if entry.name in missing:
            where = f"the entry point {entry.name}"
            with _as_config_error(where, entry.value):
                plugin = entry.load()
            if not (_is_plugin(plugin) and plugin.name == entry.name):
                raise ConfigError(where, f"{entry.value} must be a Plugin class of that name")
            if found.setdefault(entry.name, plugin) is not plugin:
                raise ConfigError(where, "two installed packages offer it: uninstall one")
    return found


def _from_import_path(source: str, folder: Path) -> Iterator[type[Plugin]]:
    module_name, _, class_name = source.partition(":")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        for path in f"{module_name}.py", f"./{module_name}":
            if error.name == module_name and (folder / path).exists():
                raise ImportError(f"no such module is installed; did you mean {path}?") from None
        raise
    if not class_name:
        yield from _defined_in(module)
    elif _is_plugin(plugin := getattr(module, class_name)):
        yield plugin


def _from_path(path: Path) -> Iterator[type[Plugin]]:
    path.stat()  # raises a clear error if the path is missing
    # Skipping dot files also skips the kubelet's `..data` entries in a mounted ConfigMap.
    files = sorted(path.glob("[!._]*.py")) if path.is_dir() else [path]
    for file in files:
        _check_importable(file)
        yield from _defined_in(importlib.import_module(f"{_package(file.parent)}.{file.stem}"))


def _check_importable(file: Path) -> None:
    """Raises `ImportError` for mistakes whose cause Python's own message does not name."""
    if "." in file.stem or file.suffix != ".py":
        problem = "rename it to have one dot, and to end in .py"
        raise ImportError(f"{file.name} is not a valid module name: {problem}")
    if not file.is_file():
        raise ImportError(f"{file.name} is not a regular file, nor a link to one")
    if b"\0" in file.read_bytes():
        raise ImportError(f"{file.name} is in UTF-16, or is not text: save it as UTF-8")


def _package(folder: Path) -> str:
    """Returns the name of a package for the folder, in which its files can import each other."""
    location = folder.resolve()
    name = f"_berth_plugins_{hashlib.sha256(bytes(location)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(location)]
        sys.modules[name] = importlib.util.module_from_spec(spec)
    return name


def _defined_in(module: ModuleType) -> Iterator[type[Plugin]]:
    """Yields the public plugin classes that a module or its submodules define."""
    for name, value in vars(module).items():
        is_public = _is_plugin(value) and not name.startswith("_")
        if is_public and f"{value.__module__}.".startswith(f"{module.__name__}."):
            yield value


def _is_plugin(value: Any) -> TypeGuard[type[Plugin]]:
    return isinstance(value, type) and issubclass(value, Plugin) and value is not Plugin


@contextmanager
def _as_config_error(where: str, source: str) -> Iterator[None]:
    """Turns whatever importing raises into one line, with the place in the user's code."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name == "<module>"]
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise ConfigError(where, f"cannot load {show(source)}: {cause}{place}") from None
