"""A browser and a tab for each file of tests, and a visit for each test."""

from contextlib import AsyncExitStack, asynccontextmanager

import pytest_asyncio
from aiohttp.test_utils import TestServer
from playwright.async_api import expect

from scheduler.offline.diagnosis.running import Explainer
from scheduler.server.debug import debug_routes
from scheduler.server.page_data.status import Status
from scheduler.server.web_page import add_replica
from tests.support.browser import launch_browser
from tests.support.harness import Harness


class LoneLeader(Explainer):
    """The replica around an engine in memory, which has no watch that could lag."""

    async def status(self):
        return Status("leader")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with launch_browser() as browser:
        yield browser


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_tab(browser):
    """Each new tab is a new window, which costs Firefox more than most tests do."""
    return await browser.new_page()


class Visit:
    """One test's use of a tab. It notes what the tab asks for, and what goes wrong in it."""

    def __init__(self, page, stack):
        self.page, self.stack = page, stack
        self.requests, self.errors = [], []
        listeners = {
            "request": lambda request: self.requests.append(request.url),
            "pageerror": lambda error: self.errors.append(str(error)),
            "console": lambda line: line.type == "error" and self.errors.append(line.text),
        }
        for event, listener in listeners.items():
            page.on(event, listener)
            stack.callback(page.remove_listener, event, listener)

    async def start(self, *manifests, at="", **options):
        harness = await self.stack.enter_async_context(Harness(*manifests, **options))
        routes = debug_routes(harness.scheduler)
        add_replica(routes, LoneLeader(harness.scheduler))
        self.server = await self.stack.enter_async_context(TestServer(routes))
        await self.open(str(self.server.make_url("/")), at)
        return harness

    async def open(self, url, at=""):
        self.stack.push_async_callback(self._leave)
        self.url = url
        await self.go(at)
        await expect(self["#status"]).to_have_text("Live")

    async def go(self, at):
        await self.page.goto(self.url + at)

    def __getitem__(self, selector):
        return self.page.locator(selector)

    async def press(self, *keys):
        for key in keys:
            await self.page.keyboard.press(key)

    async def colour_at(self, x, y):
        script = "(c, [x, y]) => [...c.getContext('2d').getImageData(x, y, 1, 1).data]"
        return await self["#heat-map"].evaluate(script, [x, y])

    async def _leave(self):
        if not self.page.is_closed():
            await self.page.mouse.move(0, 0)
            await self.page.goto("about:blank")


@asynccontextmanager
async def visiting(tab):
    await tab.set_viewport_size({"width": 1400, "height": 900})
    async with AsyncExitStack() as stack:
        visit = Visit(tab, stack)
        yield visit
        assert visit.errors == []
        assert [url for url in visit.requests if not url.startswith(visit.url)] == []


@pytest_asyncio.fixture(loop_scope="module")
async def visit(shared_tab):
    async with visiting(shared_tab) as visit:
        yield visit


@pytest_asyncio.fixture(loop_scope="module")
async def private_visit(browser):
    """For a test that changes its tab for good."""
    async with await browser.new_page() as tab, visiting(tab) as visit:
        yield visit
