import pytest

from scheduler.sandbox.manifests import node, pod
from tests.support.harness import Harness, feasible, reasons, scores
from tests.support.specs import PREFERRED, REQUIRED, host_port

TAINT = {"key": "k", "effect": "NoSchedule"}
PORTS_TAKEN = "node(s) didn't have free ports for the requested pod ports"
MISMATCH = "node(s) didn't match Pod's node affinity/selector"


def in_pool(*values):
    return {"matchExpressions": [{"key": "pool", "operator": "In", "values": list(values)}]}


def named(*names):
    return {
        "matchFields": [{"key": "metadata.name", "operator": "In", "values": [n]} for n in names]
    }


def requires(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


@pytest.mark.parametrize(
    ("node_spec", "pod_spec", "reason"),
    [
        ({"unschedulable": True}, {}, "node(s) were unschedulable"),
        ({"unschedulable": True}, {"tolerations": [{"operator": "Exists"}]}, None),
        ({}, {"nodeName": "other"}, "node(s) didn't match the requested node name"),
        ({"taints": [TAINT]}, {}, "node(s) had untolerated taint(s)"),
        ({"taints": [TAINT]}, {"tolerations": [TAINT]}, None),
        ({"taints": [{**TAINT, "effect": "PreferNoSchedule"}]}, {}, None),
        ({"labels": {"pool": "x"}}, {"nodeSelector": {"pool": "y"}}, MISMATCH),
        ({"labels": {"pool": "x"}}, requires(in_pool("y"), in_pool("x")), None),
        ({}, requires(), MISMATCH),
        ({}, requires(named("b")), "node(s) didn't satisfy plugin(s) [NodeAffinity]"),
        ({}, requires(named("a", "b")), "pod affinity terms conflict"),
        ({}, requires(named("a", "b"), named("a")), None),
    ],
)
async def test_filters(node_spec, pod_spec, reason):
    async with Harness(node("a", **node_spec)) as harness:
        assert reasons(await harness.decide(pod("p", **pod_spec))).get("a") == reason


@pytest.mark.parametrize(
    ("held", "wanted", "reason"),
    [
        ({}, {}, PORTS_TAKEN),
        ({}, {"protocol": "UDP"}, None),
        ({}, {"hostIP": "10.0.0.1"}, PORTS_TAKEN),
        ({"hostIP": "10.0.0.1"}, {}, PORTS_TAKEN),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, None),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "::"}, None),
    ],
)
async def test_host_ports(held, wanted, reason):
    async with Harness(node("a"), pod("holder", nodeName="a", **host_port(80, **held))) as harness:
        assert reasons(await harness.decide(pod("p", **host_port(80, **wanted)))).get("a") == reason


async def test_added_affinity_filters_first_and_adds_to_the_score():
    added = {
        REQUIRED: {"nodeSelectorTerms": [in_pool("x", "y")]},
        PREFERRED: [{"weight": 10, "preference": in_pool("x")}],
    }
    own = {"nodeAffinity": {PREFERRED: [{"weight": 30, "preference": in_pool("y")}]}}
    cluster = [node(name, labels={"pool": name}) for name in "xyz"]
    async with Harness(*cluster, args={"NodeAffinity": {"addedAffinity": added}}) as harness:
        decision = await harness.decide(pod("p", affinity=own))
    assert reasons(decision) == {"z": "node(s) didn't match scheduler-enforced node affinity"}
    assert scores(decision, "NodeAffinity") == {"x": 33, "y": 100}


async def test_soft_taints_lower_the_score():
    soft = [{"key": key, "effect": "PreferNoSchedule"} for key in "xyz"]
    async with Harness(*(node(f"n{n}", taints=soft[:n]) for n in range(4))) as harness:
        decision = await harness.decide(pod("p"))
    assert list(scores(decision, "TaintToleration").values()) == [100, 67, 34, 0]


async def test_an_image_counts_by_its_size_and_its_spread():
    images = [{"names": ["host:5000/app:latest"], "sizeBytes": 900 * 2**20}]
    cluster = [node(f"n{n}", images=images * (n < 2)) for n in range(4)]
    async with Harness(*cluster) as harness:
        decision = await harness.decide(pod("p", image="host:5000/app"))
    assert list(scores(decision, "ImageLocality").values()) == [43, 43, 0, 0]


async def test_a_gated_pod_is_silent_until_its_last_gate_goes():
    async with Harness(
        node("a"), pod("p", schedulingGates=[{"name": "x"}, {"name": "y"}])
    ) as harness:
        for gates, bound in ([{"name": "y"}], {}), ([], {"p": "a"}):
            assert (harness.events, harness.reports) == ([], {})
            harness.put(pod("p", schedulingGates=gates))
            await harness.settle()
            assert harness.bound == bound


async def test_without_the_device_api_a_pod_with_claims_stays_pending_and_says_why():
    async with Harness(node("a"), pod("p", resourceClaims=[{"name": "gpu"}])) as harness:
        assert "ResourceClaim not created yet" in harness.reports["p"].message
        assert feasible(await harness.decide(pod("plain"))) == ["a"]


def not_an_integer(term):
    return (
        f'[{term}].matchExpressions[0].values[0]: Invalid value: "many": '
        "for 'Gt', 'Lt' operators, the value must be an integer"
    )


@pytest.mark.parametrize(
    ("bounds", "fault"),
    [
        pytest.param(["1", "many"], not_an_integer(1), id="the faulty term is named"),
        pytest.param(
            ["many", "many"], f"[{not_an_integer(0)}, {not_an_integer(1)}]", id="several are listed"
        ),
    ],
)
async def test_a_preference_that_cannot_be_parsed_is_an_error(bounds, fault):
    tests = [{"key": "size", "operator": "Gt", "values": [bound]} for bound in bounds]
    terms = [{"weight": 1, "preference": {"matchExpressions": [test]}} for test in tests]
    async with Harness(node("a"), node("b")) as harness:
        decision = await harness.decide(pod("p", affinity={"nodeAffinity": {PREFERRED: terms}}))
    assert decision.failure.is_error
    assert decision.failure.message == f'running PreScore plugin "NodeAffinity": {fault}'
