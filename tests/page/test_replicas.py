"""The page of a leader and of a standby, on a real control plane that all these tests share.

The standby starts once the pods are placed, so it knows what a restarted replica would.
"""

import math
import re
from pathlib import Path

import pytest
import yaml
from playwright.async_api import expect

from scheduler.sandbox.manifests import node, pod
from scheduler.sandbox.ports import HOST, Ports
from tests.plugins.reservation.bookings import owner, reservation, reusable
from tests.support.devices import device_class, resource_slice, wanted, with_claim
from tests.support.gangs import GANG
from tests.support.proxy import Hold, Proxy
from tests.support.quotas import GPU, quota, team
from tests.support.waiting import wait_until

pytestmark = pytest.mark.asyncio(loop_scope="module")

PODS = "/api/v1/namespaces/default/pods"
RESERVATIONS = "/apis/scheduling.koordinator.sh/v1alpha1/reservations"
CONFIG = {
    "leaderElection": {"leaseDuration": "1h", "renewDeadline": "50m", "retryPeriod": "20m"},
    "profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "ElasticQuota"}]}}}],
}
TRAIN = {f"{GANG}/name": "Train", f"{GANG}/min-available": "2"}
NODES = ["big", "dra", "gpu-busy", "gpu-free", "small"]


def scene():
    for name in "org", "vision":
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    yield node("big", cpu=8)
    yield node("dra", cpu=2)
    yield node("gpu-busy", cpu=2, resources={GPU: 8}, labels={"pool": "busy"})
    yield node("gpu-free", cpu=2, resources={GPU: 8})
    yield node("small", cpu=2)
    yield from (resource_slice("dra", 4), device_class())
    yield from (quota("org", 8, is_parent=True), quota("vision", 2, 6, parent="org"))
    yield pod("foreign", cpu=2, nodeName="big", schedulerName="other")
    yield pod("choosy", cpu=3)
    yield pod("scored")
    yield from team("vision", 1, gpus=4, nodeSelector={"pool": "busy"})
    yield from with_claim("infer", wanted(3))
    yield from (pod(f"m-{n}", annotations=TRAIN) for n in range(2))
    yield from (reservation("checkout", cpu=1, on="big"), reservation("huge", cpu=99))
    yield reusable("kept", cpu=1, on="small", owners=[{"object": {"name": "nobody"}}])
    yield reservation("late", expires="2001-01-01T00:00:00Z")
    yield owner("checkout", affinity={"name": "checkout"}, cpu="500m")


@pytest.fixture(scope="module")
def proxy(sandbox):
    with sandbox.scratch(), Proxy(sandbox) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def urls(sandbox, proxy):
    api, ports = sandbox.api, Ports()

    def start():
        address = f"{HOST}:{ports.claim()}"
        flags = "--kubeconfig", str(proxy.kubeconfig), "--debug-listen", address
        sandbox.berth(CONFIG, *flags, env={"POD_NAMESPACE": ""})
        return f"http://{address}/"

    def is_settled():
        phases = [each.get("status", {}).get("phase") for each in api.list(RESERVATIONS)]
        is_placed = all(each["spec"].get("nodeName") for each in api.list("/api/v1/pods"))
        return is_placed and phases == ["Succeeded", "Pending", "Available", "Failed"]

    for each in (Path(__file__).parents[2] / "charts/berth/definitions").glob("*.yaml"):
        api.create(yaml.safe_load(each.read_text()))
    for manifest in scene():
        api.create(manifest)
    leader = start()
    wait_until(is_settled, "the pods and Reservations")
    api.create(pod("wide", cpu=6))
    return {"leader": leader, "standby": start()}


@pytest.fixture(params=["leader", "standby"])
def role(request):
    return request.param


@pytest.fixture
def url(urls, role):
    return urls[role]


async def test_a_pending_pod_shows_its_nearest_misses_and_what_would_let_it_run(visit, url, role):
    await visit.open(url)
    await expect(visit["#notices"]).to_have_text(
        re.compile("standby" if role == "standby" else "^$")
    )
    await visit["#pending >> text=default/wide"].click()
    nearest = visit[".explanation h4:text('Nearest misses') + table tbody tr"].first
    await expect(nearest).to_contain_text(re.compile("^big.*cpu"))
    await expect(visit[".advice"]).to_contain_text(re.compile(r"cpu.*\(then on big\)"))
    async with visit.page.expect_response(re.compile("/data/pod")):
        await visit.page.evaluate("dispatchEvent(new Event('hashchange'))")
    async with visit.page.expect_response(re.compile("/data/explanation")):
        await visit["text=Refresh"].click()
    assert sum("/data/explanation" in each for each in visit.requests) == 2


async def test_a_pod_with_one_feasible_node_shows_why_the_others_were_out(visit, url, role):
    await visit.open(url, "#pod=default/choosy")
    if role == "leader":
        await expect(visit[".way td"]).to_have_text(["Insufficient cpu", "4"])
    else:
        await expect(visit["#detail"]).to_contain_text("Only the leader has attempts.")
    await visit["text=Why not the other nodes?"].click()
    await expect(visit[".explanation"]).to_contain_text(
        re.compile("Ruled out: 4.*Insufficient cpu")
    )


async def test_a_reservation_and_a_pod_of_one_name_have_a_panel_each(visit, url):
    await visit.open(url, "#pod=default/checkout")
    await expect(visit["#detail"]).to_contain_text("Bound to bigRequests 500m cpu")
    await expect(visit["#pending"]).not_to_contain_text("huge")
    await expect(visit["#bound a:text('default/kept')"]).to_have_count(0)
    await visit["#detail >> text='checkout'"].click()
    await expect(visit["#detail h2"]).to_have_text("checkout reservation")
    await expect(visit["#detail > table td"]).to_have_text(["cpu", "500m of 1", "50%"])


async def test_a_recreated_pod_is_another_pod_and_may_be_bound_by_others(visit, url, role, sandbox):
    name, api = f"again-{role}", sandbox.api
    api.create(pod(name, cpu=50))
    await visit.open(url, f"#find={name}")
    await visit["#pending .group:has-text('Insufficient cpu') a"].click()
    await expect(visit["#detail"]).to_contain_text("Pending")
    api.delete(f"{PODS}/{name}")
    api.create(pod(name, nodeSelector={"is": "nowhere"}))
    await expect(visit["#detail"]).to_contain_text(re.compile("Gone.*A newer pod has its name"))

    await visit[f"#detail a:text('default/{name}')"].click()
    await expect(visit["#detail"]).to_contain_text(re.compile("Pending.*node affinity/selector"))
    await expect(visit["#detail"]).not_to_contain_text("Insufficient cpu")
    binding = {"metadata": {"name": name}, "target": {"name": "big"}}
    api.request("POST", f"{PODS}/{name}/binding", binding)
    by_whom = ", by something else" if role == "leader" else ""
    await expect(visit["#detail"]).to_contain_text(f"Bound to big{by_whom}")


async def test_search_and_links_reach_every_pod_in_any_letter_case(visit, url):
    await visit.open(url, "#pod=Default/FOREIGN")
    await expect(visit["#detail"]).to_contain_text("Bound to big, by something else")
    await visit["#find"].fill("Choosy")
    await expect(visit["#found td"]).to_have_text(["default/choosy", "big", "3 cpu"])
    await visit["#find"].fill("GPU-")
    await expect(visit["#nodes h2"]).to_contain_text("2 of 5")


async def test_reservations_show_their_use_and_why_they_wait_or_failed(visit, url):
    await visit.open(url)
    await expect(visit["#reservations .item"].first).to_have_text(
        re.compile("^hugePending.*Insufficient cpu")
    )
    listed = visit["#reservations"]
    await expect(listed).to_contain_text(
        "checkoutSucceededbig500m of 1 cpu was useddefault/checkout"
    )
    await expect(listed).to_contain_text("keptAvailablesmall0 of 1 cpu used")
    await expect(listed).to_contain_text("lateFailedExpired: its time is up")


async def test_a_gang_and_its_members_link_to_each_other(visit, url):
    await visit.open(url, "#find=tRAIN")
    await visit["#gangs >> text=default/Train"].click()
    await expect(visit["#detail td:first-child"]).to_have_text(["default/m-0", "default/m-1"])
    await visit["#detail >> text=default/m-1"].click()
    await expect(visit["#detail"]).to_contain_text("Member of gang default/Train")


async def colours(visit, x, y):
    """Returns the colour at one point of each node's tile. A negative `x` counts from the right."""
    across = (await visit["#heat-map"].bounding_box())["width"]
    width = across / (across // 130)
    lefts = (round((at + (x < 0)) * width) for at in range(len(NODES)))
    return dict(zip(NODES, [await visit.colour_at(left + x, y) for left in lefts], strict=True))


async def test_the_heat_map_shows_held_room_and_tells_free_gpus_from_none(visit, url):
    await visit.open(url, f"#resource={GPU}")
    fills, corners = await colours(visit, 5, 41), await colours(visit, -6, 2)
    assert [name for name in NODES if corners[name] != fills[name]] == ["small"]
    assert [name for name in NODES if fills[name][3]] == ["gpu-busy", "gpu-free"]
    assert math.dist(fills["gpu-free"][:3], [255] * 3) > 100
    await visit["text=gpu.nvidia.com devices"].click()
    await visit["#heat-map"].press("ArrowRight")
    await expect(visit["#readout"]).to_have_text("dra: 3 of 4 gpu.nvidia.com devices, 75%")
    await visit.go("#node=small")
    await expect(visit["#readout"]).to_have_text("small: 0 of 2 cpu, 0%, and 1 held")
    await expect(visit["#detail"]).to_contain_text(re.compile("Held room.*Reservation kept1 cpu"))


async def test_a_node_and_a_pod_show_their_devices(visit, url):
    await visit.open(url, "#node=dra")
    await expect(visit[".devices td:nth-child(2)"]).to_have_text(["in use"] * 3 + ["free"])
    await visit[".devices a:text('default/infer')"].first.click()
    await expect(visit[".claims p"]).to_have_text([f"dra/gpu-{n} NVIDIA H100" for n in range(3)])


async def test_the_quotas_are_a_tree_with_their_figures(visit, url):
    await visit.open(url)
    await expect(visit[".quota strong"]).to_have_text(["org", "└ vision"])
    figures = [f"4 {GPU}", "2 guaranteed", "limit 6", "2 borrowed"]
    vision = visit[".quota"].last
    await expect(vision.locator(".figure .row > *")).to_have_text(figures)
    track, borrowed = [
        await vision.locator(each).bounding_box() for each in (".gauge", ".borrowed")
    ]
    assert borrowed["width"] == pytest.approx(track["width"] / 3, abs=1)


async def test_a_phone_does_not_scroll_sideways_and_no_bar_covers_a_score(visit, url, role):
    await visit.page.set_viewport_size({"width": 390, "height": 844})
    await visit.open(url)
    panels = {
        "pod=default/wide": ".advice",
        "node=dra": ".devices",
        "node=small": "h3:text('Held room')",
        "gang=default/Train": "h3:text('Members')",
        "reservation=checkout": "h3:text('Used by')",
        "pod=default/scored": ".scores" if role == "leader" else "text=Why not",
    }
    for at, loaded in panels.items():
        await visit.go(f"#{at}")
        await visit[loaded].wait_for()
        overflows = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.outerHTML)"
        assert await visit["html, aside, section, .scores td"].evaluate_all(overflows) == [], at


@pytest.mark.parametrize("outage", ["refused", "silent"])
async def test_the_age_of_the_picture_while_the_api_server_is_away(visit, urls, proxy, outage):
    """Both replicas go through one outage. The silent one never ends, so it is last."""
    await visit.open(urls["leader"])
    other = await visit.stack.enter_async_context(await visit.page.context.browser.new_page())
    await other.goto(urls["standby"])
    await expect(other.locator("#status")).to_have_text("Live")
    if outage == "refused":
        proxy.go_down()
    else:
        proxy.inject(Hold(), times=math.inf)
        proxy.silence()
    for tab in visit.page, other:
        await expect(tab.locator("#status")).to_have_text("Out of date")
        await expect(tab.locator("#age")).to_have_text(re.compile(r"^\d+ s old"))
        await expect(tab.locator("#notices")).to_contain_text("cannot reach the API server")
    if outage == "refused":
        proxy.come_up()
        for tab in visit.page, other:
            await expect(tab.locator("#status")).to_have_text("Live")
