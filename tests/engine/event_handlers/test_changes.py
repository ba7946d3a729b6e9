import msgspec
import numpy as np
import pytest

from benchmarks.scale import objects
from scheduler.engine.event_handlers.changes import change_between
from scheduler.sdk import NODES, PODS, Change, Plugin, Rejected
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.harness import merged

NODE = objects.node("n", "zone")
POD = objects.plain_pod("p")
NOTHING = Change(0)
UPGRADE = {"status": {"nodeInfo": {"kubeletVersion": "v9"}}}
RELABEL = {"metadata": {"labels": {"new": "label"}}}


def conditions(**changes):
    return {"status": {"conditions": [each | changes for each in NODE["status"]["conditions"]]}}


def container(**changes):
    return {"spec": {"containers": [POD["spec"]["containers"][0] | changes]}}


UPDATES = {
    "a heartbeat": (NODE, conditions(lastHeartbeatTime="2030-01-01T00:00:00Z"), NOTHING),
    "a kubelet's upgrade": (NODE, UPGRADE, Change.OTHER),
    "a provider ID": (NODE, {"spec": {"providerID": "cloud://other"}}, Change.OTHER),
    "a capacity": (NODE, {"status": {"capacity": {"cpu": "999"}}}, Change.OTHER),
    "an image": (NODE, {"status": {"images": [{"names": ["x"], "sizeBytes": 1}]}}, Change.OTHER),
    "a condition's reason": (NODE, conditions(reason="Other"), Change.OTHER),
    "a node's finalizer": (NODE, {"metadata": {"finalizers": ["a/b"]}}, Change.OTHER),
    "a condition's status": (NODE, conditions(status="Unknown"), Change.CONDITIONS),
    "a label": (NODE, RELABEL, Change.LABELS),
    "a cordon": (NODE, {"spec": {"unschedulable": True}}, Change.TAINTS),
    "an allocatable amount": (NODE, {"status": {"allocatable": {"cpu": "9"}}}, Change.RESOURCES),
    "a label and an upgrade at once": (NODE, RELABEL | UPGRADE, Change.LABELS | Change.OTHER),
    "a pod's image": (POD, container(image="other"), Change.OTHER),
    "a pod's deadline": (POD, {"spec": {"activeDeadlineSeconds": 5}}, Change.OTHER),
    "a pod's finalizer": (POD, {"metadata": {"finalizers": ["a/b"]}}, Change.OTHER),
    "a toleration": (POD, {"spec": {"tolerations": [{"operator": "Exists"}]}}, Change.TOLERATIONS),
    "a nomination": (POD, {"status": {"nominatedNodeName": "n"}}, NOTHING),
    "a bind": (POD, {"spec": {"nodeName": "n"}}, NOTHING),
}


@pytest.mark.parametrize("update", UPDATES)
def test_each_update_is_reported_as_its_kind_of_change(update):
    before, patch, expected = UPDATES[update]
    after = merged(merged(before, **patch), metadata={"resourceVersion": "2"})
    kind = NODES if before is NODE else PODS
    old, new = (kind.decode(msgspec.json.encode(each)) for each in (before, after))
    assert change_between(old, new) == expected


def is_old(node):
    return node.manifest()["status"].get("nodeInfo", {}).get("kubeletVersion") != "v9"


class OneByOne(Plugin):
    def filter(self, cycle, node):
        return Rejected("old kubelet") if is_old(node) else None


class Cached(Plugin):
    def filter_nodes(self, cycle, nodes):
        old = nodes.cached("old", lambda nodes: np.array([is_old(each) for each in nodes]))
        return {Rejected("old kubelet"): old}


@pytest.mark.parametrize("plugin", [OneByOne, Cached])
def test_a_pod_is_placed_once_a_field_of_a_nodes_manifest_lets_it(plugin):
    with Cluster(node("a"), pod("p"), plugins=[plugin]) as cluster:
        assert "old kubelet" in cluster.why_pending("p")
        cluster.patch(node("a"), UPGRADE)
        cluster.advance(2)
        assert cluster.node_of("p") == "a"
