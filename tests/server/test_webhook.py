"""The webhook's answers, whatever registration calls it."""

import base64
import json

import pytest
from aiohttp.test_utils import TestClient, TestServer

from scheduler.sandbox.manifests import pod
from scheduler.server.webhook import webhook_routes
from tests.support.commands import berth

PATH = "/schedulers/batch"


@pytest.fixture
async def client():
    async with TestClient(TestServer(webhook_routes(["batch"], "own"))) as client:
        yield client


def review(namespace="shop", operation="CREATE", owners=(), **spec):
    manifest = pod("", **{"scheduler_name": "default-scheduler"} | spec)
    manifest["metadata"]["ownerReferences"] = owners
    request = {"uid": "7", "operation": operation, "namespace": namespace, "object": manifest}
    return {"request": request}


async def test_a_pod_gets_the_name_however_deep_its_fields_are_nested(client):
    deep = json.dumps(review(later="DEEP")).replace('"DEEP"', "[" * 10_000 + "]" * 10_000)
    response = (await (await client.post(PATH, data=deep)).json())["response"]
    patch = json.loads(base64.b64decode(response["patch"]))
    assert patch == [{"op": "add", "path": "/spec/schedulerName", "value": "batch"}]


LEFT_ALONE = {
    "another scheduler's": review(scheduler_name="volcano"),
    "one with a node": review(nodeName="a"),
    "a DaemonSet's": review(owners=[{"kind": "DaemonSet"}]),
    "one in kube-system": review("kube-system"),
    "one in Berth's namespace": review("own"),
    "an update": review(operation="UPDATE"),
}


@pytest.mark.parametrize("body", LEFT_ALONE.values(), ids=LEFT_ALONE)
async def test_an_exempt_pod_is_allowed_as_it_is(client, body):
    reply = await (await client.post(PATH, json=body)).json()
    assert reply["response"] == {"uid": "7", "allowed": True}


@pytest.mark.parametrize(
    ("field", "value"), [("tolerations", [{"key": "a"}] * 201), ("workloadRef", {"name": "job"})]
)
async def test_a_pod_that_berth_would_refuse_gets_a_warning(client, field, value):
    body = review(**{field: value})
    response = (await (await client.post(PATH, json=body)).json())["response"]
    assert "patch" not in response
    assert f"spec.{field}" in response["warnings"][0]


@pytest.mark.parametrize("body", [b"", b"\xff", b"{}", b'{"request": []}'])
async def test_what_is_no_review_is_refused(client, body):
    assert (await client.post(PATH, data=body)).status == 400


async def test_a_name_that_this_replica_does_not_schedule_is_never_given(client):
    assert (await client.post("/schedulers/new", json=review())).status == 404


def test_a_missing_certificate_stops_the_start_in_one_line(tmp_path):
    result = berth("webhook", "--certificates", tmp_path)
    assert result.exit_code == 1
    assert result.stderr.endswith("its key, in PEM: No such file or directory\n")
