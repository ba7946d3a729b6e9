"""Claims, slices and failures that are rare, and must still cost no device and stall no pod."""

import pytest

from scheduler.sdk import RESOURCE_CLAIMS, ApiError
from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.devices.test_writer import LaterPreBind
from tests.support.devices import (
    PROTECTED,
    allocation,
    claim,
    counter_set,
    device_class,
    devices_of,
    mig,
    resource_slice,
    selectors,
    shared_gpu,
    using,
    wanted,
    with_claim,
)


def one_node(devices, *more, **options):
    serving = device_class(extendedResourceName="nvidia.com/gpu")
    return Cluster(node("a"), serving, resource_slice("a", devices), *more, **options)


def test_a_request_for_none_of_an_extended_resource_makes_no_claim():
    with one_node(1, pod("p", resources={"nvidia.com/gpu": 0})) as cluster:
        assert cluster.node_of("p") == "a"
        assert "extendedResourceClaimStatus" not in cluster.get(pod("p"))["status"]


@pytest.mark.parametrize("memory", ["-80Gi", "1e400"])
def test_an_absurd_share_of_another_scheduler_makes_no_room(memory):
    odd = claim("odd") | {"status": allocation("a", "gpu-0")}
    share = {"shareID": "1", "consumedCapacity": {"memory": memory}}
    odd["status"]["allocation"]["devices"]["results"][0] |= share
    pods = [each for name in "pqr" for each in with_claim(name, wanted(memory="50Gi"))]
    with one_node([shared_gpu(0), shared_gpu(1)], odd, *pods) as cluster:
        taken = [each for name in "pqr" for each in devices_of(cluster, name)]
        assert len(taken) == len(set(taken)) > 0


def test_a_negative_share_is_refused():
    with one_node([shared_gpu(0)], *with_claim("p", wanted(memory="-80Gi"))) as cluster:
        assert "request r0: capacity memory is negative" in cluster.why_pending("p")


def test_a_partition_is_not_free_while_its_neighbours_slice_is_being_republished():
    def pool(generation):
        parts = {"counters": [], "large": [mig(0, "4g.40gb", 0, 4)], "small": [mig(0, "1g", 0, 1)]}
        slices = [
            resource_slice("a", devices, name=name, count=3, generation=generation)
            for name, devices in parts.items()
        ]
        slices[0]["spec"]["sharedCounters"] = [counter_set(0)]
        return slices

    asked = wanted(kind="mig")
    with Cluster(node("a"), device_class("mig"), *pool(1), *with_claim("p", asked)) as cluster:
        assert devices_of(cluster, "p") == ["a/gpu-0-mig-4g40gb-0"]
        counters, _, small = pool(2)
        cluster.add(counters, small, *with_claim("q", asked))
        assert devices_of(cluster, "q") == []


def test_a_claim_that_cannot_be_written_or_read_does_not_use_up_the_devices(monkeypatch):
    with one_node(4) as cluster:
        request = cluster._run.writer.request

        async def refuse(method, path, *args, **options):
            if "resourceclaims/p" in path:
                raise ApiError("unavailable", 503)
            return await request(method, path, *args, **options)

        monkeypatch.setattr(cluster._run.writer, "request", refuse)
        cluster.add(*with_claim("p"))
        cluster.advance(60)
        cluster.add(*with_claim("q", wanted(3)))
        assert cluster.node_of("q") == "a"


def test_after_a_crash_a_pod_that_goes_to_a_device_plugin_gives_its_claim_back():
    gpus = {"nvidia.com/gpu": 1}
    with one_node(1, pod("p", cpu=3, resources=gpus), plugins=[LaterPreBind]) as cluster:
        name = cluster.get(pod("p"))["status"]["extendedResourceClaimStatus"]["resourceClaimName"]
        for each in pod("large", cpu=3, nodeName="a"), node("plugin", resources=gpus):
            cluster._run.store.put(each)
        cluster.restart()
        cluster.advance(30)
        assert (cluster.node_of("p"), devices_of(cluster, name)) == ("plugin", [])


def test_a_pod_joins_a_claim_in_use_although_its_device_has_shrunk():
    asked = claim("shared", wanted(memory="60Gi"))
    with one_node([shared_gpu(0)], asked, using("first", "shared")) as cluster:
        cluster.add(resource_slice("a", [shared_gpu(0, memory="40Gi")]), using("p", "shared"))
        assert cluster.node_of("p") == "a"


def test_a_pod_waits_for_room_among_the_consumers_of_a_claim():
    consumers = [{"resource": "pods", "name": f"x{i}", "uid": f"x{i}"} for i in range(256)]
    full = claim("p") | {"status": allocation("a", "gpu-0") | {"reservedFor": consumers}}
    with one_node(1, full, using("p")) as cluster:
        assert "is reserved for 256 consumers" in cluster.why_pending("p")
        cluster.patch(full, {"status": {"reservedFor": consumers[1:]}})
        cluster.advance(2)
        assert cluster.node_of("p") == "a"


def test_no_pod_is_evicted_for_a_claim_that_the_controller_would_not_deallocate():
    with one_node(1, *with_claim("x")) as cluster:
        cluster.patch(claim("x"), {"metadata": {"finalizers": None}})
        cluster.add(*with_claim("p", priority=9))
        assert cluster.node_of("x") == "a"
        cluster.patch(claim("x"), {"metadata": PROTECTED})
        cluster.add(*with_claim("q", priority=9))
        assert cluster.get(pod("x")) is None


def test_a_pod_of_thousands_of_devices_is_cut_off():
    claims = [claim(f"c{index}", wanted(32, memory="1")) for index in range(40)]
    asking = using("p", *(each["metadata"]["name"] for each in claims))
    with one_node([shared_gpu(index) for index in range(32)], *claims, asking) as cluster:
        assert "timed out trying to allocate devices" in cluster.why_pending("p")


def test_without_the_right_to_list_claims_only_the_pods_that_have_some_wait():
    with one_node(1) as cluster:
        cluster._run.scheduler.list_forbidden(RESOURCE_CLAIMS)
        cluster.add(pod("plain"), using("p"))
        assert cluster.node_of("plain") == "a"
        assert "may not list resourceclaims in resource.k8s.io/v1" in cluster.why_pending("p")
        cluster.add(claim("p"))
        cluster._run.scheduler.list_ended(RESOURCE_CLAIMS)
        cluster.advance(2)
        assert cluster.node_of("p") == "a"


def test_a_pod_that_waits_for_a_served_resource_is_woken_only_by_what_it_lacks():
    gpus, failed = {"nvidia.com/gpu": 1}, {"profile": "berth", "result": "unschedulable"}
    others = pod("large", cpu=3, nodeName="a"), pod("far", nodeName="b")
    with one_node(1, node("b"), *others, pod("p", cpu=3, resources=gpus)) as cluster:
        cluster.delete(pod("far"))
        cluster.advance(11)
        assert cluster.metric("scheduler_schedule_attempts_total", **failed) == 1
        cluster.delete(pod("large"))
        cluster.advance(11)
        assert cluster.node_of("p") == "a"


def test_pods_of_an_nvidia_compute_domain_get_gpus_and_one_channel_on_each_node():
    driver = "compute-domain.nvidia.com"
    own = f"device.attributes['{driver}']"
    expression = f"device.driver == '{driver}' && {own}.type == 'channel' && {own}.id == 0"
    channels = device_class("compute-domain-default-channel", selectors=selectors(expression))
    devices = [
        {"name": f"{kind}-0", "attributes": {"type": {"string": kind}, "id": {"int": 0}}}
        for kind in ("daemon", "channel")
    ]
    published = [resource_slice(n, devices, name=f"{n}-{driver}", driver=driver) for n in "ab"]
    opaque = {"driver": driver, "parameters": {"kind": "ComputeDomainChannelConfig"}}
    config = [{"requests": ["r0"], "opaque": opaque}]
    with one_node(8, node("b"), resource_slice("b", 8), channels, *published) as cluster:
        for name in "pqr":
            asked = claim(name, wanted(kind="compute-domain-default-channel"), config=config)
            cluster.add(asked, using(name, resources={"nvidia.com/gpu": 4}))
        taken = sorted(each for name in "pq" for each in devices_of(cluster, name))
        assert taken == ["a/channel-0", "b/channel-0"]
        written = cluster.get(claim("p"))["status"]["allocation"]["devices"]["config"]
        assert written == [{"source": "FromClaim", **config[0]}]
        assert "2 cannot allocate all claims" in cluster.why_pending("r")
