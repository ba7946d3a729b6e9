"""Profiles with the plugins and points that scheduler-plugins and Koordinator ship."""

import re

import pytest

from scheduler.config import ConfigError, parse
from scheduler.plugins import BUILT_IN
from scheduler.sdk import Plugin


def plugins(**sections):
    """Each section is a list of names, of which those after a minus are disabled."""
    return {
        section: {
            "enabled": [{"name": name} for name in text.split() if name[0] != "-"],
            "disabled": [{"name": name[1:]} for name in text.split() if name[0] == "-"],
        }
        for section, text in sections.items()
    }


def profile_of(sections, registry=BUILT_IN, **fields):
    return parse({"profiles": [{"plugins": sections, **fields}]}, registry).settings.profiles[0]


def steps(error):
    return re.findall(r"remove (\w+) from ([\w, ]+) \(", str(error))


NODE_LEVEL = "NodeNUMAResource DeviceShare"
KOORDINATOR = plugins(
    preEnqueue="Coscheduling",
    queueSort="-* Coscheduling",
    preFilter=f"SchedulingHint Reservation {NODE_LEVEL} Coscheduling ElasticQuota",
    filter=f"LoadAwareScheduling {NODE_LEVEL} Reservation",
    postFilter="-* Reservation Coscheduling ElasticQuota DefaultPreemption",
    preScore="Reservation Coscheduling",
    score=f"LoadAwareScheduling {NODE_LEVEL} Reservation Coscheduling",
    reserve=f"LoadAwareScheduling {NODE_LEVEL} Reservation Coscheduling ElasticQuota",
    permit="Coscheduling",
    preBind=f"{NODE_LEVEL} Reservation Coscheduling DefaultPreBind",
    bind="-* Reservation DefaultBinder",
    postBind="Coscheduling",
)
SECOND_SCHEDULER = plugins(
    multiPoint="-PrioritySort Coscheduling CapacityScheduling NodeResourceTopologyMatch "
    "NodeResourcesAllocatable"
)
STOCK = {
    "Koordinator": (KOORDINATOR, {"NodeNUMAResource", "DeviceShare", "SchedulingHint"}),
    "scheduler-plugins": (
        SECOND_SCHEDULER,
        {"NodeResourceTopologyMatch", "NodeResourcesAllocatable"},
    ),
}


@pytest.mark.parametrize(("sections", "lacking"), STOCK.values(), ids=STOCK)
def test_a_stock_profile_loads_once_the_one_error_has_been_followed(sections, lacking):
    with pytest.raises(ConfigError) as caught:
        profile_of(sections)
    assert {name for name, _ in steps(caught.value)} == lacking
    for name, places in steps(caught.value):
        for place in places.split(", "):
            sections[place]["enabled"].remove({"name": name})
    profile = profile_of(sections)
    assert "ElasticQuota" in profile.points["preFilter"]
    assert "Coscheduling" in profile.points["permit"]
    assert "DefaultPreemption" in profile.points["postFilter"]


def test_koordinators_args_load_with_their_headers():
    batch = [{"name": f"kubernetes.io/batch-{name}", "weight": 1} for name in ("cpu", "memory")]
    args = {
        "NodeResourcesFit": {"scoringStrategy": {"type": "LeastAllocated", "resources": batch}},
        "LoadAwareScheduling": {
            "filterExpiredNodeMetrics": False,
            "nodeMetricExpirationSeconds": 300,
            "resourceWeights": {"cpu": 1, "memory": 1},
            "usageThresholds": {"cpu": 0, "memory": 95},
            "estimatedScalingFactors": {"cpu": 85, "memory": 70},
        },
        "ElasticQuota": {"quotaGroupNamespace": "koordinator-system"},
    }
    version = {"apiVersion": "kubescheduler.config.k8s.io/v1"}
    entries = [{"name": n, "args": version | {"kind": f"{n}Args"} | a} for n, a in args.items()]
    profile = profile_of(plugins(score="LoadAwareScheduling"), pluginConfig=entries)
    assert profile.plugins["LoadAwareScheduling"].args.node_metric_expiration_seconds == 300


def test_priority_sort_stands_in_for_coschedulings_sort():
    sections = plugins(queueSort="-* Coscheduling", postFilter="Coscheduling")
    configuration = parse({"profiles": [{"plugins": sections}]})
    assert configuration.settings.profiles[0].points["queueSort"] == ("PrioritySort",)
    assert any("PrioritySort is on" in note for note in configuration.notes)


def test_a_plugin_that_is_named_at_their_points_stands_at_all_that_it_needs():
    def points(name, **sections):
        profile = profile_of(plugins(**sections))
        return [point for point, names in profile.points.items() if name in names]

    theirs = dict.fromkeys(["preFilter", "postFilter", "reserve"], "CapacityScheduling")
    assert points("ElasticQuota", **theirs) == points("ElasticQuota", multiPoint="ElasticQuota")
    load = "LoadAwareScheduling"
    assert points(load, score=load) == ["preFilter", "score"]
    assert points(load, score=load, preFilter=f"-{load}") == ["score"]


def test_a_users_plugin_with_one_of_their_names_is_taken_as_it_is():
    class DeviceShare(Plugin):
        def pre_filter(self, cycle):
            pass

    registry = {**BUILT_IN, "DeviceShare": DeviceShare}
    assert "DeviceShare" in profile_of(plugins(preFilter="DeviceShare"), registry).plugins
