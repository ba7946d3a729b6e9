"""What a claim gets, and what a pod is told when it gets nothing."""

import json
import math

import pytest

from scheduler.plugins.devices import DynamicResources
from scheduler.sdk import DEVICES_OF_CLASS, RESOURCE_CLAIMS, DeviceSupply
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.devices import (
    DRIVER,
    allocation,
    attribute,
    claim,
    counter_set,
    device_class,
    devices_of,
    from_template,
    gpu,
    mig,
    resource_slice,
    run_claim_controller,
    shared_gpu,
    using,
    wanted,
    with_claim,
)

NO_DEVICES = "1 cannot allocate all claims"
A100 = f"{attribute('productName')} == 'NVIDIA A100'"
MISSING = f"{attribute('nvlink')} == true"
ROOT = "resource.kubernetes.io/pcieRoot"
MIXED = [gpu(0), gpu(1, model="A100", root=1), gpu(2, root=1), gpu(3, model="A100")]
TAINT = {"key": "ecc", "effect": "NoSchedule"}
TOLERATES = {"tolerations": [{"key": "ecc", "operator": "Exists"}]}
PARTITIONS = [mig(0, "4g.40gb", 0, 4), mig(0, "2g.20gb", 0, 2), mig(0, "2g.20gb", 4, 2)]


def one_node(devices, *more, **spec):
    published = resource_slice("a", devices, **spec)
    return Cluster(node("a"), device_class(), device_class("mig"), published, *more)


def case(title, devices, requests, expected, **spec):
    return pytest.param(devices, requests, spec, expected, id=title)


@pytest.mark.parametrize(
    ("devices", "requests", "spec", "expected"),
    [
        case("the first devices of the slice", 4, [wanted(2)], [0, 1]),
        case("a selector", MIXED, [wanted(2, A100)], [1, 3]),
        case("all that match", MIXED, [wanted("All", A100)], [1, 3]),
        case("all needs one at least", 2, [wanted("All", A100)], NO_DEVICES),
        case("one more than there are", 10, [wanted(11)], NO_DEVICES),
        case("an earlier request gives way", MIXED, [wanted(2), wanted(2, A100)], [0, 2, 1, 3]),
        case("the first subrequest that fits", MIXED, [[wanted(3, A100), wanted(1)]], [0]),
        case(
            "all as a later subrequest takes all",
            MIXED,
            [[wanted(5), wanted("All", A100)]],
            [1, 3],
        ),
        case(
            "a matching attribute",
            MIXED,
            [wanted(2)],
            [0, 3],
            constraints=[{"matchAttribute": ROOT}],
        ),
        case(
            "a distinct attribute, named with the driver's domain",
            [gpu(0), gpu(1), gpu(2, model="A100")],
            [wanted(2)],
            [0, 2],
            constraints=[{"distinctAttribute": f"{DRIVER}/productName"}],
        ),
        case(
            "a constraint covers only the requests that it names",
            MIXED,
            [wanted(), wanted(), wanted()],
            [0, 1, 3],
            constraints=[{"matchAttribute": ROOT, "requests": ["r0", "r2"]}],
        ),
        case(
            "attributes of a type that Berth does not know match nothing",
            [gpu(i, attributes={"type": {"string": "gpu"}, ROOT: {"ints": [i]}}) for i in (0, 1)],
            [wanted(2)],
            NO_DEVICES,
            constraints=[{"matchAttribute": ROOT}],
        ),
        case("a taint", [gpu(0, taints=[TAINT]), gpu(1)], [wanted()], [1]),
        case("a tolerated taint", [gpu(0, taints=[TAINT])], [wanted(**TOLERATES)], [0]),
        case(
            "a taint of no effect", [gpu(0, taints=[TAINT | {"effect": "None"}])], [wanted()], [0]
        ),
        case("a capacity", [gpu(0, memory="40Gi"), gpu(1)], [wanted(memory="50Gi")], [1]),
        case(
            "a selector that fails",
            2,
            [wanted(1, "true", MISSING)],
            "claim default/p: selector #1: CEL runtime error: no such key: nvlink",
        ),
        case(
            "a selector that would fail after the first match",
            MIXED,
            [wanted(1, f"!({A100}) || {MISSING}")],
            [0],
        ),
        case("too many", 2, [wanted(20), wanted(13)], "devices 33 exceeds the claim limit of 32"),
        case(
            "all against a constraint",
            MIXED,
            [wanted("All")],
            f"request r0: cannot add device {DRIVER}/a/gpu-1 because a claim constraint",
            constraints=[{"matchAttribute": ROOT}],
        ),
        case(
            "all against a constraint, once an earlier request has left it the first devices",
            [gpu(0), gpu(1, root=1), gpu(2), gpu(3)],
            [wanted(2), wanted("All")],
            f"request r1: cannot add device {DRIVER}/a/gpu-1 because a claim constraint",
            constraints=[{"matchAttribute": ROOT}],
        ),
        case("no class", 1, [[wanted(), wanted(kind="x")]], "request r0/s1: device class x.nvidia"),
    ],
)
def test_what_a_claim_gets(devices, requests, spec, expected):
    with one_node(devices, claim("p", *requests, **spec), using("p")) as cluster:
        if isinstance(expected, str):
            assert expected in cluster.why_pending("p")
        else:
            assert devices_of(cluster, "p") == [f"a/gpu-{each}" for each in expected]
            assert cluster.node_of("p") == "a"


def test_the_claim_is_written_as_kube_scheduler_writes_it():
    opaque = {"opaque": {"driver": DRIVER, "parameters": {"sharing": "TimeSlicing"}}}
    config = [{"requests": ["r0", "r1/s0"], **opaque}]
    asked = claim("p", wanted(), [wanted()], config=config)
    with one_node(2, device_class(config=[opaque]), asked, using("p")) as cluster:
        stored, uid = cluster.get(asked), cluster.get(pod("p"))["metadata"]["uid"]
    assert stored["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]
    assert stored["status"]["reservedFor"] == [{"resource": "pods", "name": "p", "uid": uid}]
    devices = stored["status"]["allocation"]["devices"]
    assert [each["request"] for each in devices["results"]] == ["r0", "r1/s0"]
    assert [each["source"] for each in devices["config"]] == ["FromClass", *["FromClaim"] * 2]


def test_an_error_on_a_node_that_another_filter_rejects_does_not_count():
    good = resource_slice(
        "b", [gpu(0, attributes={"type": {"string": "gpu"}, "nvlink": {"bool": True}})]
    )
    asked = with_claim("p", wanted(1, MISSING), cpu=6)
    with one_node(1, node("b", cpu=8), good, *asked) as cluster:
        assert cluster.node_of("p") == "b"


def test_other_schedulers_claims_count_and_wake_the_pod_when_they_end():
    theirs = claim("theirs") | {"status": allocation("a", "gpu-0")}
    with one_node(1, theirs, *with_claim("p")) as cluster:
        assert NO_DEVICES in cluster.why_pending("p")
        cluster.patch(theirs, {"status": None})
        cluster.advance(2)
        assert devices_of(cluster, "p") == ["a/gpu-0"]


def test_admin_access_takes_used_devices_and_leaves_them_free():
    with one_node(2, *with_claim("first")) as cluster:
        cluster.add(*with_claim("admin", wanted("All", adminAccess=True)), *with_claim("second"))
        assert devices_of(cluster, "admin") == ["a/gpu-0", "a/gpu-1"]
        assert devices_of(cluster, "second") == ["a/gpu-1"]


def test_pods_that_share_a_claim_share_its_node_and_devices():
    pods = [using(f"p{index}", "shared") for index in range(20)]
    with one_node(2, node("b"), resource_slice("b", 2), claim("shared"), *pods) as cluster:
        assert len({cluster.node_of(f"p{index}") for index in range(20)} - {None}) == 1
        assert len(cluster.get(claim("shared"))["status"]["reservedFor"]) == 20
        assert len(devices_of(cluster, "shared")) == 1


def test_partitions_exclude_each_other_through_their_counters():
    with one_node(PARTITIONS, sharedCounters=[counter_set(0)]) as cluster:
        cluster.add(*with_claim("three", wanted(3, kind="mig")))
        assert NO_DEVICES in cluster.why_pending("three")
        for name in "pqr":
            cluster.add(*with_claim(name, wanted(kind="mig")))
        assert [devices_of(cluster, name) for name in "pqr"] == [
            ["a/gpu-0-mig-4g40gb-0"],
            ["a/gpu-0-mig-2g20gb-4"],
            [],
        ]


def test_counters_may_be_in_another_slice_of_the_pool():
    counters = resource_slice("a", [], name="counters", count=2, sharedCounters=[counter_set(0)])
    with one_node(
        PARTITIONS, counters, *with_claim("p", wanted(2, kind="mig")), count=2
    ) as cluster:
        assert devices_of(cluster, "p") == ["a/gpu-0-mig-4g40gb-0", "a/gpu-0-mig-2g20gb-4"]


@pytest.mark.parametrize(
    ("policy", "memory", "consumed"),
    [
        ({}, "30Gi", "30Gi"),
        ({}, None, "80Gi"),
        ({}, "81Gi", None),
        ({"default": "8Gi"}, None, "8Gi"),
        ({"validValues": ["10Gi", "40Gi"]}, "11Gi", "40Gi"),
        ({"validValues": ["10Gi", "40Gi"]}, "41Gi", None),
        ({"validRange": {"min": "4Gi", "step": "3Gi"}}, "5Gi", "7Gi"),
        ({"validRange": {"min": "4Gi", "step": "3Gi", "max": "6Gi"}}, "5Gi", None),
    ],
)
def test_a_share_follows_the_request_policy(policy, memory, consumed):
    with one_node([shared_gpu(0, **policy)], *with_claim("p", wanted(memory=memory))) as cluster:
        if consumed:
            (result,) = cluster.get(claim("p"))["status"]["allocation"]["devices"]["results"]
            assert result["consumedCapacity"] == {"memory": consumed}
            assert result["shareID"]
        else:
            assert NO_DEVICES in cluster.why_pending("p")


def test_shares_fill_one_device_and_go_on_to_the_next():
    pods = [each for name in "pqrst" for each in with_claim(name, wanted(memory="30Gi"))]
    with one_node([shared_gpu(0), shared_gpu(1)], *pods) as cluster:
        found = sorted(each for name in "pqrst" for each in devices_of(cluster, name))
        assert found == ["a/gpu-0", "a/gpu-0", "a/gpu-1", "a/gpu-1"]


@pytest.mark.parametrize(
    "requests", [[wanted()], [wanted(), wanted()]], ids=["counted", "searched"]
)
def test_a_network_device_serves_the_nodes_that_reach_it_and_only_once(requests):
    rack = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["1"]}]}
    reach = {"nodeSelectorTerms": [rack]}
    published = resource_slice(None, len(requests), pool="fabric", nodeSelector=reach)
    nodes = [node(name, labels={"rack": rack}) for name, rack in zip("abc", "112", strict=True)]
    with Cluster(*nodes, device_class(), published, claim("p", *requests)) as cluster:
        assert cluster.decide(using("p")).feasible_nodes() == ["a", "b"]
        cluster.add(using("p"), *with_claim("q", *requests))
        assert "3 cannot allocate all claims" in cluster.why_pending("q")
        selector = cluster.get(claim("p"))["status"]["allocation"]["nodeSelector"]
        assert selector["nodeSelectorTerms"][0]["matchExpressions"][0]["key"] == "rack"


def test_only_the_newest_generation_of_a_pool_counts():
    newer = resource_slice("a", [gpu(7)], name="newer", generation=2, count=2)
    with one_node(2, newer, *with_claim("all", wanted("All")), *with_claim("p")) as cluster:
        assert devices_of(cluster, "p") == ["a/gpu-7"]
        assert f"pool {DRIVER}/a is currently being updated" in cluster.why_pending("all")


def test_a_pool_with_a_name_twice_is_an_error():
    with one_node(1, resource_slice("a", 1, name="twin", count=2), count=2) as cluster:
        cluster.add(*with_claim("p"))
        assert "pool a is invalid: duplicate device name gpu-0" in cluster.why_pending("p")


def test_a_taint_rule_keeps_pods_off_its_devices_while_it_exists():
    rule = {
        "apiVersion": "resource.k8s.io/v1beta2",
        "kind": "DeviceTaintRule",
        "metadata": {"name": "broken"},
        "spec": {"deviceSelector": {"pool": "a", "device": "gpu-0"}, "taint": TAINT},
    }
    with one_node(2, rule, *with_claim("p"), *with_claim("q")) as cluster:
        assert (devices_of(cluster, "p"), devices_of(cluster, "q")) == (["a/gpu-1"], [])
        cluster.delete(rule)
        cluster.advance(2)
        assert devices_of(cluster, "q") == ["a/gpu-0"]


@pytest.mark.parametrize("late", range(4), ids=["node", "class", "slice", "claim"])
def test_a_pod_is_woken_by_what_it_lacked(late):
    parts = [node("a"), device_class(), resource_slice("a", 1), claim("p")]
    with Cluster(node("other"), using("p"), *parts[:late], *parts[late + 1 :]) as cluster:
        assert cluster.node_of("p") is None
        cluster.add(parts[late])
        cluster.advance(2)
        assert cluster.node_of("p") == "a"


def test_a_pod_waits_for_the_claim_from_its_template_and_takes_no_other():
    with one_node(1, from_template("p", "gpu"), made := claim("p-gpu")) as cluster:
        named = [{"name": "gpu", "resourceClaimName": "p-gpu"}]
        cluster.patch(pod("p"), {"status": {"resourceClaimStatuses": named}})
        assert (cluster.node_of("p"), cluster.why_pending("p")) == (None, None)
        owner = {"uid": cluster.get(pod("p"))["metadata"]["uid"], "controller": True}
        cluster.delete(made)
        cluster.add(made | {"metadata": made["metadata"] | {"ownerReferences": [owner]}})
        assert cluster.node_of("p") == "a"


def test_an_unused_claim_on_a_node_that_is_too_small_is_allocated_anew():
    stuck = claim("p") | {"status": allocation("a", "gpu-0")}
    with one_node(1, node("b", cpu=8), resource_slice("b", 1), stuck, using("p", cpu=6)) as cluster:
        cluster.advance(2)
        assert devices_of(cluster, "p") == ["b/gpu-0"]
        assert "deallocation of ResourceClaim completed" in cluster.events("p")[0][1]


def test_the_table_follows_slices_through_many_changes():
    with one_node(100, *with_claim("p")) as cluster:
        for generation in range(2, 16):
            cluster.add(
                resource_slice("a", 100, generation=generation), *with_claim(f"p{generation}")
            )
        assert devices_of(cluster, "p15") == ["a/gpu-14"]
        cluster.delete(resource_slice("a", 0))
        cluster.add(*with_claim("late"))
        assert NO_DEVICES in cluster.why_pending("late")


GPUS = {"nvidia.com/gpu": 2}


def test_a_class_serves_an_extended_resource_where_no_device_plugin_does():
    serving = device_class(extendedResourceName="nvidia.com/gpu")
    pods = [pod(name, resources=GPUS) for name in "pqr"]
    with one_node(3, serving, node("plugin", resources=GPUS), *pods) as cluster:
        by_node = {cluster.node_of(name): name for name in "pqr"}
        assert by_node.keys() == {"a", "plugin", None}
        assert "extendedResourceClaimStatus" not in cluster.get(pod(by_node["plugin"]))["status"]
        status = cluster.get(pod(by_node["a"]))["status"]["extendedResourceClaimStatus"]
        assert devices_of(cluster, status["resourceClaimName"]) == ["a/gpu-0", "a/gpu-1"]
        cluster.delete(pod(by_node["a"]))
        run_claim_controller(cluster)
        cluster.advance(3)
        assert cluster.node_of(by_node[None]) == "a"


def test_a_pod_with_thousands_of_requests_is_refused_and_told_the_limit():
    claims = [claim(f"c{index}", *[[wanted()] * 8] * 32) for index in range(10)]
    with one_node(1, *claims, using("p", *(f"c{index}" for index in range(10)))) as cluster:
        assert "2560 requests and subrequests; Berth takes at most 256" in cluster.why_pending("p")


def test_an_init_container_borrows_the_devices_of_a_later_container():
    asking = pod("p", resources=GPUS)
    first = pod("", resources={"nvidia.com/gpu": 3})["spec"]["containers"][0] | {"name": "init"}
    asking["spec"]["initContainers"] = [first]
    with one_node(3, device_class(extendedResourceName="nvidia.com/gpu"), asking) as cluster:
        mappings = cluster.get(asking)["status"]["extendedResourceClaimStatus"]["requestMappings"]
    assert [(each["containerName"], each["requestName"]) for each in mappings] == [
        ("main", "container-1-request-0"),
        ("init", "container-1-request-0"),
        ("init", "container-0-request-0"),
    ]


def test_a_claim_without_requests_and_a_slice_without_devices_as_the_server_sends_them():
    empty, asked = resource_slice("a", [], name="empty", count=2), claim("nothing")
    empty["spec"]["devices"] = asked["spec"]["devices"]["requests"] = None
    with one_node(1, empty, asked, claim("all", wanted("All")), count=2) as cluster:
        cluster.add(using("p", "nothing", "all"))
        assert cluster.node_of("p") == "a"
        assert cluster.get(asked)["status"]["allocation"] == {"devices": {}}


def test_a_claim_counts_for_the_most_that_it_could_get_until_it_is_allocated():
    choices = [wanted(2), wanted(3), wanted(4, kind="mig")]
    asked = claim("p", wanted("All"), choices, wanted(adminAccess=True))

    def counted(manifest):
        return RESOURCE_CLAIMS.decode(json.dumps(manifest).encode()).devices_by_class()

    assert counted(asked) == {DRIVER: 35, "mig.nvidia.com": 4}
    assert counted(asked | {"status": allocation("a", "gpu-0", "gpu-1")}) == {DRIVER: 2}


def test_other_plugins_are_told_how_many_devices_a_class_has():
    with one_node(4, device_class(extendedResourceName="nvidia.com/gpu")) as cluster:
        supply, totals = cluster.plugin(DynamicResources).handle.shared(DeviceSupply), []
        names = "nvidia.com/gpu", f"mig.nvidia.com{DEVICES_OF_CLASS}", "cpu"
        assert list(map(supply.total, names)) == [4, 0, 0]
        supply.listeners.append(lambda: totals.append(supply.total(DRIVER + DEVICES_OF_CLASS)))
        cluster.add(resource_slice("a", 2))
        cluster.add(resource_slice("b", [shared_gpu(0)]))
        assert totals == [2, math.inf]


@pytest.mark.parametrize("freed", [1, 3])
def test_freed_devices_wake_pods_only_until_they_are_taken(freed):
    theirs = claim("theirs") | {"status": allocation("a", *(f"gpu-{i}" for i in range(freed)))}
    waiting = [each for index in range(20) for each in with_claim(f"p{index}")]
    with one_node(freed, theirs, *with_claim("large", wanted(4)), *waiting) as cluster:
        failed = {"profile": "berth", "result": "unschedulable"}
        before = cluster.metric("scheduler_schedule_attempts_total", **failed)
        cluster.patch(theirs, {"status": None})
        cluster.advance(11)
        assert sum(bool(cluster.node_of(f"p{index}")) for index in range(20)) == freed
        assert cluster.metric("scheduler_schedule_attempts_total", **failed) == before + 1
