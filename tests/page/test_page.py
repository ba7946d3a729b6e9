"""The web page in a real browser, against the real engine and the real debug routes."""

import re

import pytest
from playwright.async_api import expect

from scheduler.kube.extenders import extender_client
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import PODS, Plugin, Rejected
from tests.plugins.reservation.bookings import owner, reusable
from tests.support.browser import dark_mode_switch
from tests.support.extender import ExtenderServer, keeping, offered
from tests.support.gangs import declared
from tests.support.harness import configuration, decode
from tests.support.plugins import Gate, HideFirstChoice
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b></td>&amp;'
GPU = "nvidia.com/gpu"
GANG = "gang.scheduling.koordinator.sh"
OPTIONAL = [{"name": "Reservation"}, {"name": "Coscheduling"}]
# A browser without a window hides no tabs.
SET_HIDDEN = """value => {
    Object.defineProperty(document, "hidden", {value, configurable: true});
    window.polls = 0;
    window.realFetch ??= fetch;
    window.fetch = (...args) => (polls++, realFetch(...args));
    document.dispatchEvent(new Event("visibilitychange"));
}"""


async def test_it_shows_pending_and_waiting_pods_and_follows_the_cluster(visit):
    profiles = [{"plugins": {"multiPoint": {"enabled": [{"name": "Gate"}], "disabled": OPTIONAL}}}]
    harness = await visit.start(
        node("a"),
        pod("wide-1", cpu=8),
        pod("wide-2", cpu=9),
        pod("tall", memory="1Ti"),
        pod("waits", labels={"wait": "600"}),
        plugins=[Gate],
        profiles=profiles,
    )
    await expect(visit[".group"]).to_have_text(
        ["2Insufficient cpudefault/wide-1default/wide-2", "1Insufficient memorydefault/tall"]
    )
    await expect(visit["#waiting td"]).to_have_text(["default/waits", "a", "Gate"])
    await expect(visit["#gangs:visible, #reservations:visible"]).to_have_count(0)

    await visit["text=default/tall"].focus()
    harness.put(node("b", cpu=32))
    await expect(visit["#bound td:first-child"]).to_have_count(2)
    await expect(visit[".group"]).to_have_text(["1Insufficient memorydefault/tall"])
    await expect(visit["text=default/tall"]).to_be_focused()

    await visit.press("Enter")
    await expect(visit["#detail .failed td"]).to_have_text(["Insufficient memory", "1"])
    await visit["#waiting >> text=default/waits"].click()
    await expect(visit["#detail"]).to_contain_text("Waiting on a for Gate")


async def test_it_shows_gangs_and_reservations(visit):
    def member(gang, rank, of):
        wishes = {f"{GANG}/name": gang, f"{GANG}/min-available": of}
        return pod(f"{gang}-{rank}", cpu=1, annotations=wishes)

    held = {"phase": "Available", "nodeName": "a", "allocatable": {"cpu": "2"}}
    harness = await visit.start(node("a", cpu=8), reusable("kept", cpu=2, status=held))
    for manifest in (
        owner(cpu=1),
        *(member("whole", rank, of="2") for rank in range(2)),
        member("short", 0, of="3"),
        member("marked", 0, of="<b>x</b>"),
    ):
        harness.scheduler.put(PODS, decode(manifest))  # and not to the watch of finished pods
    gangs = visit["#gangs .item"]
    await expect(gangs.filter(has_text="default/whole")).to_contain_text("2 of 2")
    await expect(gangs.filter(has_text="default/short")).to_contain_text("1 of 3 members exist")
    await expect(gangs.filter(has_text="default/marked")).to_contain_text("<b>x</b>")
    await expect(visit["#reservations .item"]).to_have_text(
        "keptAvailablea1 of 2 cpu useddefault/owner"
    )
    await visit["#reservations >> text='a'"].click()
    await expect(visit["#detail"]).to_contain_text(re.compile("Held room.*Reservation kept"))


async def test_a_gangs_held_room_is_on_its_nodes_and_its_members(visit):
    await visit.start(node("a"), pod("old", cpu=1, nodeName="a"), *declared("w", 1, 1, cpu=4))
    await visit["#heat-map"].hover(position={"x": 10, "y": 10})
    await expect(visit["#readout"]).to_have_text("a: 1 of 4 cpu, 25%, and 4 held")
    await visit["#gangs >> text='default/w'"].click()
    await expect(visit["#detail td"]).to_have_text(["default/w-0", "held on a"])
    await visit["#detail >> text='a'"].click()
    await expect(visit["#detail"]).to_contain_text("default/w-0for gang default/w4 cpu")


async def test_a_shared_link_shows_a_pods_way_with_scores_transformers_and_extenders(visit):
    extender = visit.stack.enter_context(
        ExtenderServer(
            filter=lambda request: keeping(request, ["a", "b", "hidden"]),
            prioritize=lambda request: [
                {"Host": name, "Score": 10 if name == "b" else 5} for name in offered(request)
            ],
        )
    )
    options = {"plugins": [HideFirstChoice], "extenders": [extender.config()]}
    client = extender_client(configuration(**options).settings.extenders)
    harness = await visit.start(
        *map(node, ["a", "b", "c", "hidden"]),
        pod("p", cpu=1, memory="4Gi", labels={"avoid": "hidden"}),
        at="#pod=default/p",
        transport=await visit.stack.enter_async_context(client),
        **options,
    )
    await eventually(lambda: harness.bound, "the bind")
    await visit.page.reload()
    filtering, scoring, binding = (visit[".way > li"].nth(n) for n in range(3))
    await expect(filtering).to_contain_text("HideFirstChoice BeforePreFilter: changed node hidden")
    await expect(filtering).to_contain_text(f"{extender.url} extender, filter: passed 2 of 3 nodes")
    await expect(scoring).to_contain_text("extender, prioritize: scored 2 nodes")
    await expect(binding).to_have_text("BindBound to b")
    await expect(visit[".scores th"]).to_have_text(["Weighted score", "b", "a"])
    await expect(visit[".scores tr:has-text('NodeResourcesFit') .bar"]).to_have_text(["75", "75"])
    bars = visit[f".scores tr:has-text('{extender.url}') .track > *"]
    won, lost = [(await each.bounding_box())["width"] for each in await bars.all()]
    assert won == pytest.approx(2 * lost, abs=1)
    assert lost > 5


class Echo(Plugin):
    """Passes a pod's annotation on, as an annotation of its own and as a reason."""

    def filter(self, cycle, node):
        cycle.results["example.com/echo"] = cycle.pod.annotations["example.com/note"]
        return Rejected(cycle.pod.annotations["example.com/note"])


async def test_markup_stays_text(visit):
    odd = f"{MARKUP}#?%"
    await visit.start(
        node(odd, labels={"l": MARKUP}, taints=[{"key": MARKUP, "effect": "PreferNoSchedule"}]),
        pod(odd, labels={"l": MARKUP}, annotations={"example.com/note": MARKUP}),
        plugins=[Echo],
    )
    await expect(visit[".group p"]).to_have_text(MARKUP)
    await visit[".group a"].click()
    await expect(visit["#detail h2"]).to_have_text(f"default/{odd} pod")
    await expect(visit["#detail .tag"]).to_have_text(f"l={MARKUP}")
    await expect(visit[".way td, #detail > table td"]).to_have_text(
        [MARKUP, "1", "example.com/echo", MARKUP]
    )
    await expect(visit[".explanation"]).to_contain_text(f"{MARKUP} (Echo)")
    await expect(visit["main img, main b"]).to_have_count(0)

    await visit["#heat-map"].click(position={"x": 10, "y": 10})
    await expect(visit["#detail h2"]).to_have_text(f"{odd} node")
    await expect(visit["#detail .tag"].first).to_have_text(f"{MARKUP}:PreferNoSchedule")
    await expect(visit["main img, main b"]).to_have_count(0)

    refusal = await visit.page.evaluate(
        "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.message } }"
    )
    assert re.search("TrustedHTML|Sink type mismatch", refusal)  # Chromium's words, or Firefox's
    await eventually(lambda: visit.errors, "the browser's report")
    assert re.search("TrustedHTML|require-trusted-types-for", visit.errors.pop())


async def test_an_explanation_has_a_stuck_pod_and_an_error(visit):
    class Faulty(Plugin):
        def pre_filter(self, cycle):
            assert cycle.pod.name != "q", "planted"

    stuck = pod("old", cpu=3, nodeName="a")
    stuck["metadata"]["deletionTimestamp"] = "2000-01-01T00:00:00Z"
    pods = stuck, pod("p", cpu=2), pod("q")
    await visit.start(node("a"), *pods, at="#pod=default/p", plugins=[Faulty])
    await expect(visit[".explanation"]).to_contain_text("default/old is in the way, and was due")
    await visit.go("#pod=default/q")
    await expect(visit[".explanation"]).to_contain_text("planted")


async def test_the_heat_map_of_5000_nodes_works_by_keyboard(visit):
    await visit.start(
        *(node(f"n-{number}") for number in reversed(range(4999))),
        node("n-4999", resources={GPU: 4}, unschedulable=True),
        pod("busy", cpu=3, nodeName="n-10"),
    )
    readout, heat_map = visit["#readout"], visit["#heat-map"]
    assert (await heat_map.bounding_box())["height"] < 400
    await visit["text=fullest first"].focus()
    await visit.press("Tab", "ArrowRight", "ArrowDown", "ArrowRight", "ArrowUp")
    await expect(readout).to_have_text("n-2: 0 of 4 cpu, 0%")
    await visit.press("End")
    await expect(readout).to_have_text("n-4999: 0 of 4 cpu, 0%, cordoned")

    await visit.press("Shift+Tab", "Enter")
    await expect(visit["[aria-current]"]).to_have_text(["cpu", "fullest first"])
    await visit.press("Tab", "Home", "Enter")
    await expect(readout).to_have_text("n-10: 3 of 4 cpu, 75%")
    await expect(visit["#detail"]).to_be_focused()
    assert visit.page.url.endswith("#sort=use&node=n-10")
    await visit.press("Tab", "Tab", "Enter")
    await expect(visit["#detail"]).to_contain_text("Bound to n-10Requests 3 cpu")
    await visit.press("Escape")
    await expect(heat_map).to_be_focused()

    await visit[f"text={GPU}"].press("Enter")
    await expect(readout).to_have_text(f"n-10: no {GPU}")
    await visit.press("/")
    await visit.page.keyboard.type("n-499")
    await expect(visit["#nodes h2"]).to_have_text(f"Nodes 11 of 5,000, 0% of their {GPU} requested")


async def test_full_nodes_stand_out_in_light_and_in_dark(private_visit):
    visit = private_visit
    switch_to_dark = await dark_mode_switch(visit.page)
    await visit.start(node("a"), node("b"), pod("p", cpu=4, nodeName="b"))

    async def brightness():
        return [sum((await visit.colour_at(x, 42))[:3]) for x in (5, 200)]

    async def is_full_the_brighter():
        empty, full = await brightness()
        return full > empty + 300

    empty, full = await brightness()
    assert empty > full + 300
    await visit.page.evaluate(SET_HIDDEN, True)  # or the next poll would redraw the map anyway
    await switch_to_dark()
    await eventually(is_full_the_brighter, "the dark heat map")
    await expect(visit["body"]).to_have_css("background-color", "rgb(14, 19, 25)")


async def test_a_hidden_tab_does_not_poll_and_a_lost_scheduler_is_reported(private_visit):
    visit = private_visit
    await visit.page.clock.install()
    await visit.start(at="#node=gone")
    await expect(visit["#detail"]).to_contain_text("knows no node of this name")
    await visit.page.evaluate(SET_HIDDEN, True)
    await visit.page.clock.run_for(60_000)
    assert await visit.page.evaluate("polls") == 0

    await visit.server.close()
    await visit.page.evaluate(SET_HIDDEN, False)
    await expect(visit["#status"]).to_have_text(re.compile("^Out of date"))
    await visit.page.clock.run_for(120_000)
    await expect(visit["#age"]).to_have_text("3 min old")
    await expect(visit["#notices"]).to_contain_text("no answer from Berth")
    await visit.page.close()
    visit.errors = [each for each in visit.errors if "Failed to load resource" not in each]
