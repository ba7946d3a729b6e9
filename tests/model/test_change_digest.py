import gc

import msgspec
import pytest

from benchmarks.scale import objects
from scheduler.model.change_digest import digest_of
from scheduler.model.decode import NODES, PODS
from scheduler.model.frozen import freeze
from tests.support.harness import merged

LATER = "2030-01-01T00:00:00Z"
POD = objects.running_pod("p", "default", "app", "n")
NODE = objects.node("n", "zone")


def stored(manifest, version):
    metadata = {"uid": "u", **manifest["metadata"], "resourceVersion": version}
    metadata["managedFields"] = [{"time": version}]
    return msgspec.json.encode({**manifest, "metadata": metadata})


def with_each(manifest, field, only=None, **changes):
    items = manifest["status"][field]
    items = [each | changes if only in (None, each.get("type")) else each for each in items]
    return merged(manifest, status={field: items})


def with_condition(**condition):
    return merged(POD, status={"conditions": [*POD["status"]["conditions"], condition]})


ROUTINE = {
    "a heartbeat": with_each(NODE, "conditions", lastHeartbeatTime=LATER),
    "a restart": with_each(POD, "containerStatuses", restartCount=1, ready=False),
    "lost readiness": with_each(POD, "conditions", "Ready", status="False"),
    "a readiness gate": with_condition(type="example.com/gate", status="True"),
    "a new address": merged(POD, status={"podIP": "10.1.0.2"}),
}
CHANGES = {
    "a node's condition": with_each(NODE, "conditions", "Ready", status="False"),
    "its message, which plugins can read": with_each(NODE, "conditions", message="other"),
    "a label named like a heartbeat": merged(NODE, metadata={"labels": {"lastHeartbeatTime": "x"}}),
    "a cordon": merged(NODE, spec={"unschedulable": True}),
    "a node's namesake": merged(NODE, metadata={"uid": "other"}),
    "a pod's namesake": merged(POD, metadata={"uid": "other"}),
    "a label": merged(POD, metadata={"labels": {"tier": "front"}}),
    "a deletion": merged(POD, metadata={"deletionTimestamp": LATER}),
    "a toleration": merged(POD, spec={"tolerations": [{"operator": "Exists"}]}),
    "an unreadable spec": merged(POD, spec={"priority": "high"}),
    "a bad quantity": merged(POD, spec={"overhead": {"cpu": "much"}}),
    "the end": merged(POD, status={"phase": "Succeeded"}),
    "a resize": with_each(POD, "containerStatuses", allocatedResources={"cpu": "2"}),
    "a pod-level resize": merged(POD, status={"resources": {"requests": {"cpu": "2"}}}),
    "a pod-level allocation": merged(POD, status={"allocatedResources": {"cpu": "2"}}),
    "CPUs through a claim": merged(
        POD, status={"nodeAllocatableResourceClaimStatuses": [{"resources": {"cpu": "2"}}]}
    ),
    "a declared feature": merged(NODE, status={"declaredFeatures": ["New"]}),
    "a refused resize": with_condition(type="PodResizePending", reason="Infeasible"),
    "a preemption": with_condition(type="DisruptionTarget", status="True"),
    "initialization": with_each(POD, "conditions", "Initialized", lastTransitionTime=LATER),
}


@pytest.mark.parametrize("update", ROUTINE | CHANGES)
def test_only_routine_leaves_the_digest_as_it_is(update):
    manifest = (ROUTINE | CHANGES)[update]
    kind, before = (PODS, POD) if manifest["kind"] == "Pod" else (NODES, NODE)
    old, new = digest_of(kind, stored(before, "1")), digest_of(kind, stored(manifest, "2"))
    assert (new.digest == old.digest) == (update in ROUTINE)
    assert (new.name, new.resource_version) == (manifest["metadata"]["name"], "2")
    assert new.decode() == kind.decode(stored(manifest, "2"))


def test_every_version_of_a_pod_counts_until_a_kubelet_has_it():
    assert digest_of(PODS, stored(objects.plain_pod("p"), "1")).digest is None


def test_what_has_no_digest_is_left_to_the_decoder():
    assert digest_of(PODS, stored(merged(POD, status={"startTime": "soon"}), "1")) is None


def test_the_collector_need_not_visit_a_pods_annotations():
    assert not gc.is_tracked(PODS.decode(stored(POD, "1")).annotations)
    changed = PODS.decode(stored(POD, "1")).replace(annotations={"a": "b"})
    assert not gc.is_tracked(changed.annotations)
    assert gc.is_tracked(freeze({"could be in a cycle": []}))


def test_a_bound_pods_annotations_read_like_a_pending_pods():
    written = POD["metadata"]["annotations"]
    bound, pending = PODS.decode(stored(POD, "1")).annotations, freeze(written)
    assert bound == pending == bound == PODS.decode(stored(POD, "2")).annotations
    assert (bound != pending, bound != {}, hash(bound)) == (False, True, hash(pending))
    assert ({**bound}, len(bound), bound.get("absent", "")) == (written, 2, "")
    assert "prometheus.io/port" in bound
    with pytest.raises(TypeError):
        bound["a"] = "b"
