import pytest

from scheduler.model.errors import BerthError
from scheduler.sandbox.manifests import node
from tests.plugins.volumes.storage import (
    BETA_ZONE,
    BOUND,
    HOST,
    SELECTED_NODE,
    ZONE,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    dynamic_class,
    ephemeral,
    only_in,
    reference,
    storage_class,
    volume,
)
from tests.plugins.volumes.verdicts import case, table, verdicts, without
from tests.support.harness import configuration

IMMEDIATE = "pod has unbound immediate PersistentVolumeClaims"
AFFINITY = "node(s) didn't match PersistentVolume's node affinity"
NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
NO_ROOM = "node(s) did not have enough free storage"

LOCAL = storage_class()
DOOMED = {"deletionTimestamp": "2025-01-01T00:00:00Z", "finalizers": ["example.com/keep"]}
EBS = {"awsElasticBlockStore": {"volumeID": "vol-1"}}
TRACKED = [dynamic_class(), csi_driver(), claim("x", "dynamic", "5Gi")]


def owned_by(uid):
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": uid, "controller": True}
    return {"ownerReferences": [owner]}


def selecting(node_name):
    return {"annotations": {SELECTED_NODE: node_name}}


@table(
    case("a claim that is being deleted", [LOCAL, claim("x", meta=DOOMED)], ["x"],
         abc='persistentvolumeclaim "x" is being deleted'),
    case("a claim that lost its volume", [claim("x", volumeName="gone", phase="Lost")], ["x"],
         abc='persistentvolumeclaim "x" bound to non-existent persistentvolume "gone"'),
    case("an ephemeral volume waits for its claim", [], [ephemeral()],
         abc='waiting for ephemeral volume controller to create the persistentvolumeclaim "p-v0"'),
    case("an ephemeral volume refuses another's claim", [claim("p-v0", meta=owned_by("other"))],
         [ephemeral()],
         abc="PVC default/p-v0 was not created for pod default/p (pod is not owner)"),
    case("an ephemeral volume uses its own claim",
         [LOCAL, claim("p-v0", meta=owned_by("default/p")), volume("1", "a")], [ephemeral()],
         bc=NO_VOLUME),
    case("an immediate class must bind first",
         [storage_class(volumeBindingMode="Immediate"), claim("x")], ["x"], abc=IMMEDIATE),
    case("an unknown class counts as immediate", [claim("x")], ["x"], abc=IMMEDIATE),
    case("naming a volume is not yet being bound",
         [LOCAL, volume("1"), claim("x", volumeName="1")], ["x"], abc=IMMEDIATE),
    case("a bound volume without affinity goes anywhere", bound("x"), ["x"]),
    case("a bound volume keeps the pod in its zone", bound("x", {ZONE: "east"}), ["x"], c=AFFINITY),
    case("one term of a volume's affinity is enough", bound("x", "a", "c"), ["x"], b=AFFINITY),
    case("every bound volume must be within reach",
         [*bound("x", {ZONE: "east"}), *bound("y", "b", "c")], ["x", "y"], ac=AFFINITY),
    case("matchFields in a volume's affinity always holds",
         bound("x", {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}),
         ["x"]),
    case("a migrated disk needs its driver's zone label",
         [*bound("x", {ZONE: "east"}, **EBS), csi_node("a", migrated="kubernetes.io/aws-ebs"),
          csi_node("b")], ["x"], ac=AFFINITY),
    case("a migrated disk takes its zones from its labels",
         [*bound("x", meta={"labels": {BETA_ZONE: "east__west"}}, **EBS),
          node("d", labels={"topology.ebs.csi.aws.com/zone": "west"}),
          *(csi_node(name, migrated="kubernetes.io/aws-ebs") for name in "ad")], ["x"], a=AFFINITY),
    case("a node can fail for a bound and an unbound claim at once",
         [LOCAL, *bound("x", "a"), claim("y"), volume("1", "a", "b")], ["x", "y"],
         b=AFFINITY, c=f"{NO_VOLUME}, {AFFINITY}"),
)  # fmt: skip
async def test_claims_and_bound_volumes(objects, volumes, expected):
    assert await verdicts(objects, volumes) == expected


@table(
    case("too small a volume will not do",
         [claim("x", size="2Gi"), volume("1", "a"), volume("2", "b", size="2Gi")], ["x"],
         ac=NO_VOLUME),
    case("class, mode and attributes class must agree",
         [claim("x"), volume("1", "a", class_name="other"), volume("2", "b", volumeMode="Block"),
          volume("3", "c", volumeAttributesClassName="fast")], ["x"], abc=NO_VOLUME),
    case("the class annotation wins over the field",
         [claim("x"), volume("1", "a", class_name="other", meta={
             "annotations": {"volume.beta.kubernetes.io/storage-class": "local"}})], ["x"],
         bc=NO_VOLUME),
    case("a volume must offer every access mode",
         [claim("x", accessModes=["ReadWriteMany"]), volume("1", "a"),
          volume("2", "b", accessModes=["ReadWriteOnce", "ReadWriteMany"])], ["x"], ac=NO_VOLUME),
    case("a claim's selector picks by the volume's labels",
         [claim("x", selector={"matchLabels": {"disk": "ssd"}}), volume("1", "a"),
          volume("2", "b", meta={"labels": {"disk": "ssd"}})], ["x"], ac=NO_VOLUME),
    case("released, terminating and others' volumes are not on offer",
         [claim("x"), volume("1", "a", phase="Released"), volume("2", "b", meta=DOOMED),
          volume("3", "c", claimRef=reference("other"))], ["x"], abc=NO_VOLUME),
    case("a volume reserved for the claim shuts out the rest",
         [claim("x"), volume("1", "a"), volume("2", "b", claimRef=reference("x"))], ["x"],
         ac=NO_VOLUME),
    case("a reservation for an earlier claim of that name does not count",
         [claim("x"), volume("1", "a"), volume("2", "b", claimRef=reference("x", uid="old"))],
         ["x"], bc=NO_VOLUME),
    case("two claims need two volumes",
         [claim("x"), claim("y"), volume("1", {ZONE: "east"}), volume("2", "b", "c")], ["x", "y"],
         ac=NO_VOLUME),
    case("the smaller claim chooses first, and takes the smallest volume",
         [claim("x", size="5Gi"), claim("y"), volume("1", "a", size="5Gi"),
          volume("2", "a", size="2Gi")], ["x", "y"], bc=NO_VOLUME),
    case("all parts of a term must hold",
         [claim("x"), volume("1", {ZONE: "east", HOST: "b c"})], ["x"], ac=NO_VOLUME),
    case("a term can exclude nodes",
         [claim("x"), volume("1", {"matchExpressions": [
             {"key": HOST, "operator": "NotIn", "values": ["a"]}]})], ["x"], a=NO_VOLUME),
)  # fmt: skip
async def test_existing_volumes(objects, volumes, expected):
    assert await verdicts([LOCAL, *objects], volumes) == expected


@table(
    case("a provisioner serves every node", [dynamic_class(), claim("x", "dynamic")], ["x"]),
    case("allowed topologies bound provisioning",
         [dynamic_class(allowedTopologies=only_in("west")), claim("x", "dynamic")], ["x"],
         ab=NO_VOLUME),
    case("an existing volume serves outside the allowed topologies",
         [dynamic_class(allowedTopologies=only_in("west")), claim("x", "dynamic"),
          volume("1", "a", class_name="dynamic")], ["x"], b=NO_VOLUME),
    case("a selected node is final",
         [dynamic_class(), claim("x", "dynamic", meta=selecting("b")),
          volume("1", "a", class_name="dynamic")], ["x"], ac=NO_VOLUME),
    case("a driver that tracks capacity needs some", TRACKED, ["x"], abc=NO_ROOM),
    case("a driver that does not track it needs none",
         [dynamic_class(), csi_driver(False), claim("x", "dynamic")], ["x"]),
    case("capacity must cover the node and the request",
         [*TRACKED, capacity("1", {HOST: "a"}, "5Gi"), capacity("2", {HOST: "b"}, "4Gi"),
          capacity("3", {HOST: "c"}, "9Gi", "other"), capacity("4", None, "9Gi")], ["x"],
         bc=NO_ROOM),
    case("an empty topology covers every node", [*TRACKED, capacity("1", {}, "5Gi")], ["x"]),
    case("the largest volume size wins over the capacity",
         [*TRACKED, capacity("1", {ZONE: "east"}, "9Gi", maximumVolumeSize="4Gi"),
          capacity("2", {ZONE: "west"}, "1Gi", maximumVolumeSize="5Gi")], ["x"], ab=NO_ROOM),
    case("each claim is held against the capacity alone",
         [*TRACKED, claim("y", "dynamic", "5Gi"), capacity("1", {}, "5Gi")], ["x", "y"]),
    case("the smallest claim that fails gives the reason",
         [*TRACKED, LOCAL, claim("y"), volume("1", "a")], ["x", "y"], a=NO_ROOM, bc=NO_VOLUME),
)  # fmt: skip
async def test_provisioning(objects, volumes, expected):
    assert await verdicts(objects, volumes) == expected


async def test_a_missing_volume_is_reported_where_earlier_claims_pass():
    objects = [*bound("x", "a"), claim("y", meta={"annotations": BOUND}, volumeName="gone")]
    assert await verdicts(objects, ["x", "y"], profiles=without("VolumeZone")) == {
        "a": "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
        "b": AFFINITY,
        "c": AFFINITY,
    }


async def test_a_claim_that_is_mounted_twice_needs_one_volume():
    objects = [LOCAL, claim("x"), volume("1", {ZONE: "east"})]
    assert await verdicts(objects, ["x", "x"]) == {"c": NO_VOLUME}


def test_a_negative_timeout_is_refused():
    args = {"bindTimeoutSeconds": -1}
    with pytest.raises(BerthError, match="args: bindTimeoutSeconds is"):
        configuration(args={"VolumeBinding": args})
