"""What a placed pod counts for while it is resized, in the shapes of Kubernetes 1.36 and 1.37."""

import pytest

from scheduler.sandbox.manifests import pod
from tests.support.harness import decode, merged

INFEASIBLE = {"conditions": [{"type": "PodResizePending", "reason": "Infeasible"}]}
CLAIMS = "nodeAllocatableResourceClaimStatuses"


def asks(cpu, name="c"):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}}


def holds(actual, allocated=None, **fields):
    """The status of a container, or of a whole pod."""
    allocated = {"cpu": allocated or actual}
    return {"resources": {"requests": {"cpu": actual}}, "allocatedResources": allocated, **fields}


def whole(cpu):
    return {"resources": {"requests": {"cpu": cpu}}, "containers": [{"name": "c"}]}


def init(cpu):
    return {"initContainers": [asks(cpu, "i")], "containers": [{"name": "c"}]}


def placed(spec, status):
    return decode(merged(pod("p", nodeName="a"), spec=spec, status=status))


ONE = {"containers": [asks("1")]}
MAPPED = {"mapping": [{"name": "cpu", "quantity": "2"}]}
CASES = {
    "a pod that shrinks keeps its room": (whole("1"), holds("4"), 4000),
    "also once less is allocated": (whole("1"), holds("4", "1"), 4000),
    "until its status follows": (whole("1"), holds("1"), 1000),
    "what is allocated counts before it is in use": (whole("1"), holds("1", "3"), 3000),
    "a pod that grows counts at once": (whole("4"), holds("1"), 4000),
    "unless that is infeasible": (whole("64"), holds("1", **INFEASIBLE), 1000),
    "with no pod-level status the spec stands": (whole("2"), INFEASIBLE, 2000),
    "the kubelet's total counts without pod-level requests": (ONE, holds("3"), 3000),
    "an init container that shrinks keeps its room": (
        init("1"), {"initContainerStatuses": [holds("4", name="i")]}, 4000,
    ),
    "an init container's infeasible rise does not count": (
        init("64"), {"initContainerStatuses": [holds("1", name="i")], **INFEASIBLE}, 1000,
    ),
    "a container that is not running holds what is allocated": (
        ONE, {"containerStatuses": [{"name": "c", "allocatedResources": {"cpu": "4"}}]}, 4000,
    ),
    "containers that swap amounts each count their larger one, as up to 1.36": (
        {"containers": [asks("3", "x"), asks("1", "y")]},
        holds("4", containerStatuses=[holds("1", name="x"), holds("3", name="y")]),
        6000,
    ),
    "claims add up, in the shape of 1.36": (
        ONE, {CLAIMS: [{"resources": {"cpu": "2"}}, {"resources": {"cpu": "500m"}}]}, 3500,
    ),
    "and in that of 1.37": (ONE, {CLAIMS: [MAPPED, MAPPED]}, 5000),
    "a claim's overhead counts for the pod and for each container": (
        ONE,
        {CLAIMS: [{
            "containers": ["c", "d"],
            "overhead": [{"name": "cpu", "perPod": "1", "perContainer": "100m"}],
        }]},
        2200,
    ),
    "the kubelet's total includes the claims": (ONE, holds("3", **{CLAIMS: [MAPPED]}), 3000),
    "so do pod-level requests": (whole("4"), {CLAIMS: [MAPPED]}, 4000),
}  # fmt: skip


@pytest.mark.parametrize(("spec", "status", "millicores"), CASES.values(), ids=CASES)
def test_a_pod_counts_for_all_that_it_may_hold(spec, status, millicores):
    decoded = placed(spec, status)
    assert (decoded.requests, decoded.problem) == ({"cpu": millicores}, "")
    assert decoded.non_zero_requests["cpu"] == millicores


def test_a_resource_without_a_pod_level_request_still_follows_the_containers():
    spec = whole("1") | {"containers": [{"resources": {"requests": {"memory": "4"}}}]}
    status = {"resources": {"requests": {"cpu": "1", "memory": "2"}}}
    assert placed(spec, status).requests == {"cpu": 1000, "memory": 4}


@pytest.mark.parametrize(
    ("claim", "place"),
    [
        ({"resources": {"cpu": "lots"}}, "[0].resources.cpu"),
        ({"mapping": [{"name": "cpu", "quantity": "lots"}]}, "[0].mapping[0].quantity"),
        ({"overhead": [{"name": "cpu", "perPod": "lots"}]}, "[0].overhead[0].perPod"),
    ],
)
def test_a_claimed_amount_that_cannot_be_read_is_named_and_the_rest_counts(claim, place):
    decoded = placed(ONE, {CLAIMS: [claim, MAPPED]})
    assert place in decoded.problem
    assert decoded.requests == {"cpu": 3000}
