"""Builds the same configurations from Helm values as the chart does. A test compares the two."""

from collections.abc import Mapping, Sequence
from typing import Any, Final

from msgspec import field
from msgspec.structs import replace

from scheduler.config import strict
from scheduler.config.documents import Document, Source
from scheduler.config.errors import ConfigError, inside, show, suggestion
from scheduler.config.other_schedulers import own_name
from scheduler.config.points import enabled_in
from scheduler.config.profiles import DEFAULT_NAME
from scheduler.config.schema import (
    BerthConfiguration,
    KubeSchedulerConfiguration,
    PluginConfig,
    Profile,
    Section,
)

SHADOW: Final = "shadow"
SWITCHES: Final = {
    "elasticQuota": "ElasticQuota",
    "gpuPacking": "GpuPacking",
    "loadAware": "LoadAwareScheduling",
}
"""The values that switch a plugin on."""
READ: Final = frozenset({"config", "berthConfig", "plugins", SHADOW, *SWITCHES})
LEFT_TO_HELM: Final = frozenset(
    """
    affinity alerts crds dashboard debug enabled extraEnv extraVolumeMounts extraVolumes flowSchema
    global image imagePullSecrets log networkPolicy nodeSelector podAnnotations podLabels
    podSecurityContext priorityClass rbac replicas resources scheduler securityContext
    serviceAccount serviceMonitor tolerations topologySpreadConstraints webhook
    """.split()  # noqa: SIM905
)
_KNOWN: Final = READ | LEFT_TO_HELM
_OF_THE_SHADOW_TOO: Final = READ - {SHADOW} | {"rbac", "resources"}
_HEADINGS: Final = ("USER-SUPPLIED VALUES", "COMPUTED VALUES")
"""The first line of `helm get values`, which YAML parses as a key."""


class _Switch(Section, frozen=True):
    enabled: bool = False
    args: dict[str, Any] = field(default_factory=dict)


class _Shadow(Section, frozen=True):
    enabled: bool = False
    scheduler: str = ""
    namespaces: tuple[str, ...] = ()


def in_values(documents: Sequence[object]) -> dict[str, Source]:
    """Returns the scheduler's configuration as "", and the shadow's. Other files give nothing."""
    if (values := _values(documents)) is None:
        return {}
    for key in values:
        if key not in _KNOWN:
            hint = suggestion(str(key), _KNOWN) or (
                "; for another scheduler's chart, check the ConfigMap that it installs"
            )
            raise ConfigError("", f"Berth's chart has no value {show(key)}{hint}")
    unread = ", ".join(sorted(LEFT_TO_HELM.intersection(values)))
    notes = [f"{unread}: left for `helm lint` to check"] if unread else []
    found = {"": _source(values)._replace(notes=notes)}
    shadow = _section(values, SHADOW)
    flags = {key: value for key, value in shadow.items() if key not in _OF_THE_SHADOW_TOO}
    if strict.decode(flags, _Shadow, SHADOW).enabled:
        with inside(SHADOW):
            found[SHADOW] = _source(_overlaid(values, shadow))
    return found


def _values(documents: Sequence[object]) -> Mapping[Any, Any] | None:
    match documents:
        case [{"kind": _} | {"apiVersion": _} | {"profiles": _}]:
            return None
        case [{"berth": {**values}}]:  # a parent chart's values
            return values
        case [{**values}] if any(suggestion(str(key), _KNOWN) for key in values):
            return {key: value for key, value in values.items() if key not in _HEADINGS}
    return None


def _section(values: Mapping[str, Any], key: str) -> dict[str, Any]:
    return strict.decode(values.get(key), dict[str, Any], key)


def _overlaid(base: Any, changes: Any) -> Any:
    """Applies `changes` to `base`. Mappings are merged, and other values are replaced."""
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    return {**base, **{key: _overlaid(base.get(key), value) for key, value in changes.items()}}


def _source(values: Mapping[str, Any]) -> Source:
    config = _document(values, "config", KubeSchedulerConfiguration)
    own = _document(values, "berthConfig", BerthConfiguration)
    files = strict.decode(values.get("plugins"), dict[str, str], "plugins")
    if files:
        own = replace(own, plugin_sources=(*own.plugin_sources, "./"))
    profiles = config.profiles or (Profile(),)
    if len(profiles) == 1 and not profiles[0].scheduler_name:
        profiles = (replace(profiles[0], scheduler_name=DEFAULT_NAME),)
    for key, plugin in SWITCHES.items():
        if (switch := strict.decode(values.get(key), _Switch, key)).enabled:
            profiles = tuple(_switched_on(each, plugin, switch.args) for each in profiles)
    if (election := config.leader_election) and not election.resource_name:
        election = replace(election, resource_name=DEFAULT_NAME)
    return Source(replace(config, profiles=profiles, leader_election=election), own, files)


def _document(values: Mapping[str, Any], key: str, target: type[Document]) -> Document:
    """Decodes one document. Like the chart, this ignores an apiVersion or kind in the values."""
    fields = {k: v for k, v in _section(values, key).items() if k not in ("apiVersion", "kind")}
    return strict.decode(fields, target, key)


def _switched_on(profile: Profile, plugin: str, args: Mapping[str, Any]) -> Profile:
    """Enables the plugin and adds its args, unless the profile already does so."""
    plugins, entries = profile.plugins, profile.plugin_config
    if plugin not in map(own_name, enabled_in(plugins)):
        plugins = replace(plugins, multi_point=plugins.multi_point.enabling(plugin))
    if args and plugin not in (own_name(each.name) for each in entries):
        entries = (*entries, PluginConfig(plugin, args))
    return replace(profile, plugins=plugins, plugin_config=entries)
