"""What plugins share, and objects that bridge a write and its watch."""

import asyncio

import pytest

from scheduler.sdk import Kind, Object, Plugin, controller, decoder_for
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.harness import Harness, decode
from tests.support.plugins import plugin


class Sized(Object, frozen=True, kw_only=True):
    spec: dict[str, int]


NAMES = Kind("example.com/v1", "Thing", "things", decoder_for(Object), optional=True)
SIZES = Kind("example.com/v1", "Thing", "things", decoder_for(Sized), optional=True)


def thing(size=1, **metadata):
    header = {"apiVersion": "example.com/v1", "kind": "Thing"}
    return {**header, "metadata": {"name": "t", **metadata}, "spec": {"size": size}}


class ByName(Plugin):
    watches = (NAMES,)

    @controller(NAMES)
    def changed(self, patch, **_):
        patch.status["seen"] = True


class BySize(Plugin):
    watches = (SIZES,)


def test_two_declarations_of_a_kind_share_a_watch_and_keep_their_own_objects(caplog):
    with Cluster(thing(), plugins=[ByName, BySize]) as cluster:
        view = cluster.view
        assert [kind.plural for kind in cluster._run.scheduler.kinds].count("things") == 1
        assert (type(view.get(NAMES, "t")), view.get(SIZES, "t").spec) == (Object, {"size": 1})
        assert cluster.get(thing())["status"] == {"seen": True}
        cluster.add(thing("large", name="odd"))
        assert (len(view.find(NAMES)), len(view.find(SIZES))) == (2, 1)
        assert "Thing odd cannot be read" in caplog.text
        cluster.delete(thing(), thing(name="odd"))
        assert view.find(NAMES) == view.find(SIZES) == []


async def test_profiles_share_one_instance_which_the_first_builds():
    class Notes(list):
        pass

    def start(self, args, handle):
        Plugin.__init__(self, args, handle)
        self.notes = handle.shared(Notes, [handle.profile_name])

    sharing = type("Sharing", (plugin(pre_filter=lambda cycle: None),), {"__init__": start})
    enabled = {"multiPoint": {"enabled": [{"name": "Sharing"}]}}
    profiles = [{"schedulerName": name, "plugins": enabled} for name in ("berth", "batch")]
    async with Harness(plugins=[sharing], profiles=profiles) as harness:
        assert harness.plugin(sharing).notes is harness.plugin(sharing, "batch").notes == ["berth"]


def version(number, **metadata):
    return thing(number, resourceVersion=str(number), **metadata)


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        ([], [], 3),
        ([], [version(2)], 3),
        ([], [version(2), version(4)], 4),
        ([], [version(2, uid="a namesake")], 2),
        ([version(4)], [], 4),
        (["deleted"], [], None),
        ([], ["deleted", version(2)], 2),
        (["list began"], ["list ended"], 3),
        ([], ["list began", version(2), "list ended"], 2),
    ],
)
async def test_a_written_object_is_shown_until_the_watch_knows_better(before, after, shown):
    async with Harness(version(1), plugins=[BySize]) as harness:
        named = {
            "deleted": lambda: harness.delete(thing()),
            "list began": lambda: harness.scheduler.list_began(SIZES),
            "list ended": lambda: harness.scheduler.list_ended(SIZES),
        }
        for step in (*before, "assume", *after):
            if step == "assume":
                await harness.plugin(BySize).handle.assume(SIZES, decode(version(3), SIZES))
            elif isinstance(step, str):
                named[step]()
            else:
                harness.put(step)
        await harness.settle()
        found = harness.cache.get(SIZES, "t")
        assert (found and found.spec["size"]) == shown


async def test_assuming_in_a_cycle_is_refused_since_it_would_never_end():
    class Hasty(BySize):
        async def pre_filter(self, cycle):
            await self.handle.assume(SIZES, decode(version(3), SIZES))

    async with Harness(node("a"), pod("p"), plugins=[Hasty]) as harness:
        assert "`assume` cannot be used in the scheduling cycle" in harness.reports["p"].message


async def test_assuming_in_a_bind_does_not_prolong_a_stop():
    replied, done = asyncio.Event(), []

    class Binder(BySize):
        async def post_bind(self, cycle, node):
            await replied.wait()
            await self.handle.assume(SIZES, decode(version(3), SIZES))
            done.append(cycle.pod.name)

    async with Harness(node("a"), pod("p"), version(1), plugins=[Binder]) as harness:
        harness.scheduler.stop(30)
        await harness.settle()
        replied.set()
    assert done == ["p"]
