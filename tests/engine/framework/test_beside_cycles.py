"""What a plugin does outside a cycle: observing, working, waking, counting and reporting."""

import asyncio

import pytest
from prometheus_client import Counter, Gauge

from scheduler.sdk import (
    NODES,
    PODS,
    Change,
    Kind,
    Object,
    Plugin,
    PluginError,
    Rejected,
    decoder_for,
)
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.harness import Harness
from tests.support.plugins import plugin

THINGS = Kind("example.com/v1", "Thing", "things", decoder_for(Object))
THING = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "t"}}
RELABEL = {"metadata": {"labels": {"new": "label"}}}


def observer(heard, *kinds):
    def note(event):
        heard.append((event.latest.name, event.change))

    return plugin("Observer", watches=kinds, on_change=note)


@pytest.mark.parametrize(
    ("kind", "manifest", "update"),
    [
        (THINGS, THING, Change.OTHER),
        (NODES, node("t"), Change.LABELS),
        (PODS, pod("t", nodeName="a"), Change.LABELS),
    ],
    ids=["a custom resource", "a node", "a placed pod"],
)
def test_on_change_hears_of_the_life_of_a_watched_object_and_of_nothing_else(
    kind, manifest, update
):
    heard = []
    with Cluster(THING, node("t"), pod("t", nodeName="a"), plugins=[observer(heard, kind)]) as c:
        c.patch(manifest, RELABEL)
        c.delete(manifest)
    assert heard == [("t", Change.ADDED), ("t", update), ("t", Change.DELETED)]


def test_on_change_hears_of_pending_pods_and_takes_finishing_for_deletion():
    heard = []
    foreign = pod("foreign", scheduler_name="other")
    with Cluster(foreign, pod("p", nodeName="a"), plugins=[observer(heard, PODS)]) as cluster:
        cluster.patch(pod("p"), {"status": {"phase": "Succeeded"}})
    assert heard == [("foreign", Change.ADDED), ("p", Change.ADDED), ("p", Change.DELETED)]


def test_on_change_sees_the_cluster_with_the_change_and_acts_before_the_next_cycle():
    class Holder(Plugin):
        watches = (PODS,)

        def on_change(self, event):
            if event.latest.name == "model" and self.handle.cluster.pods_on("a") == (event.new,):
                self.handle.hold(self, event.new, "a")

    with Cluster(node("a"), plugins=[Holder]) as cluster:
        cluster.add(pod("model", cpu=2, nodeName="a"), pod("p", cpu=1))
        assert "Insufficient cpu" in cluster.why_pending("p")


@pytest.mark.parametrize(
    "on_change",
    [
        lambda event: 1 / 0,
        lambda event: (1 / 0 for _ in "x"),
        lambda event: (1 / n for n in (1, 0)),
    ],
    ids=["at once", "in its first step", "in a later step"],
)
def test_a_failing_on_change_is_logged_once_and_harms_no_one(on_change, caplog):
    heard = []
    broken = plugin("Broken", watches=(NODES,), on_change=on_change)
    with Cluster(node("a"), node("b"), pod("p"), plugins=[broken, observer(heard, NODES)]) as c:
        assert (len(heard), bool(c.node_of("p"))) == (2, True)
    assert caplog.text.count('running OnChange plugin "Broken"') == 1


def test_a_pod_is_woken_by_a_watched_kind():
    def need_a_thing(cycle):
        return None if cycle.view.get(THINGS, "t") else Rejected("no thing")

    needy = plugin(watches=(THINGS,), pre_filter=need_a_thing)
    with Cluster(node("a"), pod("p"), plugins=[needy]) as cluster:
        assert "no thing" in cluster.why_pending("p")
        cluster.add(THING)
        assert cluster.node_of("p") == "a"


def test_background_starts_on_a_cluster_that_has_been_read_and_ends_when_it_returns():
    seen = []

    class Once(Plugin):
        async def background(self):
            seen.append(len(self.handle.cluster.nodes))
            await asyncio.sleep(3600)  # longer than any timeout
            seen.append("done")

    with Cluster(node("a"), plugins=[Once]) as cluster:
        cluster.advance(10_000)
        assert seen == [1, "done"]
        cluster.restart()
        assert seen == [1, "done", 1]


def test_background_starts_again_more_slowly_after_each_failure_unless_it_had_run_well(caplog):
    starts, lifetimes = [], [0, 0, 0, 100]

    class Flaky(Plugin):
        async def background(self):
            starts.append(self.handle.now())
            if lifetimes:
                await asyncio.sleep(lifetimes.pop(0))
                raise OSError("down")

    with Cluster(plugins=[Flaky]) as cluster:
        cluster.advance(1000)
    assert [round(each - starts[0], 2) for each in starts] == [0, 0.1, 0.3, 0.7, 100.8]
    assert 'plugin "Flaky": OSError: down; it starts again in 0.1 s' in caplog.text


def test_wake_retries_the_pods_that_the_plugin_rejected_and_its_hint_picks():
    class Door(Plugin):
        is_open = False

        def pre_filter(self, cycle):
            return None if self.is_open or cycle.pod.requests else Rejected("closed")

        def wake_ups(self):
            return ()

    with Cluster(node("a"), pod("p"), pod("q"), pod("huge", cpu=9), plugins=[Door]) as cluster:
        door = cluster.plugin(Door)
        door.is_open = True
        door.handle.wake(door, lambda pod: pod.name != "q")
        cluster.advance(20)
        assert (cluster.node_of("p"), cluster.node_of("q")) == ("a", None)
        door.handle.wake(door)
        cluster.advance(20)
        assert (cluster.node_of("q"), len(cluster.events("huge"))) == ("a", 1)


def test_activate_retries_a_pod_at_the_given_time():
    class Later(Plugin):
        def pre_filter(self, cycle):
            if self.handle.now() < opens_at:
                self.handle.activate([cycle.pod], after=opens_at - self.handle.now())
                return Rejected("too early")
            return None

        def wake_ups(self):
            return ()

    with Cluster(node("a"), plugins=[Later]) as cluster:
        opens_at = cluster.now + 100
        cluster.add(pod("p"))
        cluster.advance(99)
        assert cluster.node_of("p") is None
        cluster.advance(1.01)
        assert cluster.node_of("p") == "a"


async def test_profiles_share_a_metric_of_one_name_and_kind():
    class Counting(Plugin):
        def __init__(self, args, handle):
            super().__init__(args, handle)
            self._bound = handle.metric(Counter, "acme_bound_total", "Pods bound.", ["node"])

        def post_bind(self, cycle, node):
            self._bound.labels(node.name).inc()

    enabled = {"multiPoint": {"enabled": [{"name": "Counting"}]}}
    profiles = [{"schedulerName": name, "plugins": enabled} for name in ("one", "two")]
    pods = [pod(name, scheduler_name=name) for name in ("one", "two")]
    async with Harness(node("a"), *pods, plugins=[Counting], profiles=profiles) as harness:
        assert harness.registry.get_sample_value("acme_bound_total", {"node": "a"}) == 2
        with pytest.raises(PluginError, match="acme_bound_total exists already, and is no Gauge"):
            harness.plugin(Counting, "one").handle.metric(Gauge, "acme_bound_total", "")


@pytest.mark.parametrize(("warning", "severity"), [(False, "Normal"), (True, "Warning")])
async def test_an_event_is_recorded_in_the_profiles_name(warning, severity):
    class Herald(Plugin):
        def post_bind(self, cycle, node):
            self.handle.record_event(NODES, node, "Joined", str(cycle.pod), warning=warning)

    async with Harness(node("a"), pod("p"), plugins=[Herald]) as harness:
        (event,) = [each for each in harness.events if each.reason == "Joined"]
    assert (event.regarding.name, event.note) == ("a", "default/p")
    assert (event.controller, event.type) == ("berth", severity)


@pytest.mark.parametrize(
    ("answer", "is_reported"),
    [(lambda: True, False), (lambda: None, True), (lambda: False, True), (lambda: 1 / 0, True)],
    ids=["True takes it over", "None", "False", "a hook that raises"],
)
def test_on_failure_may_take_the_report_over_and_the_pod_is_retried_as_usual(answer, is_reported):
    heard = []
    first = plugin("First", on_failure=lambda pod, failure: answer())
    second = plugin("Second", on_failure=lambda pod, failure: heard.append(failure.message))
    with Cluster(node("a"), pod("p", cpu=5), plugins=[first, second]) as cluster:
        assert "Insufficient cpu" in heard[0]
        assert bool(cluster.why_pending("p")) == bool(cluster.events("p")) == is_reported
        cluster.add(node("a", cpu=5))
        assert cluster.node_of("p") == "a"


async def hang(*_):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("hook", "timeouts", "seconds"),
    [
        *((hook, {}, 10) for hook in ("pre_filter", "reserve", "permit")),
        ("plan", {}, 120),
        ("pre_bind", {}, 600),
        ("pre_filter", {"pre_filter": 0.5, "permit": 99}, 0.5),
        ("pre_bind", {"pre_bind": 3600}, 3600),
    ],
)
def test_an_awaited_hook_has_a_timeout_that_the_plugin_can_set(hook, timeouts, seconds):
    slow = plugin("Slow", timeouts=timeouts, **{hook: hang})
    with Cluster(node("a"), pod("p"), plugins=[slow]) as cluster:
        cluster.advance(seconds - 0.01)
        assert cluster.why_pending("p") is None
        cluster.advance(0.02)
        assert cluster.why_pending("p").endswith(f'"Slow": no answer within {seconds} s')
        assert cluster.view.pods_on("a") == ()


def test_a_timeout_of_the_hooks_own_is_not_taken_for_the_engines():
    async def impatient(cycle):
        await asyncio.wait_for(hang(), 1)

    with Cluster(node("a"), pod("p"), plugins=[plugin(pre_filter=impatient)]) as cluster:
        cluster.advance(1.5)
        assert "TimeoutError" in cluster.why_pending("p")


@pytest.mark.parametrize("column", ["allocatable", "requested"])
def test_a_column_cannot_be_written_to(column):
    vandal = plugin("Vandal", filter_nodes=lambda c, nodes: getattr(nodes, column)("cpu").fill(7))
    with Cluster(node("a"), pod("q", cpu=1, nodeName="a"), plugins=[vandal]) as cluster:
        message = cluster.decide(pod("p")).failure.message
        assert '"Vandal"' in message
        assert "read-only" in message
        assert cluster.view.nodes.free("cpu").tolist() == [3000]


def test_scores_of_the_wrong_length_are_reported_with_the_plugins_name():
    short = plugin("Short", score_nodes=lambda cycle, nodes: nodes.requested("cpu")[:1])
    with Cluster(node("a"), node("b"), plugins=[short]) as cluster:
        message = cluster.decide(pod("p")).failure.message
    assert '"Short"' in message
    assert "not 2 integers" in message
