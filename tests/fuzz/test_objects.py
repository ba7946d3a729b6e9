"""Whatever one object's annotations, labels and custom fields hold, other pods are placed."""

import json
import logging
from contextlib import contextmanager
from logging.handlers import BufferingHandler

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from scheduler.explain import keys
from scheduler.explain.annotations import history_key
from scheduler.offline.diagnosis.ranking import recorded
from scheduler.plugins.load_aware import annotations as load
from scheduler.plugins.reservation.model import annotations as names
from scheduler.plugins.reservation.model.objects import RESERVATIONS
from scheduler.sdk.testing import node, pod
from tests.plugins.load_aware.loads import koordinated, node_metric, placed
from tests.plugins.reservation.bookings import WEB, reservation
from tests.support import gangs
from tests.support.commands import berth
from tests.support.fuzzing import DEEP, JUNK, TRICKY, spoilt, spoilt_json, with_deep_field
from tests.support.harness import decode, merged

PREFIX = keys.PREFIXES[0]
TERM = {"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["1"]}]}
RUNNER_UP = {"node": "b", "score": 1, "behind": {"Fit": 1}}
PERCENT = {"cpu": 50}
SOUND = {
    names.AFFINITY: {
        "reservationSelector": {},
        "requiredDuringSchedulingIgnoredDuringExecution": {"reservationSelectorTerms": [TERM]},
        "tolerations": [{"key": "a", "operator": "Exists"}],
    },
    names.ALLOCATED: {"name": "r", "uid": "r"},
    names.EXACT_MATCH: {"resourceNames": ["cpu"]},
    names.RESTRICTED_OPTIONS: {"resources": ["cpu"]},
    load.THRESHOLDS: {
        "usageThresholds": PERCENT,
        "prodUsageThresholds": PERCENT,
        "aggregatedUsage": {
            "usageThresholds": PERCENT,
            "usageAggregationType": "p90",
            "usageAggregatedDuration": "5m",
        },
    },
    load.RAW_ALLOCATABLE: {"cpu": "4"},
    load.FACTORS: PERCENT,
    keys.SUMMARY: {"node": "a", "feasible": 2, "score": 2, "runnersUp": [RUNNER_UP]},
    f"{PREFIX}finalscore-result": {"a": {"Fit": "2"}},
}
LISTS = {f"{gangs.GANG}/groups": ["default/g"], history_key(PREFIX): [{"a": "b"}]}
PLAIN = [
    *(f"{gangs.GANG}/{each}" for each in ("name", "min-available", "waiting-time", "match-policy")),
    *(gangs.REQUIRED, gangs.PREFERRED, load.AFTER_SCHEDULED, load.AFTER_INITIALIZED),
    *(keys.REQUEST, keys.CUSTOM, keys.OMITTED, names.NODE, names.POLICY, names.IS_STAND_IN),
]
LABELS = [names.ORDER, names.PRIORITY, "a", *gangs.LABELS.values()]
LABELS += ["koordinator.sh/qosClass", "koordinator.sh/priority-class"]
LABELS += [f"pod-group.{gangs.KOORDINATOR}/{each}" for each in ("name", "min-available")]


@contextmanager
def no_tracebacks():
    handler, root = BufferingHandler(10_000), logging.getLogger()
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)
    assert not [each.exc_info[1] for each in handler.buffer if each.exc_info]


def assert_harmless(*manifests):
    sound = node("spare", taints=[{"key": "spare", "effect": "NoSchedule"}])
    with no_tracebacks(), koordinated(sound, *manifests, allowCustomizeEstimation=True) as cluster:
        cluster.add(pod("bystander", tolerations=[{"operator": "Exists"}]))
        assert cluster.node_of("bystander")


def assert_harmless_everywhere(annotations=(), labels=()):
    def marked(manifest):
        own = manifest["metadata"]
        metadata = {
            "annotations": {**own.get("annotations", {}), **dict(annotations)},
            "labels": {**own.get("labels", {}), **dict(labels)},
        }
        return merged(manifest, metadata=metadata)

    summary = {keys.SUMMARY: json.dumps(SOUND[keys.SUMMARY])}
    running = marked(placed(pod("running", cpu=1, labels=WEB, annotations=summary)))
    owner = pod("owner", cpu=1, labels=WEB, annotations={keys.REQUEST: "full"})
    booked = reservation(cpu=1, allocatePolicy="Restricted")
    others = node("a"), owner, booked, *gangs.declared("g", 2, 2), pod("large", cpu=4, priority=9)
    assert_harmless(running, node_metric(at=1.9e9), *map(marked, others))
    answer = recorded(decode(running))
    assert answer is None or answer.node == "a"


@given(
    st.one_of(st.tuples(st.just(key), spoilt_json(each)) for key, each in (SOUND | LISTS).items())
)
def test_any_json_in_an_annotation(pair):
    assert_harmless_everywhere(annotations=[pair])


@pytest.mark.parametrize("key", [*SOUND, *LISTS])
def test_deep_json_in_an_annotation(key):
    assert_harmless_everywhere({key: with_deep_field(SOUND[key]) if key in SOUND else DEEP})


@given(st.sampled_from(PLAIN), st.sampled_from(LABELS), st.sampled_from(TRICKY))
def test_any_text_in_an_annotation_or_a_label(annotation, label, text):
    assert_harmless_everywhere({annotation: text}, {label: text})


@pytest.mark.parametrize("text", [str(2**31), "9" * 63, "9" * 5000], ids=len)
def test_a_priority_label_out_of_range_is_passed_over(text):
    booked = decode(reservation(labels={names.PRIORITY: text, names.ORDER: text}), RESERVATIONS)
    assert booked.stand_in.priority == 2**31 - 1


@pytest.mark.parametrize(("text", "seconds"), [("+5", 5), ("\u0665", 9), ("5\n", 9), ("-5", 9)])
def test_seconds_are_read_as_go_reads_them(text, seconds):
    assert load.parse_seconds(text, otherwise=9) == seconds


AVOIDS = {"topologyKey": "z", "labelSelector": {"matchLabels": WEB}, "matchLabelKeys": ["app"]}
TEMPLATE = {
    "priority": 1,
    "hostNetwork": True,
    "containers": [{"ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": 1}}}],
    "volumes": [{"name": "v", "emptyDir": {}}],
    "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [AVOIDS]}},
}
HELD = {
    "phase": "Available",
    "nodeName": "a",
    "allocatable": {"cpu": "1"},
    "conditions": [{"type": "Ready", "lastTransitionTime": "2030-01-01T00:00:00Z"}],
}
CUSTOM = [
    reservation(template=TEMPLATE, labels=WEB, ttl="1h", expires="2031-01-01T00:00:00Z"),
    reservation(cpu=1, status=HELD),
    gangs.group("g", 2, minResources={"cpu": "1"}, scheduleTimeoutSeconds=10),
    node_metric(pods={"running": 1}, p90={"5m": 1})
    | {"spec": {"metricCollectPolicy": {"reportIntervalSeconds": 60}}},
]


def with_spoilt_body(manifest):
    body = {name: manifest[name] for name in ("spec", "status") if name in manifest}
    storable = [each for each in JUNK if each not in (None, [None])]  # the server prunes nulls
    return spoilt(body, storable).map(lambda changed: manifest | changed)


@given(st.one_of(map(with_spoilt_body, CUSTOM)))
@example(gangs.group("g", 2, scheduleTimeoutSeconds=10**400))
@example(CUSTOM[-1] | {"spec": {"metricCollectPolicy": {"reportIntervalSeconds": 10**400}}})
def test_any_value_in_a_custom_resource(manifest):
    others = [node("a"), placed(pod("running", cpu=1)), pod("owner", cpu=1, labels=WEB)]
    others += gangs.members("g", 2)
    result = berth("simulate", "-f", "-", stdin=json.dumps([manifest, *others]))
    if result.exit_code == 1:  # as an informer passes it over
        assert result.stderr.count("\n") == 1
    else:
        assert_harmless(manifest, *others)
