"""No annotation is ignored without a word."""

import json

import pytest

from tests.plugins.load_aware.loads import SK, big, koordinated, node_metric, p

THRESHOLDS = f"{SK}usage-thresholds"
P90 = {"usageThresholds": {"cpu": 20}, "usageAggregationType": "p90"}
ON_A_NODE = {
    "is ignored until it is corrected": (THRESHOLDS, "["),
    "Expected `int` >= 0": (THRESHOLDS, '{"usageThresholds": {"cpu": -1}}'),
    "'usageThreshold' is none of usageThresholds": (THRESHOLDS, '{"usageThreshold": {"cpu": 1}}'),
    "add 'x' to the arg supportedResources": (THRESHOLDS, '{"usageThresholds": {"x": 1}}'),
    "needs a usageAggregationType": (
        THRESHOLDS,
        '{"aggregatedUsage": {"usageThresholds": {"cpu": 1}}}',
    ),
    "MetricsAPI is asked only for": (THRESHOLDS, json.dumps({"aggregatedUsage": P90})),
    "raw-allocatable is ignored": ("node.koordinator.sh/raw-allocatable", '{"cpu": "x"}'),
}


def complaints(cluster, name):
    return [note for reason, note in cluster.events(name) if reason == "IgnoredAnnotation"]


@pytest.mark.parametrize(("why", "annotation"), ON_A_NODE.items(), ids=ON_A_NODE)
def test_a_node_is_told_once(why, annotation, caplog):
    key, text = annotation
    with koordinated(big(annotations={key: text}), source="MetricsAPI") as cluster:
        cluster.add(big(annotations={key: text, "other": "change"}))
        (note,) = complaints(cluster, "a")
    assert key in note
    assert why in note
    assert caplog.text.count(why) == 1


def test_an_annotation_is_checked_when_it_changes():
    sound = json.dumps({"usageThresholds": {"cpu": 50}, "aggregatedUsage": P90})
    with koordinated(big(annotations={THRESHOLDS: sound})) as cluster:
        assert complaints(cluster, "a") == []
        cluster.add(big(annotations={THRESHOLDS: sound[:-1]}))
        assert len(complaints(cluster, "a")) == 1


@pytest.mark.parametrize(
    ("name", "sound", "broken"),
    [
        ("scaling-factors", '{"cpu": 5}', '{"cpu": -5}'),
        ("seconds-after-pod-scheduled", "60", "1m"),
        ("seconds-after-initialized", "0", "-1"),
    ],
)
def test_each_of_several_like_pods_is_told(name, sound, broken):
    key = f"{SK}load-estimated-{name}"
    pods = [p(f"p{n}", annotations={key: broken if n else sound}) for n in range(5)]
    with koordinated(big(), node_metric(), *pods, allowCustomizeEstimation=True) as cluster:
        assert [len(complaints(cluster, f"p{n}")) for n in range(5)] == [0, 1, 1, 1, 1]
        assert key in complaints(cluster, "p4")[0]
