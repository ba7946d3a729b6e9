"""Lists that take longer than etcd keeps its history."""

import asyncio
import itertools
import math
import random
import threading

import pytest

from scheduler.kube import Client, Informer
from scheduler.kube.informer import informer, listing
from scheduler.kube.informer.known_objects import identify
from scheduler.model.kind import Kind
from scheduler.sandbox.manifests import namespace
from tests.support.proxy import Answer
from tests.support.waiting import eventually

# The one kind that the API server does not cache, so that its pages come from etcd.
EVENTS = Kind("v1", "Event", "events", identify)
PATH = EVENTS.path("team")


class Team:
    """A namespace whose objects change, and whose history is dropped, before each later page."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.chance = random.Random(1)
        self.serial = itertools.count()
        self.changes_per_page = 1
        self.turn = threading.Lock()
        cluster.api.create(namespace("team"))
        for number in range(12):
            self.create(f"e{number:02}")

    def create(self, name):
        event = {"apiVersion": "v1", "kind": "Event", "involvedObject": {"namespace": "team"}}
        self.cluster.api.create(event | {"metadata": {"namespace": "team", "name": name}})

    def stored(self):
        found = [each["metadata"] for each in self.cluster.api.list(PATH)]
        return {each["name"]: (each["uid"], int(each["resourceVersion"])) for each in found}

    def change(self):
        changed, deleted, replaced = self.chance.sample(sorted(self.stored()), 3)
        for name in (changed, deleted):
            self.cluster.api.patch(f"{PATH}/{name}", {"message": str(next(self.serial))})
        for name in (deleted, replaced):
            self.cluster.api.delete(f"{PATH}/{name}")
        self.create(replaced)
        self.create(f"e{self.chance.randrange(12):02}-{next(self.serial)}")

    def pass_time(self):
        with self.turn:  # the thread of a cancelled list may still be at it
            for _ in range(self.changes_per_page):
                self.change()
            self.cluster.etcd.advance()
            self.cluster.etcd.compact()


class StrictSink:
    """Fails on an object that goes back in time, or returns after its deletion."""

    def __init__(self):
        self.objects, self.deleted, self.at_list_ends = {}, set(), []

    def put(self, kind, obj):
        uid, version = self.objects.get(obj.name, (obj.uid, 0))
        assert uid == obj.uid not in self.deleted
        assert int(obj.resource_version) > version
        self.objects[obj.name] = obj.uid, int(obj.resource_version)

    def delete(self, kind, obj):
        assert self.objects.pop(obj.name)[0] == obj.uid
        self.deleted.add(obj.uid)

    async def wait_for_room(self):
        pass

    def list_began(self, kind):
        pass

    def list_ended(self, kind):
        self.at_list_ends.append(dict(self.objects))


@pytest.fixture
def team(cluster, monkeypatch):
    team, list_page = Team(cluster), Client.list_page

    async def slow_page(client, path):
        if "continue=" in path and path != slow_page.retry:
            await asyncio.to_thread(team.pass_time)
        try:
            return await list_page(client, path)
        except listing.ExpiredPageError as error:
            query = {"limit": listing.PAGE_SIZE, "continue": error.next_page}
            slow_page.retry = listing.query_path(EVENTS, "team", query)
            raise

    slow_page.retry = None
    monkeypatch.setattr(Client, "list_page", slow_page)
    monkeypatch.setattr(listing, "PAGE_SIZE", 3)
    monkeypatch.setattr(informer, "STEADY_AFTER", 0.3)
    return team


@pytest.fixture
def follow(client, background, team):
    async def start():
        sink = StrictSink()
        follower = Informer(client, EVENTS, sink, namespace="team", lists=sink)
        background(follower.run())
        await eventually(follower.synced.is_set, "the first sync")
        return sink

    return start


@pytest.mark.parametrize("changes", [0, 1], ids=["a quiet kind", "a busy kind"])
async def test_a_list_that_outlasts_every_token_finishes_and_is_followed(team, follow, changes):
    team.changes_per_page = changes
    sink = await follow()
    await eventually(lambda: sink.at_list_ends[-1] == team.stored(), "a whole list")
    team.change()
    await eventually(lambda: sink.objects == team.stored(), "the changes after the list")


async def test_a_slow_list_finds_what_was_deleted_during_a_gap(team, follow, proxy):
    sink = await follow()
    lists = len(sink.at_list_ends)
    proxy.go_down()
    for _ in range(3):
        team.pass_time()
    proxy.come_up()
    await eventually(lambda: len(sink.at_list_ends) > lists, "another list")
    assert sink.at_list_ends[-1] == team.stored()


async def test_a_list_does_not_end_before_its_watch_has_caught_up(team, client, proxy, background):
    proxy.inject(Answer(410), "watch=true")
    proxy.inject(Answer(500), "watch=true", math.inf)
    follower = Informer(client, EVENTS, sink := StrictSink(), namespace="team", lists=sink)
    background(follower.run())
    await eventually(lambda: len(proxy.seen("watch=true")) > 4, "several tries of the watch")
    assert (follower.synced.is_set(), follower.version, sink.at_list_ends) == (False, None, [])
    proxy.heal()
    await eventually(follower.synced.is_set, "the first sync")
    await eventually(lambda: sink.objects == team.stored(), "a whole list")


async def test_a_list_that_no_watch_follows_goes_on_from_a_later_version(team, client):
    team.changes_per_page = 0
    found = [page async for page in listing.pages(client, EVENTS, "team")]
    assert len({page.metadata.resource_version for page in found}) == len(found)
    assert [identify(item).name for page in found for item in page.items] == sorted(team.stored())
