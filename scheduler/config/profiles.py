"""Builds the profiles, and checks what must hold between them."""

from collections.abc import Sequence
from typing import Final

from scheduler.config import newer, upstream
from scheduler.config.args import read_args
from scheduler.config.errors import ConfigError, choices, show, suggestion
from scheduler.config.extenders import leave_to_extenders
from scheduler.config.other_schedulers import in_own_terms
from scheduler.config.points import EVERY_PLUGIN, Registry, resolve, sections
from scheduler.config.schema import (
    Annotations,
    BerthConfiguration,
    KubeSchedulerConfiguration,
    Profile,
)
from scheduler.config.wrappers import check_wrappers
from scheduler.engine.settings import AnnotationSettings, PluginSettings, Point, ProfileSettings
from scheduler.plugins.devices.packing import GpuPacking, GpuPackingArgs

DEFAULT_NAME: Final = "berth"
KUBE_SCHEDULER_NAME: Final = "default-scheduler"


def build_profiles(
    config: KubeSchedulerConfiguration,
    own: BerthConfiguration,
    registry: Registry,
    notes: list[str],
) -> tuple[ProfileSettings, ...]:
    profiles = [in_own_terms(each, registry) for each in config.profiles or (Profile(),)]
    built = []
    for index, (name, profile) in enumerate(zip(_names(profiles, own), profiles, strict=True)):
        where = f"profiles[{index}]"
        resolved = resolve(profile.plugins, registry, f"{where}.plugins", notes)
        notes += _unknown_disabled(profile, registry, f"{where}.plugins")
        args = read_args(profile.plugin_config, resolved, registry, f"{where}.pluginConfig", notes)
        plugins = {
            each: PluginSettings(registry[each], args[each], resolved.weights[each])
            for each in args
        }
        percentage = profile.percentage_of_nodes_to_score
        if percentage is None:
            percentage = config.percentage_of_nodes_to_score
        settings = ProfileSettings(name, plugins, resolved.points, percentage)
        check_wrappers(settings, f"{where}.plugins")
        _check_packing(settings, f"{where}.pluginConfig")
        built.append(leave_to_extenders(settings, config.extenders))
    _check_one_queue(profiles, built)
    return tuple(built)


def annotation_settings(
    given: Annotations, profiles: Sequence[ProfileSettings]
) -> AnnotationSettings:
    names = [profile.name for profile in profiles]
    for index, name in enumerate(given.full_for):
        if name not in names:
            problem = f"there is no profile {show(name)}{choices(name, names)}"
            raise ConfigError(f"annotations.fullFor[{index}]", problem)
    return AnnotationSettings(given.summary, frozenset(given.full_for), given.prefix)


def _names(profiles: Sequence[Profile], own: BerthConfiguration) -> list[str]:
    names: list[str] = []
    for index, profile in enumerate(profiles):
        where = f"profiles[{index}].schedulerName"
        name = profile.scheduler_name
        if name is None and len(profiles) == 1:
            name = DEFAULT_NAME
        if not name:
            raise ConfigError(where, "needs a name; only a sole profile may leave the field out")
        if name in names:
            raise ConfigError(where, f"{show(name)} names two profiles: each needs its own name")
        if name == KUBE_SCHEDULER_NAME and not own.replace_default_scheduler:
            raise ConfigError(
                where,
                f"as {name}, Berth would compete with the cluster's own scheduler for its pods. "
                f"Choose another name, or add a second document with `apiVersion: "
                f"{own.API_VERSION}`, `kind: BerthConfiguration` and "
                "`replaceDefaultScheduler: true`",
            )
        names.append(name)
    return names


def _unknown_disabled(profile: Profile, registry: Registry, where: str) -> list[str]:
    """Returns a note for each unknown disabled plugin, since a typo leaves the real one enabled."""
    notes = []
    for point, own in sections(profile.plugins).items():
        for name in (entry.name for entry in own.disabled):
            is_upstreams = name in upstream.POINTS or name in newer.ABSENT_PLUGINS
            if name != EVERY_PLUGIN and name not in registry and not is_upstreams:
                hint = suggestion(name, registry)
                notes.append(f"{where}.{point}.disabled: there is no plugin {show(name)}{hint}")
    return notes


def _check_packing(profile: ProfileSettings, where: str) -> None:
    packing, scorers = profile.plugins.get(GpuPacking.name), profile.points[Point.SCORE]
    if packing and isinstance(packing.args, GpuPackingArgs):
        for name in (each for each in packing.args.yields_to if each not in scorers):
            problem = f"GpuPacking's `yieldsTo` has {show(name)}, which does not score here"
            raise ConfigError(where, f"{problem}{choices(name, scorers)}")


def _check_one_queue(profiles: Sequence[Profile], built: Sequence[ProfileSettings]) -> None:
    def setup(index: int) -> object:
        written = profiles[index].plugins.queue_sort
        (name,) = built[index].points[Point.QUEUE_SORT]
        disabled = [entry.name for entry in written.disabled]
        return written.enabled, disabled, name, built[index].plugins[name].args

    for index in range(1, len(profiles)):
        if setup(index) != setup(0):
            raise ConfigError(
                f"profiles[{index}].plugins.queueSort",
                "all profiles share one queue, so this section, its plugin and that plugin's "
                "args must be the same as in profiles[0]",
            )
