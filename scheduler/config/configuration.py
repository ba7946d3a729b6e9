"""Loads and validates a configuration file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final

from scheduler.config.args import plugins_named_in
from scheduler.config.config_maps import in_config_maps
from scheduler.config.documents import Source, decode, read_documents, source_of
from scheduler.config.errors import ConfigError, inside
from scheduler.config.extenders import build_extenders
from scheduler.config.helm_values import SHADOW, in_values
from scheduler.config.hook_check import check_hooks, check_kinds
from scheduler.config.leader_election import Election, read_election
from scheduler.config.loading import with_files, with_installed, with_sources
from scheduler.config.points import Registry, enabled_in
from scheduler.config.profiles import annotation_settings, build_profiles
from scheduler.config.schema import BerthConfiguration, KubeSchedulerConfiguration
from scheduler.config.transformers import build_transformers, check_kept_apart
from scheduler.engine.settings import Settings
from scheduler.model.frozen import EMPTY
from scheduler.plugins import BUILT_IN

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
    """Reads a configuration, a ConfigMap that holds one, or Helm values, and imports plugins."""
    if path is None:
        return parse({}, plugins)
    with inside(str(path)):
        sources = _sources(path)
        has_shadow = sources.pop(SHADOW, None)
        if len(sources) > 1:
            raise ConfigError("", f"holds several configurations: keep one of {'; '.join(sources)}")
        [(label, source)] = sources.items()
        if has_shadow:
            note = f"{SHADOW}: ignored, since only the chart and `berth check` read it"
            source = source._replace(notes=[*source.notes, note])
        return _load(label, source, path.parent, plugins)


def load_all(path: Path) -> dict[str, Configuration]:
    """Loads every configuration in the file. Each key labels one, and is "" for the main one."""
    with inside(str(path)):
        sources = _sources(path).items()
        return {label: _load(label, source, path.parent, BUILT_IN) for label, source in sources}


def parse(
    document: Mapping[str, Any], plugins: Registry = BUILT_IN, own: Mapping[str, Any] = EMPTY
) -> Configuration:
    """Like `load`, for two parsed documents whose `kind` is optional. No plugin is imported."""
    config = decode(document, KubeSchedulerConfiguration)
    return _build(config, decode(own, BerthConfiguration), plugins)


def _sources(path: Path) -> dict[str, Source]:
    documents = read_documents(path)
    return in_config_maps(documents) or in_values(documents) or {"": source_of(documents)}


def _load(label: str, source: Source, folder: Path, plugins: Registry) -> Configuration:
    config, own = source.config, source.own
    with inside(label):
        if source.files is None:
            plugins = with_sources(plugins, own.plugin_sources, folder)
        else:
            plugins = with_files(plugins, own.plugin_sources, source.files)
        enabled = {name for profile in config.profiles for name in enabled_in(profile.plugins)}
        plugins = with_installed(plugins, enabled | {each.name for each in own.transformers})
        entries = (entry for profile in config.profiles for entry in profile.plugin_config)
        chosen = {name for entry in entries for name in plugins_named_in(entry, plugins)}
        built = _build(config, own, with_installed(plugins, chosen))
    return replace(built, notes=(*built.notes, *source.notes))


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
