"""What the parity test cannot show: Berth's own rules, users' plugins, and the wording."""

from pathlib import Path

import pytest
import yaml

from scheduler.config import ConfigError, load, parse
from scheduler.engine.settings import Point
from scheduler.plugins import BUILT_IN, DEFAULT_PROFILE
from scheduler.sdk import Args, Plugin


class ZoneArgs(Args, frozen=True):
    zone_name: str
    bonus: dict[str, int] | None = None

    def __post_init__(self):
        if self.zone_name == "moon":
            raise ValueError("zoneName must be on Earth")


class Zone(Plugin):
    args: "ZoneArgs"
    other: "NotImported"  # noqa: F821

    def filter(self, cycle, node): ...

    def score(self, cycle, node): ...

    def before_filter(self, cycle): ...


class SubZone(Zone):
    pass


class Rewrite(Plugin):
    def before_pre_filter(self, cycle): ...


class Oldest(Plugin):
    args: ZoneArgs

    def queue_sort(self, pod, queued_at): ...


PLUGINS = {**BUILT_IN, **{each.name: each for each in (Zone, SubZone, Rewrite, Oldest)}}
ZONE_ARGS = "pluginConfig: [{name: Zone, args: {zoneName: a}}]"


def read(text):
    return parse(yaml.safe_load(text), PLUGINS)


def profile(text):
    return read(f"profiles: [{{{text}}}]").settings.profiles[0]


def test_with_no_file_berth_runs_the_default_profile_unthrottled():
    configuration = load(None)
    (only,) = configuration.settings.profiles
    assert only.name == "berth"
    assert [(each.type, each.weight) for each in only.plugins.values()] == [
        *DEFAULT_PROFILE.items()
    ]
    assert (configuration.kubeconfig, configuration.qps, configuration.notes) == (None, None, ())


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param("qps: 20, burst: 30", (20, 30), id="both are used"),
        pytest.param("qps: 0.5", (0.5, 100), id="burst has kube-scheduler's default"),
        pytest.param("qps: 0", (None, None), id="zero is as if unset"),
        pytest.param("qps: -1, burst: 5", (None, None), id="a negative rate is no throttle"),
    ],
)
def test_the_throttle(fields, expected):
    configuration = read(f"clientConnection: {{kubeconfig: a/b, {fields}}}")
    assert (configuration.qps, configuration.burst) == expected
    assert configuration.kubeconfig == Path("a/b")


def test_a_users_plugin_stands_where_it_has_hooks_with_its_weight_and_args():
    built = profile(
        f"plugins: {{multiPoint: {{enabled: [{{name: Zone, weight: 4}}]}}}}, {ZONE_ARGS}"
    )
    at = {point: names[-1] for point, names in built.points.items() if "Zone" in names}
    assert at == {Point.FILTER: "Zone", Point.SCORE: "Zone"}
    assert (built.plugins["Zone"].weight, built.plugins["Zone"].args) == (4, ZoneArgs("a"))


def test_a_subclass_takes_its_parents_args():
    built = profile(
        "plugins: {filter: {enabled: [{name: SubZone}]}}, "
        "pluginConfig: [{name: SubZone, args: {kind: SubZoneArgs, zoneName: b, bonus: null}}]"
    )
    assert built.plugins["SubZone"].args == ZoneArgs("b")


def test_one_line_switches_on_a_plugin_that_has_only_a_transformer():
    assert "Rewrite" not in profile("").plugins
    built = profile("plugins: {multiPoint: {enabled: [{name: Rewrite}]}}")
    assert "Rewrite" in built.plugins
    assert not any("Rewrite" in names for names in built.points.values())


@pytest.mark.parametrize(("also", "is_on"), [("score", False), ("permit", True)])
def test_a_plugin_is_off_once_it_is_disabled_at_all_of_its_points(also, is_on):
    off = "{disabled: [{name: Zone}]}"
    sets = f"multiPoint: {{enabled: [{{name: Zone}}]}}, filter: {off}, {also}: {off}"
    assert ("Zone" in profile(f"plugins: {{{sets}}}, {ZONE_ARGS}").plugins) == is_on


def _sorted_by_oldest(name, zone):
    return (
        f"{{schedulerName: {name}, pluginConfig: [{{name: Oldest, args: {{zoneName: {zone}}}}}], "
        "plugins: {multiPoint: {enabled: [{name: Oldest}], disabled: [{name: PrioritySort}]}}}"
    )


def test_profiles_may_share_a_queue_sort_of_their_own():
    both = read(f"profiles: [{_sorted_by_oldest('a', 'x')}, {_sorted_by_oldest('b', 'x')}]")
    assert [each.points[Point.QUEUE_SORT] for each in both.settings.profiles] == [("Oldest",)] * 2


def _args(name, args):
    return f"profiles: [{{pluginConfig: [{{name: {name}, args: {args}}}]}}]"


def _enabled(point, name):
    return f"profiles: [{{plugins: {{{point}: {{enabled: [{{name: {name}}}]}}}}}}]"


REFUSED = {
    "Profiles: []": "Profiles: unknown field; did you mean profiles?",
    "clientConnection: {zzz: 1}": "clientConnection.zzz: unknown field; allowed: accept",
    "percentageOfNodesToScore: 101": "percentageOfNodesToScore: must be from 0 to 100, not 101",
    "parallelism: 0": "parallelism: must be at least 1, not 0",
    "parallelism: '4'": 'parallelism: must be a whole number, not "4"',
    "podInitialBackoffSeconds: 11": "must be at least podInitialBackoffSeconds (11), not 10",
    "leaderElection: {retryPeriod: 9s}": "renewDeadline: must be above 1.2 x retryPeriod (9s)",
    "leaderElection: {retryPeriod: 2}": "retryPeriod: must be a duration such as 15s",
    "extenders: [{prioritizeVerb: p}]": "extenders[0].weight: must be above zero",
    "profiles: {}": "profiles: must be a list, not a mapping",
    "profiles: [{schedulerName: 1}]": "schedulerName: must be text, not 1: put it in quotes",
    "profiles: [{schedulerName: default-scheduler}]": "`replaceDefaultScheduler: true`",
    _enabled("filter", "NodePort"): (
        'profiles[0].plugins.filter.enabled[0].name: unknown plugin "NodePort"; '
        "did you mean NodePorts?"
    ),
    _enabled("filter", "EBSLimits"): "was removed from Kubernetes: use NodeVolumeLimits",
    _enabled("bind", "Zone"): "not a bind plugin; enable it under: multiPoint, filter, score",
    _enabled("multiPoint", "Oldest"): "exactly one plugin, such as PrioritySort, but PrioritySort",
    _enabled("filter", "Zone"): "add an entry with the args of Zone: needs the field `zoneName`",
    _args("Zone", "{zonename: a}"): "args.zonename: unknown field; did you mean zoneName?",
    _args("Zone", "{zoneName: moon}"): "pluginConfig[0].args: zoneName must be on Earth",
    _args("Zone", "{zoneName: a, bonus: {b: c}}"): "args.bonus.b: must be a whole number",
    _args("Zone", "{kind: Other}"): 'args.kind: must be ZoneArgs or absent, not "Other"',
    _args("Rewrite", "{a: 1}"): "args.a: unknown field; allowed: none",
    _args("NodeResourcesFit", "{scoringStrategy: {type: Most}}"): (
        'args.scoringStrategy.type: must be one of "LeastAllocated", "MostAllocated"'
    ),
    f"profiles: [{_sorted_by_oldest('a', 'x')}, {_sorted_by_oldest('b', 'z')}]": (
        "profiles[1].plugins.queueSort: all profiles share one queue"
    ),
    f"profiles: [{_sorted_by_oldest('a', 'x')}, {{schedulerName: b}}]": "share one queue",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=REFUSED.values())
def test_a_refusal_names_the_field_and_what_is_allowed(text, message):
    with pytest.raises(ConfigError) as caught:
        read(text)
    assert message in str(caught.value)


NOTED = {
    "parallelism: 16": "parallelism: ignored, since Berth works on all nodes at once",
    "enableProfiling: false": "enableProfiling: ignored, since Berth has no profiling endpoint",
    "delayCacheUntilActive: true": "ignored, since a standby keeps its cache warm",
    "clientConnection: {burst: 5}": "burst: ignored, since nothing is throttled without qps",
    _args("Zone", "{zoneName: a}"): "pluginConfig[0]: ignored, since Zone is not enabled",
    _args("NodeName", "{a: 1}"): "ignored, since NodeName takes no args",
    _args("VolumeBinding", "{shape: [{utilization: 0, score: 10}]}"): "by their free storage",
    _enabled("score", "DynamicResources"): "since Berth's DynamicResources has no score step",
    _enabled("permit", "GangScheduling"): "since Berth's GangScheduling has no permit step",
    **{
        _enabled("preFilter", name): f"since Berth's {name} has no preFilter step"
        for name in ("TaintToleration", "NodeName", "NodeUnschedulable")
    },
    _enabled("multiPoint", "DeferredPodScheduling"): "does not preempt for a deferred resize",
    **{
        _enabled(point, name): f"{words}, since Coscheduling places Kubernetes' own pod groups"
        for point, name, words in [
            ("multiPoint", "TopologyPlacementGenerator", "TopologyPlacementGenerator is ignored"),
            ("multiPoint", "PodGroupPodsCount", "PodGroupPodsCount is ignored"),
            ("placementGenerate", "TopologyPlacementGenerator", "placementGenerate: ignored"),
            ("placementScore", "NodeResourcesFit", "placementScore: ignored"),
            ("podGroupPostFilter", "DefaultPreemption", "podGroupPostFilter: ignored"),
        ]
    },
    _args("NodeResourceFit", "{}"): "did you mean NodeResourcesFit?",
    "profiles: [{plugins: {score: {disabled: [{name: Imagelocality}, {name: Imagelocality}]}}}]": (
        'score.disabled: there is no plugin "Imagelocality"; did you mean ImageLocality?'
    ),
}


@pytest.mark.parametrize(("text", "ending"), NOTED.items(), ids=NOTED.values())
def test_a_field_without_effect_is_noted_once(text, ending):
    (note,) = read(text).notes
    assert note.endswith(ending)


@pytest.mark.parametrize("point", ["multiPoint", "preFilter", "filter"])
def test_node_declared_features_can_be_named_without_a_note(point):
    assert read(_enabled(point, "NodeDeclaredFeatures")).notes == ()
