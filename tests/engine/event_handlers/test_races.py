"""Sharing nodes with another scheduler, and the room that a kubelet would find."""

import asyncio

import pytest

from scheduler.engine.binding import cycle
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import PODS, Plugin, Wait
from tests.support.harness import Harness, decode, merged

GPU = "nvidia.com/gpu"


class Hold(Plugin):
    def permit(self, cycle, node):
        return Wait(600)


class Halve(Plugin):
    def transform_pod(self, pod):
        return pod.replace(requests={name: n // 2 for name, n in pod.requests.items()})


class Slow(Harness):
    """Its binds are answered once `answer` is set, and only the test confirms them."""

    def __init__(self, *manifests, **options):
        self.answer = asyncio.Event()
        self.binds = 0
        super().__init__(*manifests, **options)

    async def bind(self, pod, node_name, annotations):
        await self.answer.wait()
        self.binds += 1


def theirs(name="theirs", **options):
    return pod(name, scheduler_name="other", nodeName="a", **options)


def waiting(harness):
    return sorted(each.pod.name for each in harness.scheduler.bindings.waiting_pods())


def overcommits(harness):
    return harness.registry.get_sample_value("berth_overcommits_total")


async def learn(harness, *manifests):
    harness.put(*manifests)
    await harness.settle()


@pytest.mark.parametrize(
    ("news", "left"),
    [
        pytest.param(theirs(cpu=1), ["first", "second"], id="a pod that fits displaces none"),
        pytest.param(theirs(cpu=2), ["first"], id="the latest gives way, and no more than needed"),
        pytest.param(theirs(cpu=3), [], id="all give way to a pod that fills the node"),
        pytest.param(theirs(memory="99Gi"), ["first", "second"], id="none asks for what ran out"),
        pytest.param(node("a", cpu=1), ["first"], id="the node shrinks"),
        pytest.param(node("a", cpu=3, pods=1), ["first"], id="the node loses a pod slot"),
    ],
)
async def test_pods_that_wait_give_way(news, left):
    manifests = node("a", cpu=3), pod("first", cpu=1), pod("second", cpu=1)
    async with Harness(*manifests, plugins=[Hold]) as harness:
        await learn(harness, news)
        assert (waiting(harness), overcommits(harness)) == (left, 0)


async def test_a_pod_that_gave_way_is_told_why_and_goes_elsewhere():
    async with Harness(node("a", cpu=1), pod("ours", cpu=1), plugins=[Hold]) as harness:
        await learn(harness, node("b", cpu=1), theirs(cpu=1))
        assert harness.reports["ours"].message == 'node "a" ran out of cpu meanwhile'
        await harness.skip(2)
        assert [each.name for each in harness.cache.pods_on("b")] == ["ours"]


async def test_a_pod_that_waits_lets_go_of_a_deleted_node():
    async with Harness(node("a"), pod("ours"), plugins=[Hold]) as harness:
        harness.delete(node("a"))
        await harness.settle()
        assert harness.reports["ours"].message == 'node "a" was deleted'
        assert (waiting(harness), harness.cache.assumed) == ([], {})


async def test_a_pod_that_grows_displaces_one_that_waits():
    manifests = node("a", cpu=2), theirs(cpu=1), pod("ours", cpu=1)
    async with Harness(*manifests, plugins=[Hold]) as harness:
        assert waiting(harness) == ["ours"]
        await learn(harness, theirs(cpu=2))
        assert waiting(harness) == []


@pytest.mark.parametrize(
    ("there", "news", "count"),
    [
        pytest.param(pod("ours", cpu=1, nodeName="a"), theirs(cpu=1), 1, id="beside our pod"),
        pytest.param(theirs("older", cpu=1), theirs(cpu=1), 0, id="among other schedulers' pods"),
        pytest.param(
            pod("ours", nodeName="a"), theirs(resources={GPU: 1}), 0, id="an unlisted resource"
        ),
    ],
)
async def test_an_overcommit_is_counted_once_if_it_concerns_us(there, news, count, caplog):
    async with Harness(node("a", cpu=1), there) as harness:
        await learn(harness, news, merged(news, status={"phase": "Running"}))
        assert overcommits(harness) == count
        assert caplog.text.count("node a is overcommitted in cpu: pod default/theirs of") == count


async def test_an_overcommit_from_before_the_start_is_not_counted():
    async with Harness(
        node("a", cpu=1), pod("ours", cpu=1, nodeName="a"), theirs(cpu=1)
    ) as harness:
        assert overcommits(harness) == 0


async def test_a_bind_in_flight_is_counted_when_it_lands():
    async with Slow(node("a", cpu=1), pod("ours", cpu=1)) as harness:
        await learn(harness, theirs(cpu=1))
        assert (len(harness.cache.assumed), overcommits(harness)) == (1, 0)
        await learn(harness, pod("ours", cpu=1, nodeName="a"))
        assert overcommits(harness) == 1


@pytest.mark.parametrize(("one_left", "count"), [(True, 0), (False, 1)])
async def test_a_list_is_judged_at_its_end(one_left, count):
    ours = pod("ours", cpu=2, nodeName="a")
    async with Harness(node("a", cpu=3), ours, pod("small", nodeName="a")) as harness:
        harness.scheduler.list_began(PODS)
        await learn(harness, theirs(cpu=2), theirs("another", cpu=1))
        if one_left:
            harness.delete(ours)
        harness.scheduler.list_ended(PODS)
        await harness.settle()
        assert overcommits(harness) == count


@pytest.mark.parametrize(
    ("answered_first", "listed_as_bound", "binds"),
    [
        pytest.param(True, False, 2, id="a later list lacks it, so it is sent again"),
        pytest.param(True, True, 1, id="a later list confirms it"),
        pytest.param(False, False, 1, id="an earlier list says nothing about it"),
    ],
)
async def test_a_bind_that_no_watch_confirmed(answered_first, listed_as_bound, binds):
    async with Slow(node("a", cpu=1), pod("ours", cpu=1)) as harness:
        if answered_first:
            harness.answer.set()
            await harness.settle()
        harness.scheduler.list_began(PODS)
        harness.answer.set()
        await learn(harness, *[pod("ours", cpu=1, nodeName="a")] * listed_as_bound)
        harness.scheduler.list_ended(PODS)
        await harness.settle()
        assert (harness.binds, harness.cache.free("a", "cpu")) == (binds, 0)


async def test_room_is_judged_by_real_figures():
    manifests = node("a", cpu=2), pod("ours", cpu=2)
    async with Harness(*manifests, plugins=[Hold], transformers=[Halve]) as harness:
        assert waiting(harness) == ["ours"]
        await learn(harness, theirs(cpu=1))
        assert waiting(harness) == []
        await harness.skip(2)
        assert "Halve invented room: node a really has 1000 of cpu free" in (
            harness.reports["ours"].message
        )


async def test_room_that_is_only_held_is_not_overcommitted():
    async with Harness(node("a", cpu=2), pod("ours", cpu=1), plugins=[Hold]) as harness:
        plugin = harness.plugin(Hold)
        plugin.handle.hold(plugin, decode(pod("stand-in", cpu=1)), "a")
        await learn(harness, theirs(cpu=1))
        assert harness.cache.free("a", "cpu") == -1000
        assert (waiting(harness), overcommits(harness)) == (["ours"], 0)


@pytest.mark.parametrize("news", ["its room is taken", "its node is deleted"])
async def test_a_pod_that_waits_for_its_turn_to_be_bound_is_still_stopped(monkeypatch, news):
    monkeypatch.setattr(cycle, "MOST_BINDINGS_SENT", 1)
    async with Slow(node("a"), pod("sent", cpu=2), pod("next", cpu=2)) as harness:
        if news == "its room is taken":
            harness.put(theirs(cpu=2))
        else:
            harness.delete(node("a"))
        await harness.settle()
        harness.answer.set()
        await harness.settle()
        assert (harness.binds, list(harness.reports)) == (1, ["next"])


def listening(port, **fields):
    ports = [{"containerPort": 80, "hostPort": port, **fields}]
    return {"containers": [{"name": "main", "image": "pause", "ports": ports}]}


def shunning(app, key="zone", **fields):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}
    rules = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    return {"affinity": {"podAntiAffinity": rules}}


CLASHES = {
    "the same host port": (listening(80), listening(80), "a", "took host port 80"),
    "one address and all": (listening(80, hostIP="10.0.0.1"), listening(80), "a", "host port"),
    "another protocol": (listening(80), listening(80, protocol="UDP"), "a", ""),
    "the same port elsewhere": (listening(80), listening(80), "near", ""),
    "our anti-affinity": (shunning("theirs"), {}, "near", "came to zone=1"),
    "their anti-affinity": ({}, shunning("ours"), "near", "came to zone=1"),
    "another domain": (shunning("theirs"), {}, "far", ""),
    "another app": (shunning("third"), {}, "a", ""),
    "another namespace": (shunning("theirs", namespaces=["other"]), {}, "a", ""),
    "a key that no node has": (shunning("theirs", "rack"), {}, "a", ""),
}


@pytest.mark.parametrize(
    ("our_spec", "their_spec", "place", "cause"), CLASHES.values(), ids=CLASHES
)
async def test_a_waiting_pod_gives_way_to_one_that_it_cannot_run_beside(
    our_spec, their_spec, place, cause
):
    zones = {"a": "1", "near": "1", "far": "2"}
    nodes = [node(name, labels={"zone": zone}) for name, zone in zones.items()]
    ours = pod("ours", labels={"app": "ours"}, nodeSelector={"kubernetes.io/hostname": "a"})
    other = merged(theirs(labels={"app": "theirs"}), spec={"nodeName": place, **their_spec})
    async with Harness(*nodes, merged(ours, spec=our_spec), plugins=[Hold]) as harness:
        await learn(harness, other)
        assert waiting(harness) == ([] if cause else ["ours"])
        assert not cause or cause in harness.reports["ours"].message
