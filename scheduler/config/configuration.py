"""Loads and validates a configuration file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, TypeVar

from scheduler.config import strict
from scheduler.config.args import plugins_named_in
from scheduler.config.documents import read_documents
from scheduler.config.errors import ConfigError, show
from scheduler.config.extenders import build_extenders
from scheduler.config.hook_check import check_hooks, check_kinds
from scheduler.config.leader_election import Election, read_election
from scheduler.config.loading import with_installed, with_sources
from scheduler.config.points import Registry, plugin_sets
from scheduler.config.profiles import annotation_settings, build_profiles
from scheduler.config.schema import BerthConfiguration, KubeSchedulerConfiguration
from scheduler.config.transformers import build_transformers, check_kept_apart
from scheduler.engine.settings import Settings
from scheduler.model.frozen import EMPTY
from scheduler.plugins import BUILT_IN

Document = TypeVar("Document", KubeSchedulerConfiguration, BerthConfiguration)

_KUBE: Final = KubeSchedulerConfiguration.__name__
_BERTH: Final = BerthConfiguration.__name__
_DEFAULT_BURST: Final = 100


@dataclass(frozen=True)
class Configuration:
    settings: Settings
    election: Election
    kubeconfig: Path | None
    qps: float | None
    """With `None`, requests are not throttled."""
    burst: int | None
    """Set whenever `qps` is."""
    notes: tuple[str, ...]
    """A line for each field that was set and has no effect."""


def load(path: Path | None, plugins: Registry = BUILT_IN) -> Configuration:
    """Reads a YAML or JSON file. It imports the plugins that the file names."""
    if path is None:
        return parse({}, plugins)
    try:
        documents = _by_kind(read_documents(path))
        config = _decode(documents[_KUBE], KubeSchedulerConfiguration)
        own = _decode(documents.get(_BERTH, {}), BerthConfiguration)
        plugins = with_sources(plugins, own.plugin_sources, path.parent)
        wanted = _plugin_names(config) | {each.name for each in own.transformers}
        plugins = with_installed(plugins, wanted)
        entries = (entry for profile in config.profiles for entry in profile.plugin_config)
        chosen = {name for entry in entries for name in plugins_named_in(entry, plugins)}
        return _build(config, own, with_installed(plugins, chosen))
    except ConfigError as error:
        raise ConfigError(str(path), str(error)) from None


def parse(
    document: Mapping[str, Any], plugins: Registry = BUILT_IN, own: Mapping[str, Any] = EMPTY
) -> Configuration:
    """Like `load`, for two parsed documents whose `kind` is optional. It imports no plugins."""
    config = _decode(document, KubeSchedulerConfiguration)
    return _build(config, _decode(own, BerthConfiguration), plugins)


def _plugin_names(config: KubeSchedulerConfiguration) -> set[str]:
    return {
        entry.name
        for profile in config.profiles
        for section in (profile.plugins.multi_point, *plugin_sets(profile.plugins).values())
        for entry in section.enabled
    }


def _by_kind(documents: Sequence[object]) -> dict[str, Mapping[str, Any]]:
    by_kind: dict[str, Mapping[str, Any]] = {}
    for number, document in enumerate(documents, 1):
        where = f"document {number}" if len(documents) > 1 else ""
        if not isinstance(document, Mapping):
            raise ConfigError(where, f"must be a {_KUBE}, not {show(document)}")
        kind = document.get("kind")
        if kind not in (_KUBE, _BERTH):
            raise ConfigError(where, f"kind: must be {_KUBE} or {_BERTH}, {_instead(kind)}")
        if kind in by_kind:
            raise ConfigError(where, f"a file can hold only one {kind}")
        by_kind[kind] = {"apiVersion": None, **document}
    if _KUBE not in by_kind:
        version = KubeSchedulerConfiguration.API_VERSION
        raise ConfigError("", f"needs a document with `apiVersion: {version}` and `kind: {_KUBE}`")
    return by_kind


def _decode(document: Mapping[str, Any], target: type[Document]) -> Document:
    fields = dict(document)
    for key, expected in {"apiVersion": target.API_VERSION, "kind": target.__name__}.items():
        if (found := fields.pop(key, expected)) != expected:
            raise ConfigError(key, f"must be {expected}, {_instead(found)}")
    return strict.decode(fields, target, "")


def _instead(found: object) -> str:
    return "but is missing" if found is None else f"not {show(found)}"


def _build(
    config: KubeSchedulerConfiguration, own: BerthConfiguration, plugins: Registry
) -> Configuration:
    initial, longest = config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds
    if longest < initial:
        problem = f"must be at least podInitialBackoffSeconds ({initial}), not {longest}"
        raise ConfigError("podMaxBackoffSeconds", problem)

    for plugin in plugins.values():
        check_hooks(plugin)
    notes = list(_without_effect(config))
    profiles = build_profiles(config, own, plugins, notes)
    transformers = build_transformers(own.transformers, plugins)
    check_kept_apart(transformers, profiles)
    for each in (*transformers, *(s for profile in profiles for s in profile.plugins.values())):
        check_kinds(each)
    extenders = build_extenders(config.extenders, notes)
    annotations = annotation_settings(own.annotations, profiles)
    connection = config.client_connection
    throttled = connection.qps > 0
    return Configuration(
        settings=Settings(profiles, initial, longest, transformers, extenders, annotations),
        election=read_election(config.leader_election, [each.name for each in profiles], own),
        kubeconfig=Path(connection.kubeconfig) if connection.kubeconfig else None,
        qps=connection.qps if throttled else None,
        burst=(connection.burst or _DEFAULT_BURST) if throttled else None,
        notes=tuple(dict.fromkeys(notes)),
    )


def _without_effect(config: KubeSchedulerConfiguration) -> Iterator[str]:
    connection = config.client_connection
    no_profiler, only_json = "Berth has no profiling endpoint", "Berth always speaks JSON"
    unused_burst = connection.burst if connection.qps <= 0 else 0
    fields = [
        ("parallelism", config.parallelism, "Berth works on all nodes at once"),
        (
            "delayCacheUntilActive",
            config.delay_cache_until_active,
            "a standby keeps its cache warm",
        ),
        ("enableProfiling", config.enable_profiling, no_profiler),
        ("enableContentionProfiling", config.enable_contention_profiling, no_profiler),
        ("clientConnection.contentType", connection.content_type or None, only_json),
        ("clientConnection.acceptContentTypes", connection.accept_content_types or None, only_json),
        ("clientConnection.burst", unused_burst or None, "nothing is throttled without qps"),
    ]
    return (f"{name}: ignored, since {why}" for name, value, why in fields if value is not None)
