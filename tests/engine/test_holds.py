"""Held room: who may take it, which filters see it, when it ends, and what it costs."""

import asyncio
import math

import pytest

from scheduler.plugins import LoadAwareScheduling
from scheduler.sdk import SKIP, Code, Hold, Nomination, Plugin, PluginError, Pod, Rejected, Tally
from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.load_aware.loads import node_metric
from tests.plugins.volumes import storage
from tests.support.everything import Everything
from tests.support.explaining import stored
from tests.support.gangs import declared, holds, nodes
from tests.support.harness import decode, merged
from tests.support.specs import HOST, ZONE, term
from tests.support.work import growth

CARDS = Tally()
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Holder(Plugin):
    """A pod with the label `card` needs one of its node's cards, x and y."""

    tallies = (CARDS,)
    usable = borrowed = ()

    def hold(self, manifest, node_name, terms, claims=None):
        return self.handle.hold(self, decode(manifest), node_name, claims, terms)

    def pre_filter(self, cycle):
        cycle.may_use(*self.usable)
        cycle.may_use(*self.borrowed, borrowed=True)
        return None if "card" in cycle.pod.labels else SKIP

    def filter(self, cycle, node):
        return None if self._free(cycle, node) else Rejected("no card")

    def claim(self, cycle, node):
        return {CARDS: {self._free(cycle, node)[0]: 1}} if "card" in cycle.pod.labels else None

    def bind(self, cycle, node):
        return None if cycle.pod.stand_in_of else SKIP

    def _free(self, cycle, node):
        return [card for card in "xy" if node.name not in cycle.view.tally(CARDS, card)]


def hold(cluster, manifest, node_name, terms, claims=None):
    held = cluster.plugin(Holder).hold(manifest, node_name, terms, claims)
    cluster.advance(0)
    return held


def fits(cluster, **fields):
    return cluster.decide(pod("p", **fields)).feasible_nodes()


@pytest.mark.parametrize(
    ("priority", "let_in"), [(5, [6, 2**31 - 1]), (math.inf, []), (None, [])], ids=str
)
def test_only_a_higher_priority_takes_held_room(priority, let_in):
    with Cluster(node("a"), plugins=[Holder]) as cluster:
        hold(cluster, pod("held", cpu=3), "a", Hold("team x", priority=priority))
        assert [p for p in (4, 5, 6, 2**31 - 1) if fits(cluster, cpu=2, priority=p)] == let_in
        assert fits(cluster, cpu=1) == ["a"]
        assert cluster.view.free("a", "cpu") == cluster.view.nodes.free("cpu").item() == 1000
        assert [(e.pod.name, e.hold.owner) for e in cluster.view.holds_on("a")] == [
            ("held", "team x")
        ]


def test_among_equals_the_older_hold_wins_but_not_for_a_pod_that_borrows_it():
    older, younger = Hold("older", priority=0), Hold("younger", priority=0)
    with Cluster(node("a"), node("b"), plugins=[Holder]) as cluster:
        hold(cluster, pod("first", cpu=4), "a", older)
        hold(cluster, pod("second", cpu=4), "b", younger)
        holder = cluster.plugin(Holder)
        assert cluster.decide(pod("p", cpu=1)).reasons_by_node() == {
            "a": "node(s) had room held for older",
            "b": "node(s) had room held for younger",
        }
        for holder.usable, holder.borrowed, expected in (
            ([older], [], ["a", "b"]),
            ([younger], [], ["b"]),
            ([], [older], ["a"]),
        ):
            assert fits(cluster, cpu=1) == expected


def test_a_held_pod_takes_its_own_room_which_ends_the_hold():
    own = pod("own", cpu=3)
    own["metadata"]["uid"] = "own"
    with Cluster(node("a"), plugins=[Holder]) as cluster:
        hold(cluster, own, "a", Hold("it", priority=math.inf))
        cluster.add(own)
        assert (cluster.node_of("own"), cluster.view.holds_on("a")) == ("a", [])


@pytest.mark.parametrize("priority", [0, None], ids=["with a priority", "a stand-in"])
@pytest.mark.parametrize("end", ["expiry", "end_hold", "room beside it"])
def test_a_pod_that_was_kept_out_is_woken(end, priority):
    old = pod("old", cpu=1, nodeName="a")
    with Cluster(node("a"), node("small", cpu="500m"), old, plugins=[Holder]) as cluster:
        terms = Hold("team x", priority=priority, until=cluster.now + 30)
        hold(cluster, pod("held", cpu=3), "a", terms)
        cluster.add(pod("p", cpu=1))
        cluster.advance(20)
        assert cluster.node_of("p") is None
        if end == "end_hold":
            cluster.plugin(Holder).handle.end_hold(terms)
        elif end != "expiry":
            cluster.delete(old)
        cluster.advance(10.1 if end == "expiry" else 0)
        assert cluster.node_of("p") == "a"
        assert len(cluster.view.holds_on("a")) == (end == "room beside it")


def test_a_held_pod_is_no_victim_and_its_end_lets_a_pod_preempt():
    with Cluster(node("a"), pod("low", cpu=4, nodeName="a"), plugins=[Holder]) as cluster:
        hold(cluster, pod("held", cpu=1), "a", Hold("x", priority=9, until=cluster.now + 30))
        cluster.add(pod("urgent", cpu=4, priority=5))
        assert cluster.node_of("low") == "a"
        cluster.advance(35)
        assert cluster.node_of("urgent") == "a"


def test_a_held_pod_counts_for_spread_but_satisfies_no_affinity_and_changes_no_score():
    zones = [node(name, labels={ZONE: name[0]}) for name in ("a1", "a2", "b1")]
    web = {"labels": {"app": "web"}}
    spread = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **term(ZONE, "web")}
    with Cluster(*zones, plugins=[Holder]) as cluster:
        before = cluster.decide(pod("p", cpu=1)).totals.tolist()
        hold(cluster, pod("held", cpu=2, **web), "a1", Hold("x", priority=0))
        assert fits(cluster, topologySpreadConstraints=[spread], **web) == ["b1"]
        assert fits(cluster, affinity={"podAffinity": {REQUIRED: [term(HOST, "web")]}}) == []
        assert cluster.decide(pod("p", cpu=1)).totals.tolist() == before


def test_a_pod_does_not_claim_what_is_held():
    card = {"labels": {"card": ""}}
    with Cluster(node("a"), plugins=[Holder]) as cluster:
        hold(cluster, pod("one"), "a", Hold("x", priority=0), {CARDS: {"x": 1}})
        assert cluster.decide(pod("p", **card)).claims == {CARDS: {"y": 1}}
        hold(cluster, pod("two"), "a", Hold("y", priority=0), {CARDS: {"y": 1}})
        assert "1 node(s) had room held for" in cluster.decide(pod("p", **card)).failure.message


def test_a_nominated_pod_keeps_what_it_will_claim():
    low = pod("low", cpu=3, nodeName="a")
    with Cluster(node("a"), low, plugins=[Holder]) as cluster:
        cluster._run.writer.request = stays
        cluster.add(pod("urgent", cpu=2, priority=5, labels={"card": ""}))
        (nominee,) = cluster.view.holds_on("a")
        assert (nominee.pod.name, nominee.claims) == ("urgent", {CARDS: {"x": 1}})
        assert cluster.decide(pod("p", labels={"card": ""})).claims == {CARDS: {"y": 1}}


async def stays(*_, **__):
    """Accepts an eviction, whose victim then takes its time."""
    return b"{}"


def test_a_stand_in_keeps_its_claims_once_placed_and_when_it_is_held_again():
    with Cluster(node("a"), plugins=[Holder]) as cluster:
        holder = cluster.plugin(Holder)
        queued = holder.handle.enqueue(holder, decode(pod("room", labels={"card": ""})))
        cluster.advance(0)
        assert cluster.view.tally(CARDS, "x") == {"a": 1}
        held = holder.handle.hold(holder, queued.replace(requests={"cpu": 1}), "a")
        cluster.advance(0)
        assert cluster.view.tally(CARDS, "x") == {"a": 1}
        holder.handle.release(held)
        cluster.advance(0)
        assert (cluster.view.keys(CARDS), cluster.view.holds_on("a")) == ((), [])


def test_a_gangs_hold_covers_its_volumes():
    labels = {"annotations": declared("w", 1, 1)[0]["metadata"]["annotations"]}
    member = storage.pod("w-0", "data", cpu=4, **labels)
    disks = storage.storage_class(), storage.volume("only"), *map(storage.claim, ("data", "other"))
    busy = [pod(f"old{n}", cpu=1, nodeName=f"n{n}") for n in range(2)]
    with Cluster(*nodes(2), *busy, *disks, member) as cluster:
        cluster.add(storage.pod("rival", "other"))
        assert "2 node(s) had room held for gang default/w" in cluster.why_pending("rival")


def test_a_gangs_hold_covers_the_room_under_a_load_threshold():
    scene = *nodes(2, cpu=8), node_metric("n0", 0), node_metric("n1", 0)
    with Everything(*scene, pod("old", cpu=5, nodeName="n1")) as cluster:
        cluster.add(*declared("w", 2, 2, cpu=5))
        assert list(holds(cluster)) == ["w"]
        assert cluster.decide(pod("p", cpu=2)).reasons_by_node()["n0"].endswith("gang default/w")
        assert "n0" in fits(cluster, cpu=1)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Hold(""), "the owner of a hold is text"),
        (lambda: Hold("x", priority="high"), "`priority` of the hold for x is 'high'"),
        (lambda: Hold("x", until=math.nan), "`until` of the hold for x is nan"),
    ],
)
def test_bad_terms_are_refused(make, words):
    with pytest.raises(TypeError, match=words):
        make()


def test_a_stand_in_cannot_be_held_with_a_priority():
    with Cluster(node("a"), plugins=[Holder]) as cluster:
        holder, stand_in = cluster.plugin(Holder), hold(cluster, pod("p"), "a", None)
        with pytest.raises(PluginError, match="needs a real pod"):
            holder.handle.hold(holder, stand_in, "a", terms=Hold("x", priority=1))


@pytest.mark.parametrize("kind", ["pods of one hold", "holds", "nominations"])
def test_a_pods_work_does_not_grow_with_held_room(kind):
    def prepare(size):
        args = {"LoadAwareScheduling": {"source": "NodeMetric"}}
        cluster = Cluster(*nodes(200), plugins=[Quiet, LoadAwareScheduling], args=args)
        clusters.append(cluster.__enter__())
        holder, one = cluster.plugin(Quiet), Hold("x", priority=1000)
        for n in range(size):
            held = decode(pod(f"held{n}", cpu=1, priority=n)).replace(node_name=f"n{n}")
            if kind == "nominations":
                cluster.view.holds.nominate(None, held)
            else:
                terms = Hold(f"x{n}", priority=n) if kind == "holds" else one
                holder.handle.hold(holder, held, held.node_name, terms=terms)
        cluster.advance(0)

        def decide():
            for priority in 3, size // 2, 5:
                assert fits(cluster, cpu=1, priority=priority)

        decide()
        return decide

    clusters = []
    try:
        assert growth(prepare, 20) < 1.1
    finally:
        for each in clusters:
            each.__exit__()


class Quiet(Plugin):
    """It has a say and no signature, so each pod gets a whole cycle."""

    def pre_filter(self, cycle):
        return None


def test_a_stand_in_does_not_satisfy_a_real_pods_affinity():
    class Keeper(Plugin):
        def background(self):
            self.handle.hold(self, Pod(name="db", namespace="default", labels={"app": "db"}), "a")

    selects = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"app": "db"}},
    }
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [selects]}}
    with Cluster(node("a"), plugins=[Keeper]) as cluster:
        cluster.add(pod("web", affinity=near))
        assert "didn't match pod affinity rules" in cluster.why_pending("web")
        cluster.add(pod("real", labels={"app": "db"}))
        assert cluster.node_of("web") == "a"


class Refuser(Plugin):
    def permit(self, cycle, node):
        return Rejected("no") if cycle.pod.name == "own" else None

    def wake_ups(self):
        return ()


def test_a_held_pod_that_is_refused_leaves_its_room_to_those_it_kept_out():
    own = stored(pod("own", cpu=3))
    with Cluster(node("a"), plugins=[Holder, Refuser]) as cluster:
        hold(cluster, own, "a", Hold("it", priority=0))
        cluster.add(pod("p", cpu=2))
        assert "had room held for it" in cluster.why_pending("p")
        cluster.add(own)
        cluster.advance(11)
        assert (cluster.node_of("own"), cluster.node_of("p")) == (None, "a")


def test_a_nominee_that_is_refused_leaves_its_room_to_those_it_kept_out():
    own = merged(pod("own", cpu=3, nodeSelector={"open": "yes"}), status={"nominatedNodeName": "a"})

    class Waits(Plugin):
        def post_filter(self, cycle, decision):
            return Nomination("a") if cycle.pod.name == "own" else None

    with Cluster(node("a"), own, plugins=[Refuser, Waits]) as cluster:
        cluster.add(pod("p", cpu=2))
        assert "Insufficient cpu" in cluster.why_pending("p")
        cluster.patch(own, {"spec": {"nodeSelector": None}})
        cluster.plugin(Waits).handle.activate([decode(cluster.get(own))])
        cluster.advance(11)
        assert (cluster.node_of("own"), cluster.node_of("p")) == (None, "a")


def test_a_pod_that_pre_filter_keeps_from_a_held_pod_is_woken_when_that_has_run():
    class Alone(Plugin):
        def pre_filter(self, cycle):
            is_busy = cycle.pod.name == "p" and cycle.view.pods_on("a")
            return Rejected("it runs alone", Code.UNRESOLVABLE) if is_busy else SKIP

        def filter(self, cycle, node):
            return None

    own = stored(pod("own"))
    with Cluster(node("a"), plugins=[Holder, Alone]) as cluster:
        hold(cluster, own, "a", Hold("it", priority=0))
        cluster.add(pod("p"))
        assert "had room held for it" in cluster.why_pending("p")
        cluster.add(own)
        cluster.delete(own)
        cluster.advance(11)
        assert cluster.node_of("p") == "a"


@pytest.mark.parametrize("seconds", [1, 6], ids=["assumed", "bound"])
def test_a_hold_that_comes_late_does_not_count_a_running_pod_twice(seconds):
    class Slow(Plugin):
        async def pre_bind(self, cycle, node):
            await asyncio.sleep(5 if cycle.pod.name == "own" else 0)

    own = stored(pod("own", cpu=2))
    with Cluster(node("a"), own, plugins=[Holder, Slow]) as cluster:
        cluster.advance(seconds)
        hold(cluster, own, "a", Hold("it", priority=0))
        cluster.add(pod("p", cpu=2))
        cluster.advance(11)
        assert (cluster.node_of("p"), cluster.view.holds_on("a")) == ("a", [])


def test_a_hold_of_a_lower_priority_does_not_weaken_the_pods_nomination():
    urgent = stored(pod("urgent", cpu=3, priority=9))
    with Cluster(node("a"), pod("low", cpu=2, nodeName="a"), plugins=[Holder]) as cluster:
        cluster._run.writer.request = stays
        cluster.add(urgent)
        hold(cluster, urgent, "a", Hold("it", priority=1))
        assert [p for p in (0, 5, 9, 10) if fits(cluster, cpu=2, priority=p)] == [10]
