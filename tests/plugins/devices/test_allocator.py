"""The filter and the search against brute force, and their work as the problem grows."""

import random
from collections import Counter
from itertools import combinations, product

import pytest

from scheduler.plugins.devices import fitting
from scheduler.plugins.devices.needs import NEEDS
from scheduler.sdk import Plugin
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.devices import (
    DRIVER,
    allocation,
    attribute,
    claim,
    device_class,
    devices_of,
    gpu,
    resource_slice,
    run_claim_controller,
    shared_gpu,
    using,
    wanted,
    with_claim,
)
from tests.support.work import calls_made, metered

NODES = "abc"
COUNTERS = [{"name": "power", "counters": {"watts": {"value": "3"}}}]


def random_device(dice, index):
    device = gpu(index, model=dice.choice("XY"), root=dice.randrange(2), memory="4")
    if dice.random() < 0.25:
        device["allowMultipleAllocations"] = True
    if dice.random() < 0.3:
        watts = {"watts": {"value": str(dice.randint(1, 2))}}
        device["consumesCounters"] = [{"counterSet": "power", "counters": watts}]
    return device


def random_claim(dice, name):
    def request():
        model = [f"{attribute('productName')} == 'NVIDIA {dice.choice('XY')}'"]
        memory = dice.choice([None, "1", "2", "3"])
        return wanted(dice.choice([1, 1, 2]), *model[: dice.randrange(2)], memory=memory)

    requests = [dice.choice([request(), [request(), request()]]) for _ in range(dice.randint(1, 3))]
    kind = dice.choice(["matchAttribute", "distinctAttribute"])
    covered = [f"r{index}" for index in range(len(requests)) if dice.random() < 0.6]
    constraints = [{kind: "resource.kubernetes.io/pcieRoot", "requests": covered}]
    return claim(name, *requests, constraints=constraints[: dice.random() < 0.4])


def first_solution(asked, devices, taken):
    """Tries every choice for every request. A pick is a request's name, its fields and a device."""
    spec = asked["spec"]["devices"]
    choices = [
        [
            [(request["name"], each, device) for device in chosen]
            for each in request.get("firstAvailable") or [request["exactly"]]
            for chosen in combinations(filter(accepted_by(each), devices), each["count"])
        ]
        for request in spec["requests"]
    ]
    solutions = ([pick for picks in each for pick in picks] for each in product(*choices))
    return next((s for s in solutions if fits(s + taken) and agrees(s, spec["constraints"])), None)


def accepted_by(request):
    text = "".join(each["cel"]["expression"] for each in request.get("selectors", []))
    return lambda device: not text or device["attributes"]["productName"]["string"] in text


def fits(picks):
    memory, watts = Counter(), {}
    for _, request, device in picks:
        is_share = "capacity" in request and "allowMultipleAllocations" in device
        memory[device["name"]] += int(request["capacity"]["requests"]["memory"]) if is_share else 4
        for each in device.get("consumesCounters", []):
            watts[device["name"]] = int(each["counters"]["watts"]["value"])
    return max(memory.values()) <= 4 and sum(watts.values()) <= 3


def agrees(picks, constraints):
    for each in constraints:
        covered = (d for name, _, d in picks if not each["requests"] or name in each["requests"])
        roots = [d["attributes"]["resource.kubernetes.io/pcieRoot"]["string"] for d in covered]
        if len(set(roots)) != (1 if "matchAttribute" in each else len(roots)):
            return False
    return True


@pytest.mark.parametrize("seed", range(20))
def test_nodes_and_devices_are_those_of_brute_force_as_pods_come_and_go(seed):
    dice = random.Random(seed)
    devices = {name: [random_device(dice, i) for i in range(dice.randint(3, 6))] for name in NODES}
    slices = [resource_slice(name, own, sharedCounters=COUNTERS) for name, own in devices.items()]
    running = {}
    with Cluster(*map(node, NODES), *slices, device_class()) as cluster:
        for name in (f"p{index}" for index in range(12)):
            cluster.add(asked := random_claim(dice, name))
            solutions = {}
            for where in NODES:
                taken = [pick for at, picks in running.values() if at == where for pick in picks]
                if solution := first_solution(asked, devices[where], taken):
                    solutions[where] = solution
            assert cluster.decide(using(name)).feasible_nodes() == list(solutions)
            if solutions:
                cluster.add(using(name))
                where = cluster.node_of(name)
                running[name] = where, solutions[where]
                expected = [f"{where}/{device['name']}" for _, _, device in solutions[where]]
                assert devices_of(cluster, name) == expected
            if running and dice.random() < 0.35:
                del running[gone := dice.choice(list(running))]
                cluster.delete(pod(gone))
                run_claim_controller(cluster)


DISTINCT = [{"distinctAttribute": f"{DRIVER}/uuid"}]


@pytest.mark.parametrize(
    "asked",
    [
        claim("p", wanted(31)),
        claim("p", *[wanted()] * 31),
        claim("p", wanted(16), wanted(15), constraints=DISTINCT),
        claim("p", wanted(16), constraints=[{"matchAttribute": "resource.kubernetes.io/pcieRoot"}]),
        claim(
            "p",
            *[wanted()] * 16,
            constraints=[{"matchAttribute": "resource.kubernetes.io/pcieRoot"}],
        ),
    ],
    ids=["in one request", "one by one", "all distinct", "on one root", "on one root, one by one"],
)
def test_asking_for_one_device_too_many_fails_at_once(asked):
    devices = [gpu(index, root=index % 2) for index in range(30)]
    with Cluster(node("a"), resource_slice("a", devices), device_class(), asked) as cluster:
        assert calls_made(lambda: cluster.add(using("p"))) < 100_000
        assert "1 cannot allocate all claims" in cluster.why_pending("p")


def test_a_search_that_nothing_shortens_is_cut_off_and_not_repeated():
    """Twelve devices with distinct roots are wanted, and there are only eleven roots."""
    devices = [gpu(index, root=index % 11) for index in range(44)]
    constraints = [*DISTINCT, {"distinctAttribute": "resource.kubernetes.io/pcieRoot"}]
    asked = claim("p", wanted(12), constraints=constraints)
    with Cluster(node("a"), resource_slice("a", devices), device_class(), asked) as cluster:
        assert calls_made(lambda: cluster.add(using("p"))) < 1_000_000
        assert "1 timed out trying to allocate devices" in cluster.why_pending("p")
        assert calls_made(lambda: cluster.decide(using("p"))) < 5_000


NICS = [{"name": f"nic-{i}", "attributes": {"type": {"string": "nic"}}} for i in range(12)]
FABRIC = resource_slice(None, 1, pool="fabric", allNodes=True)
INCOMPLETE = resource_slice(None, NICS, pool="nics", count=2, allNodes=True)


@pytest.mark.parametrize(
    ("requests", "more"),
    [
        pytest.param([wanted()], [], id="counted"),
        pytest.param([wanted(), wanted()], [], id="searched"),
        pytest.param([wanted(), wanted()], [INCOMPLETE], id="beside an incomplete pool"),
        pytest.param([wanted(), wanted(kind="nic")], [INCOMPLETE], id="a GPU and a network's NIC"),
    ],
)
def test_the_work_for_a_pod_does_not_grow_with_the_nodes(requests, more):
    def work(size):
        names = [f"n{index}" for index in range(size)]
        slices = [*(resource_slice(name, 4) for name in names), *more]
        with Cluster(*map(node, names), *slices, device_class(), device_class("nic")) as cluster:
            cluster.add(*with_claim("first", *requests))
            pods = [each for index in range(10) for each in with_claim(f"p{index}", *requests)]
            calls = calls_made(lambda: cluster.add(*pods))
            assert cluster.node_of("p9")
            return calls

    assert work(200) < 1.1 * work(20)


@pytest.mark.parametrize(
    ("requests", "more"),
    [
        pytest.param([wanted()], [], id="counted"),
        pytest.param([wanted(), wanted()], [], id="searched"),
        pytest.param([wanted(), wanted()], [FABRIC], id="searched with the network"),
    ],
)
def test_the_first_pod_on_many_nodes_does_not_hold_up_the_loop(requests, more):
    names = [f"n{index}" for index in range(400)]
    slices = [resource_slice(name, 4) for name in names]
    with Cluster(*map(node, names), *slices, *more, device_class(), pod("plain")) as cluster:
        with metered(cluster) as meter:
            cluster.add(*with_claim("p", *requests))
            cluster.advance(2)
        assert cluster.node_of("p")
        assert meter.longest_turn < 0.03


def test_a_verdict_on_the_networks_devices_follows_their_use_and_the_nodes_labels():
    rack = {"matchExpressions": [{"key": "rack", "operator": "Exists"}]}
    published = resource_slice(None, 3, pool="fabric", nodeSelector={"nodeSelectorTerms": [rack]})
    nodes = node("a", labels={"rack": "1"}), node("b")
    constraints = [{"matchAttribute": "resource.kubernetes.io/pcieRoot"}]
    published["spec"]["devices"][2] = gpu(2, root=1)
    asked = claim("p", wanted(2), constraints=constraints)
    with Cluster(*nodes, published, device_class(), asked) as cluster:
        assert cluster.decide(using("p")).feasible_nodes() == ["a"]
        cluster.add(node("b", labels={"rack": "1"}), *with_claim("q"))
        assert cluster.decide(using("p")).feasible_nodes() == []
        cluster.delete(pod("q"))
        run_claim_controller(cluster)
        assert cluster.decide(using("p")).feasible_nodes() == ["a", "b"]


def test_another_plugin_can_read_the_arrays_and_set_the_order_of_devices():
    class FullestFirst(Plugin):
        def before_filter(self, cycle):
            (need,) = cycle[NEEDS]
            consumed = need.fitting.usage(cycle.view, cycle.view.nodes).consumed("memory")
            cycle[fitting.DEVICE_ORDER] = lambda _, ask, rows: sorted(
                rows, key=lambda r: -consumed[r]
            )

    half = claim("half", wanted(memory="40Gi")) | {"status": allocation("a", "gpu-1")}
    share = {"shareID": "1", "consumedCapacity": {"memory": "40Gi"}}
    half["status"]["allocation"]["devices"]["results"][0] |= share
    published = resource_slice("a", [shared_gpu(0), shared_gpu(1)])
    with Cluster(node("a"), published, device_class(), half, plugins=[FullestFirst]) as cluster:
        cluster.add(
            *with_claim("p", wanted(memory="30Gi")), *with_claim("q", wanted(memory="30Gi"))
        )
        assert (devices_of(cluster, "p"), devices_of(cluster, "q")) == (["a/gpu-1"], ["a/gpu-0"])


def test_a_pod_that_used_up_a_runs_steps_is_retried_and_goes_on_from_there(monkeypatch):
    monkeypatch.setattr(fitting, "STEPS_PER_RUN", 1)
    counts = {"a": 1, "b": 1, "c": 1, "d": 1, "e": 2}
    slices = [resource_slice(name, count) for name, count in counts.items()]
    with Cluster(*map(node, counts), *slices, device_class()) as cluster:
        cluster.add(*with_claim("p", wanted(), wanted()))
        assert "3 timed out trying to allocate devices" in cluster.why_pending("p")
        cluster.advance(11)
        assert cluster.node_of("p") == "e"


def test_new_selectors_are_evaluated_only_until_the_filter_timeout():
    args = {"DynamicResources": {"filterTimeout": "1ns"}}
    with Cluster(node("a"), resource_slice("a", 8), device_class(), args=args) as cluster:
        cluster.add(*with_claim("p"))
        assert "timed out trying to allocate devices" in cluster.why_pending("p")
