from scheduler.sandbox.manifests import node
from tests.plugins.volumes.storage import (
    DRIVER,
    attachment,
    bound,
    claim,
    csi_driver,
    csi_node,
    dynamic_class,
    pod,
    required_driver,
    storage_class,
    three_nodes,
    volume,
)
from tests.plugins.volumes.verdicts import case, table, verdicts, without
from tests.support.harness import Harness, decode, feasible

TOO_MANY = "node(s) exceed max volume count"
MISSING = f"{DRIVER} CSI driver is not installed on the node"
AWS = "ebs.csi.aws.com"
CLAIMS = [*bound("x"), *bound("y"), *bound("z")]


def on(node_name, *volumes, name=""):
    return pod(name or f"on-{node_name}", *volumes, nodeName=node_name)


def ebs(volume_id):
    return {"awsElasticBlockStore": {"volumeID": volume_id}}


@table(
    case("no CSINode, no count and another driver's count are no limit",
         [csi_node("a"), csi_node("b", 0, "other.example.com")], ["x"]),
    case("a driver can ask to be installed first",
         [required_driver(), csi_node("a"), csi_node("b", 9, "other.example.com")], ["x"],
         bc=MISSING),
    case("also for a volume that is yet to be made",
         [required_driver(), csi_node("a", 0), csi_node("b"), dynamic_class(),
          claim("new", "dynamic")], ["new"], a=TOO_MANY, c=MISSING),
    case("a driver that does not ask need not be there", [csi_driver(False)], ["x"]),
    case("a driver that the pod does not use need not be there", [required_driver()], [ebs("1")]),
    case("a limit can be reached but not passed",
         [csi_node("a", 0), csi_node("b", 1), csi_node("c", 2)], ["x", "y"], ab=TOO_MANY),
    case("the volumes of placed pods count",
         [csi_node("a", 1), csi_node("b", 2), on("a", "y"), on("b", "z")], ["x"], a=TOO_MANY),
    case("a volume that two pods share counts once",
         [csi_node("a", 2), on("a", "y"), on("a", "y", name="twin")], ["x"]),
    case("a pod that brings nothing new fits a node that is over its limit",
         [csi_node("a", 1), on("a", "x", "y")], ["x"]),
    case("an unbound claim counts for its class's provisioner",
         [csi_node("a", 1), dynamic_class(), claim("new", "dynamic"), on("a", "new")], ["x"],
         a=TOO_MANY),
    case("a placed pod's missing claim does not count", [csi_node("a", 1), on("a", "gone")], ["x"]),
    case("a volume that is not CSI's does not count",
         [csi_node("a", 0), *bound("path", hostPath={"path": "/data"})], ["path"]),
    case("an attachment without a pod counts, and one with a pod counts once",
         [csi_node("a", 1), attachment("pv-y", "a"),
          csi_node("b", 2), attachment("pv-z", "b"), on("b", "z")], ["x"], a=TOO_MANY),
    case("the pod's own lingering attachment counts beside it",
         [csi_node("a", 1), attachment("pv-x", "a")], ["x"], a=TOO_MANY),
    case("in-tree disks count for their CSI driver, inline or not",
         [csi_node("a", 1, AWS), csi_node("b", 2, AWS), *bound("old", **ebs("vol-1")),
          on("a", "old"), on("b", "old")], [ebs("vol-2")], a=TOO_MANY),
    case("a disk is the same by its URL and by its ID",
         [csi_node("a", 1, AWS), *bound("old", **ebs("aws://east/vol-1")), on("a", "old")],
         [ebs("vol-1")]),
    case("an in-tree provisioner counts for its CSI driver",
         [csi_node("a", 0, AWS), storage_class("gp2", "kubernetes.io/aws-ebs"),
          claim("new", "gp2")], ["new"], a=TOO_MANY),
)  # fmt: skip
async def test_verdicts(objects, volumes, expected):
    assert await verdicts([*CLAIMS, *objects], volumes) == expected


async def test_a_missing_claim_is_named_when_no_earlier_plugin_looks():
    profiles = without("VolumeRestrictions", "VolumeBinding", "VolumeZone")
    reason = 'looking up PVC default/x: persistentvolumeclaim "x" not found'
    assert await verdicts([], ["x"], profiles=profiles) == dict.fromkeys("abc", reason)


async def test_counts_follow_every_object_that_goes_into_them():
    async with Harness(node("a"), csi_node("a", 1), *bound("x"), on("a", "late")) as harness:

        async def fits_after(change, *objects):
            change(*objects)
            return feasible(await harness.decide(pod("p", "x"))) == ["a"]

        put, delete = harness.put, harness.delete
        assert await fits_after(put, claim("late", "dynamic", volumeName="1"))
        assert not await fits_after(put, dynamic_class())
        assert await fits_after(put, volume("1", hostPath={"path": "/data"}))
        assert not await fits_after(put, volume("1"))
        assert await fits_after(delete, on("a"))
        assert not await fits_after(put, attachment("1", "a"))
        assert await fits_after(put, csi_node("a", 2))
        assert not await fits_after(put, csi_node("a", 1))
        assert await fits_after(delete, attachment("1", "a"))
        assert not await fits_after(put, on("a", "late"))
        assert await fits_after(delete, csi_node("a"))


async def test_a_dry_run_sees_its_own_pods_and_leaves_no_trace():
    objects = [*three_nodes(), *CLAIMS, csi_node("a", 1), csi_node("b", 1), on("a", "y")]
    async with Harness(*objects) as harness:
        decide, incoming = harness.scheduler.deciders["berth"].decide, decode(pod("p", "x"))
        trial = harness.cache.overlay()
        trial.add_pod(decode(on("a", "y")), "b")
        assert feasible(await decide(incoming, harness.cache)) == ["b", "c"]
        assert feasible(await decide(incoming, trial)) == ["a", "c"]
        assert feasible(await decide(incoming, harness.cache)) == ["b", "c"]
