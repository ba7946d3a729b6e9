"""Whatever a team writes into its quota or its pods, other teams' pods are admitted and placed."""

import asyncio
import json

from aiohttp.test_utils import TestClient, TestServer
from hypothesis import given
from hypothesis import strategies as st

from scheduler.sdk import DEVICES_OF_CLASS
from scheduler.sdk.testing import node, pod
from scheduler.server.webhook import webhook_routes
from tests.fuzz.test_objects import no_tracebacks, with_spoilt_body
from tests.support import devices
from tests.support.fuzzing import TRICKY, spoilt, spoilt_json
from tests.support.harness import merged
from tests.support.quotas import GPU, Q, in_gang, quota, running, team, with_quotas

AMOUNTS = {GPU: 1, "cpu": "1", devices.DRIVER + DEVICES_OF_CLASS: 1}
QUOTA = quota("a", AMOUNTS, dict.fromkeys(AMOUNTS, 2)) | {"status": {"used": AMOUNTS}}
ANNOTATIONS = {f"{Q}namespaces": ["a", "c"], f"{Q}shared-weight": AMOUNTS}
LABELS = [f"{Q}{each}" for each in ("parent", "is-parent", "allow-lent-resource", "tree-id")]


def with_metadata(part, key, text):
    return merged(QUOTA, metadata={part: {key: text}})


@given(
    st.one_of(
        with_spoilt_body(QUOTA),
        st.builds(with_metadata, st.just("labels"), *map(st.sampled_from, (LABELS, TRICKY))),
        *(
            st.builds(with_metadata, st.just("annotations"), st.just(key), spoilt_json(sound))
            for key, sound in ANNOTATIONS.items()
        ),
    )
)
def test_any_value_in_a_quota(spoilt_quota):
    machines = node("n", resources={GPU: 3}), devices.resource_slice("n", 1), devices.device_class()
    member = devices.with_claim("member", namespace="a", **in_gang(2))[1]
    theirs = devices.claim("member", namespace="a"), member, *team("a", 1, **in_gang(2))
    with (
        no_tracebacks(),
        with_quotas(*machines, spoilt_quota, quota("b", 1, 1), *theirs) as cluster,
    ):
        cluster.add(*(others := team("b", 2)))
        assert running(cluster, others) == 1


POD = pod(
    "p",
    cpu=1,
    scheduler_name="default-scheduler",
    tolerations=[{"key": "a", "tolerationSeconds": 1}],
    resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one"}],
    workloadRef={"name": "job"},
    **in_gang(2),
)
REVIEW = {"request": {"uid": "7", "operation": "CREATE", "namespace": "shop", "object": POD}}


@given(spoilt(REVIEW).map(json.dumps))
def test_any_review_is_allowed_or_called_malformed(body):
    async def answer():
        async with TestClient(TestServer(webhook_routes(["berth"], "own"))) as client:
            reply = await client.post("/schedulers/berth", data=body)
            return reply.status, await reply.text()

    status, text = asyncio.run(answer())
    assert status == 400 or json.loads(text)["response"]["allowed"] is True
