"""The metrics by plugin."""

from scheduler.sdk import NODES, Rejected
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.plugins import plugin

CALLS = "scheduler_plugin_execution_duration_seconds_count"
ERRORS = "berth_plugin_errors_total"


def test_the_first_call_and_then_a_sample_are_timed():
    rule = plugin(filter=lambda cycle, node: None, permit=lambda cycle, node: Rejected("no"))
    with Cluster(node("a"), *(pod(f"p{i}") for i in range(47)), plugins=[rule]) as cluster:
        attempts = len(cluster._run.writer.events)
        timed = [
            cluster.metric(CALLS, plugin="Custom", extension_point=point, status=status)
            for point, status in [("Filter", "Success"), ("Permit", "Unschedulable")]
        ]
    assert timed == [1 + (attempts - 1) // 23] * 2


def test_every_error_is_counted_from_zero():
    broken = plugin(pre_filter=lambda cycle: 1, on_change=lambda event: 1 / 0, watches=(NODES,))
    labels = {"plugin": "Custom", "extension_point": "PreFilter", "profile": "berth"}
    with Cluster(node("a"), plugins=[broken]) as cluster:
        assert cluster.metric(ERRORS, **labels) == 0
        cluster.add(pod("p"), pod("q"))
        assert cluster.metric(ERRORS, **labels) == 2
        assert cluster.metric(ERRORS, plugin="Custom", extension_point="OnChange", profile="") == 1
