"""Finds the configuration for a scheduler name: from a file, a Helm release, or the defaults."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Final

import msgspec

from scheduler import config
from scheduler.config import strict
from scheduler.config.documents import read_documents
from scheduler.config.profiles import KUBE_SCHEDULER_NAME
from scheduler.config.schema import BerthConfiguration, KubeSchedulerConfiguration
from scheduler.engine.settings import Settings
from scheduler.kube import Client
from scheduler.model.errors import ApiError
from scheduler.model.nesting import pruned
from scheduler.offline.store import Manifest
from scheduler.plugins import BUILT_IN, DEFAULT_PROFILE, KUBE_SCHEDULER_PROFILE
from scheduler.plugins.load_aware.estimators import DefaultEstimator, LearningEstimator

_RELEASES: Final = "/api/v1/configmaps?labelSelector=app.kubernetes.io%2Fname%3Dberth"
_FILE: Final = "berth.yaml"
_OWN_ESTIMATORS: Final = (None, DefaultEstimator.name, LearningEstimator.name)
_NEVER_EMPTY: Final = ("queueSort", "bind")


@dataclass
class Setup:
    settings: Settings
    origin: str
    notes: list[str] = field(default_factory=list)


def from_file(path: Path, settings: Settings, scheduler: str) -> Setup:
    if scheduler in (each.name for each in settings.profiles):
        return Setup(settings, f"profile {scheduler} in {path}")
    note = f"{path} has no profile {scheduler}, so its first one was used."
    origin = f"profile {settings.profiles[0].name} in {path}"
    return Setup(_also_named(settings, scheduler), origin, [note])


async def from_cluster(client: Client, scheduler: str) -> Setup:
    try:
        config_maps = msgspec.json.decode(pruned(await client.request("GET", _RELEASES)))["items"]
    except ApiError as error:
        setup = by_default(scheduler)
        setup.notes.append(f"The installed configuration cannot be read; see --config. {error}")
        return setup
    return among(config_maps or (), scheduler)


def among(config_maps: Sequence[Manifest], scheduler: str) -> Setup:
    matching, notes = {}, []
    by_name = {"ConfigMap {namespace}/{name}".format(**e["metadata"]): e for e in config_maps}
    for name, each in by_name.items():
        if f"{name}-explain" in by_name:
            continue  # an earlier chart's ConfigMap, which an upgrade has left for the old pods
        if text := each.get("data", {}).get(_FILE):
            try:
                settings, left_out = _without_code(text)
            except config.ConfigError as error:
                notes.append(f"{name} was passed over: {error}")
                continue
            if scheduler in (profile.name for profile in settings.profiles):
                matching[name] = settings, left_out
    if not matching:
        setup = by_default(scheduler)
        if scheduler != KUBE_SCHEDULER_NAME:
            notes.append(
                f"No installed Berth has a profile {scheduler}. If that scheduler runs without "
                "the chart, pass its configuration with --config."
            )
        return replace(setup, notes=notes)
    name, *others = sorted(matching)
    settings, left_out = matching[name]
    notes = [f"{each} has a profile {scheduler} too." for each in others]
    if left_out:
        notes.append(f"Left out, since Python is run only from --config: {', '.join(left_out)}.")
    return Setup(settings, f"profile {scheduler} in {name}", notes)


def by_default(scheduler: str) -> Setup:
    if scheduler != KUBE_SCHEDULER_NAME:
        return Setup(_also_named(config.load(None).settings, scheduler), "Berth's default profile")
    own = [{"name": each.name} for each in DEFAULT_PROFILE if each not in KUBE_SCHEDULER_PROFILE]
    profile = {"schedulerName": scheduler, "plugins": {"multiPoint": {"disabled": own}}}
    parsed = config.parse({"profiles": [profile]}, own={"replaceDefaultScheduler": True})
    return Setup(parsed.settings, "kube-scheduler's default profile")


def _also_named(settings: Settings, scheduler: str) -> Settings:
    """Adds a copy of the first profile under this name. Reservations may name the original."""
    if scheduler == settings.profiles[0].name:
        return settings
    copy = replace(settings.profiles[0], name=scheduler)
    return replace(settings, profiles=(*settings.profiles, copy))


def _without_code(text: str) -> tuple[Settings, list[str]]:
    """Parses a ConfigMap's untrusted configuration, without its custom plugins and TLS files."""
    documents = read_documents(io.BytesIO(text.encode()))
    main, own = (
        _only(documents, each) for each in (KubeSchedulerConfiguration, BerthConfiguration)
    )
    left_out = _drop_foreign(own, "transformers")
    for profile in main.get("profiles") or ():
        left_out += _drop_foreign(profile, "pluginConfig")
        left_out += _drop_estimators(profile.get("pluginConfig") or ())
        points = profile.get("plugins") or {}
        for point, section in list(points.items()):
            if dropped := _drop_foreign(section or {}, "enabled"):
                left_out += dropped
                if point in _NEVER_EMPTY:
                    del points[point]
    for extender in main.get("extenders") or ():
        extender.pop("tlsConfig", None)
    return config.parse(main, own=own).settings, list(dict.fromkeys(left_out))


def _only(documents: Sequence[Any], schema: type[msgspec.Struct]) -> Manifest:
    """Returns the fields of the document of this kind, after checking them against the schema."""
    found = (e for e in documents if isinstance(e, dict) and e.get("kind") == schema.__name__)
    document = next(found, {})
    if not document and schema is KubeSchedulerConfiguration:
        raise config.ConfigError("", f"it holds no {schema.__name__}")
    fields = {k: v for k, v in document.items() if k not in ("apiVersion", "kind")}
    strict.decode(fields, schema, "")
    return fields


def _drop_foreign(holder: Manifest, key: str) -> list[str]:
    entries = [each for each in holder.get(key) or () if each]
    foreign = [each for each in entries if each.get("name") not in BUILT_IN]
    if foreign:
        holder[key] = [each for each in entries if each not in foreign]
    return [str(each.get("name")) for each in foreign]


def _drop_estimators(plugin_config: Sequence[Manifest]) -> Iterator[str]:
    for entry in plugin_config:
        args = (entry or {}).get("args")
        if isinstance(args, dict) and args.get("estimator") not in _OWN_ESTIMATORS:
            yield f"the estimator {args.pop('estimator')}"
