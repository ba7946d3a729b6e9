import asyncio
import math

import pytest

from scheduler.kube import connect
from scheduler.kube.client.client import MAX_RETRIES, TokenBucket
from scheduler.model.errors import ApiError
from tests.support.proxy import Answer, Hold


async def test_a_429_is_tried_again_no_sooner_than_it_asks(client, proxy):
    proxy.inject(Answer(429, retry_after=1))
    started = asyncio.get_running_loop().time()
    assert b"gitVersion" in await client.request("GET", "/version")
    assert asyncio.get_running_loop().time() - started >= 1
    assert [each.status for each in proxy.seen()] == [429, 200]


@pytest.mark.parametrize(
    ("answer", "tries"),
    [
        pytest.param(Answer(429, retry_after=0), 1 + MAX_RETRIES, id="endless 429s run out"),
        pytest.param(Answer(429), 1, id="a 429 that names no wait is final"),
        pytest.param(Answer(500, "two\nlines"), 1, id="a 500 is left to the caller"),
        pytest.param(Answer(302), 1, id="a redirect is no success"),
    ],
)
async def test_a_refusal_is_one_line_with_its_status(client, proxy, answer, tries):
    proxy.inject(answer, times=math.inf)
    with pytest.raises(ApiError, match=rf"^GET /version got {answer.status}: .+\Z") as caught:
        await client.request("GET", "/version")
    assert (caught.value.status, len(proxy.seen())) == (answer.status, tries)


async def test_a_5xx_that_names_a_wait_repeats_a_read_and_never_a_write(client, proxy):
    shutting_down = Answer(503, retry_after=0)
    proxy.inject(shutting_down)
    assert b"gitVersion" in await client.request("GET", "/version")
    proxy.inject(shutting_down)
    with pytest.raises(ApiError, match="got 503"):
        await client.request("POST", "/api/v1/namespaces", {})
    assert [each.status for each in proxy.seen()] == [503, 200, 503]


async def test_a_request_has_a_deadline(client, proxy):
    proxy.inject(Hold())
    with pytest.raises(ApiError, match=rf"{proxy.url}: no answer within 0\.1 s"):
        await client.request("GET", "/version", timeout=0.1)


async def test_a_path_cannot_name_another_host(client):
    with pytest.raises(ValueError, match="starts with a slash"):
        await client.request("GET", "@127.0.0.1:1/")


async def test_qps_holds_requests_back_but_not_those_with_their_own_throttle(proxy):
    async with connect(proxy.kubeconfig, qps=0.001, burst=2) as client:
        await client.request("GET", "/version")
        await client.request("GET", "/version")
        waiting = asyncio.create_task(client.request("GET", "/healthz"))
        await client.with_own_throttle().request("GET", "/version")
        assert not proxy.seen("/healthz")
        waiting.cancel()


def test_a_bucket_allows_its_burst_then_its_rate_and_saves_no_more_than_the_burst():
    bucket, now = TokenBucket(qps=10, burst=2), 1e12
    assert [bucket.reserve(now) for _ in range(4)] == pytest.approx([0, 0, 0.1, 0.2])
    assert [bucket.reserve(now + 60) for _ in range(3)] == pytest.approx([0, 0, 0.1])
