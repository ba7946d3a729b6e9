import pytest

from scheduler.sandbox.manifests import node
from tests.plugins.volumes.storage import (
    BOUND,
    ZONE,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    dynamic_class,
    only_in,
    pod,
    reference,
    required_driver,
    storage_class,
    volume,
)
from tests.support.harness import Harness, merged

DISK = {"gcePersistentDisk": {"pdName": "disk"}}
HOLDER = pod("holder", "x", nodeName="a")
NEIGHBOUR = pod("neighbour", "y", nodeName="a")
PLAIN = pod("plain", nodeName="a")

NO_CLAIM = []
CLAIM_IN_USE = [*bound("x", modes=["ReadWriteOncePod"]), HOLDER, *bound("y"), NEIGHBOUR]
DISK_IN_USE = [*bound("x"), pod("holder", DISK, nodeName="a", namespace="other")]
FULL = [*bound("x"), *bound("y"), csi_node("a", 1), NEIGHBOUR, attachment("pv-y", "a"), PLAIN]
NO_DRIVER = [*bound("x"), required_driver(), csi_node("a", driver="other")]
NO_VOLUME = [storage_class(), claim("x"), csi_node("a"), *bound("y"), NEIGHBOUR]
NO_ROOM = [dynamic_class(), csi_driver(), claim("x", "dynamic"), capacity("1", {}, "2Mi")]
WRONG_ZONE = bound("x", meta={"labels": {ZONE: "west"}})
LOST = [claim("x", meta={"annotations": BOUND}, volumeName="1", phase="Lost")]


def case(sentence, objects, wakes, put=None, delete=None):
    return pytest.param(objects, put, delete, wakes, id=sentence)


@pytest.mark.parametrize(("objects", "put", "delete", "wakes"), [
    case("its claim is created", NO_CLAIM, True, claim("x")),
    case("not another claim", NO_CLAIM, False, claim("y")),
    case("not a namesake elsewhere", NO_CLAIM, False, claim("x", meta={"namespace": "other"})),
    case("the claim's holder goes", CLAIM_IN_USE, True, delete=HOLDER),
    case("not another claim's holder", CLAIM_IN_USE, False, delete=NEIGHBOUR),
    case("the disk's holder in another namespace goes", DISK_IN_USE, True, delete=DISK_IN_USE[-1]),
    case("a limit is raised", FULL, True, csi_node("a", 2)),
    case("a limit is lifted", FULL, True, csi_node("a")),
    case("not a lowered limit", FULL, False, csi_node("a", 0)),
    case("a CSINode is added", FULL, True, csi_node("b", 1)),
    case("a pod with a volume goes", FULL, True, delete=NEIGHBOUR),
    case("not a pod without", FULL, False, delete=PLAIN),
    case("an attachment goes", FULL, True, delete=attachment("pv-y", "a")),
    case("its driver is installed", NO_DRIVER, True, csi_node("a")),
    case("its driver may now be missing", NO_DRIVER, True, csi_driver(False)),
    case("its CSIDriver goes", NO_DRIVER, True, delete=required_driver()),
    case("not another change of its CSIDriver", NO_DRIVER, False,
         csi_driver(preventPodSchedulingIfMissing=True)),
    case("a free volume appears", NO_VOLUME, True, volume("1", "b")),
    case("a volume is reserved for it", NO_VOLUME, True, volume("1", "b", claimRef=reference("x"))),
    case("not another claim's volume", NO_VOLUME, False, volume("1", claimRef=reference("z"))),
    case("the volume that its claim names appears", LOST, True,
         volume("1", claimRef=reference("z"))),
    case("not a pod whose volume stays bound", NO_VOLUME, False, delete=NEIGHBOUR),
    case("its claim changes", NO_VOLUME, True, claim("x", size="2Gi")),
    case("a node is relabelled", NO_VOLUME, True, node("a", labels={ZONE: "west"})),
    case("allowed topologies change", NO_VOLUME, True,
         storage_class(allowedTopologies=only_in("west"))),
    case("not another change of a class", NO_VOLUME, False, storage_class(reclaimPolicy="Retain")),
    case("a node migrates a plugin", NO_VOLUME, True,
         csi_node("a", migrated="kubernetes.io/cinder")),
    case("not another change of a CSINode", NO_VOLUME, False, csi_node("a", 9)),
    case("capacity grows", NO_ROOM, True, capacity("1", {}, "3Mi")),
    case("not capacity that shrinks", NO_ROOM, False, capacity("1", {}, "1Mi")),
    case("capacity is no longer tracked", NO_ROOM, True, csi_driver(False)),
    case("its volume's zone changes", WRONG_ZONE, True,
         merged(WRONG_ZONE[0], metadata={"labels": {ZONE: "north"}})),
    case("not another change of a volume", WRONG_ZONE, False,
         merged(WRONG_ZONE[0], spec={"capacity": {"storage": "2Gi"}})),
])  # fmt: skip
async def test_a_rejected_pod_is_tried_again_when(objects, put, delete, wakes):
    async with Harness(node("a", labels={ZONE: "east"}), *objects) as harness:
        harness.put(pod("p", "x", DISK))
        await harness.settle()
        assert harness.attempts("p") == 1
        harness.put(put) if put else harness.delete(delete)
        await harness.settle()
        assert (harness.attempts("p") > 1 or "p" in harness.bound) == wakes
