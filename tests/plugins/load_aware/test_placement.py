"""Bursts, restarts, plans, preemption and wake-ups."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from scheduler.plugins.load_aware import LoadAwareScheduling
from scheduler.plugins.load_aware.plugin import STALE
from scheduler.sdk import Plugin, Rejected
from scheduler.sdk.testing import node, pod
from tests.plugins.load_aware.loads import (
    CPU_EXCEEDED,
    EXPIRED,
    NOW,
    big,
    koordinated,
    node_metric,
    p,
    placed,
    verdict,
)


def cpu(cluster, name="a", part="total"):
    return cluster.plugin(LoadAwareScheduling).one_node(name)[part]["cpu"]


def test_200_pods_between_two_reports_push_no_node_past_its_threshold():
    use = {"idle": 0, **{f"busy-{n}": 16000 for n in range(9)}}
    nodes = [node(name, cpu=32, memory="128Gi", pods=250) for name in use]
    burst = [pod(f"p{n}", cpu="400m", memory="100Mi") for n in range(200)]
    with koordinated(*nodes, *(node_metric(name, used) for name, used in use.items())) as cluster:
        cluster.add(*burst[:100])
        cluster.restart()
        cluster.add(*burst[100:])
        counts = Counter(cluster.node_of(f"p{n}") for n in range(200))
        assert counts == {"idle": 61, **dict.fromkeys(list(use)[1:], 14), None: 13}
        for name, used in use.items():
            assert cpu(cluster, name) == used + counts[name] * 340 < 32000 * 0.655


def test_a_pod_counts_once_from_its_placement_until_a_report_covers_it():
    with koordinated(big(), node_metric(cpu=1000)) as cluster:
        cluster.add(p())
        assert cpu(cluster) == 2700
        cluster.advance(30)
        cluster.add(node_metric(cpu=1500, at=cluster.now, pods={"p": 500}))
        assert (cpu(cluster, part="measured"), cpu(cluster)) == (1500, 2700)
        cluster.restart()
        assert cpu(cluster) == 2700
        cluster.advance(30)
        cluster.add(node_metric(cpu=1500, at=cluster.now, pods={"p": 500}))
        assert cpu(cluster) == 1500


def test_another_schedulers_pod_counts_until_it_is_deleted():
    other = placed(pod("other", cpu=14), at=NOW)
    with koordinated(big(), node_metric(), other, p()) as cluster:
        assert CPU_EXCEEDED in cluster.why_pending("p")
        cluster.delete(other)
        cluster.advance(1)
        assert cluster.node_of("p") == "a"


def test_a_pod_that_is_unreserved_counts_no_longer():
    class Refuses(Plugin):
        def permit(self, cycle, node):
            return Rejected("no") if cycle.pod.name == "refused" else None

    with koordinated(big(), node_metric(), plugins=[Refuses]) as cluster:
        cluster.add(pod("refused", cpu=14), p())
        assert (cluster.node_of("p"), cpu(cluster)) == ("a", 1700)


def test_the_pods_of_one_plan_see_each_other_and_leave_no_trace():
    fitted = []

    class Plans(Plugin):
        async def plan(self, cycle):
            overlay = cycle.view.overlay()
            for number in range(10):
                member = cycle.pod.replace(uid=f"member-{number}")
                if name := (await self.handle.decide(member, overlay)).node_name:
                    overlay.add_pod(member, name)
                    fitted.append(name)

    with koordinated(big(), node_metric(), p(), plugins=[Plans]) as cluster:
        assert len(fitted) == 7
        assert cluster.node_of("p") == "a"


def test_preemption_frees_a_victims_estimate_but_not_what_was_measured():
    victim = placed(pod("victim", cpu=14), at=NOW)
    with koordinated(big(), node_metric(), victim, p(priority=10)) as cluster:
        cluster.advance(2)
        assert (cluster.get(victim), cluster.node_of("p")) == (None, "a")
    victim, hot = placed(pod("victim", cpu=14)), node_metric(cpu=14000, pods={"victim": 14000})
    with koordinated(big(), hot, victim, p(priority=10)) as cluster:
        cluster.advance(2)
        assert cluster.get(victim)
        assert CPU_EXCEEDED in cluster.why_pending("p")


def test_only_a_report_that_makes_room_wakes_a_pod():
    with koordinated(big(), node_metric(cpu=15000), p()) as cluster:
        cluster.advance(20)
        cluster.add(node_metric(cpu=14000, at=cluster.now))
        assert len(cluster.events("p")) == 1
        cluster.add(node_metric(cpu=11000, at=cluster.now))
        assert cluster.node_of("p") == "a"


def test_expiry_shows_in_the_record_and_the_metric_until_a_report_comes():
    with koordinated(
        big(), node_metric(), big("b"), node_metric("b", 19000, at=NOW + 99)
    ) as cluster:
        assert STALE not in cluster.decide(p()).cycle.results
        cluster.advance(180)
        assert "1 node(s) have an expired report" in cluster.decide(p()).cycle.results[STALE]
        assert cluster.metric("berth_load_stale_nodes", profile="berth") == 1
        cluster.add(p())
        assert EXPIRED in cluster.why_pending("p")
        cluster.advance(5)
        cluster.add(node_metric(at=cluster.now))
        assert cluster.node_of("p") == "a"
        assert cluster.metric("berth_load_stale_nodes", profile="berth") == 0


def test_the_first_cycle_sees_every_report():
    names = [f"n{number}" for number in range(60)]
    metrics = [node_metric(name, 19000) for name in names]
    with koordinated(*map(big, names), *metrics, p()) as cluster:
        assert f"60 {CPU_EXCEEDED}" in cluster.why_pending("p")


NAMES = st.sampled_from("abcd")
OBJECTS = st.one_of(
    st.builds(node, NAMES, cpu=st.sampled_from([16, 20]), memory=st.just("64Gi")),
    st.builds(node_metric, NAMES, st.integers(0, 14000), pods=st.sampled_from([{}, {"a": 500}])),
    NAMES.map(lambda name: placed(pod(name, cpu=3), name)),
    NAMES.map(
        lambda name: pod(f"own-{name}", cpu=1, nodeSelector={"kubernetes.io/hostname": name})
    ),
)


@given(st.lists(st.tuples(st.integers(0, 2), OBJECTS), min_size=8, max_size=25))
def test_figures_that_are_kept_equal_those_of_a_fresh_start(steps):
    def verdicts():
        decision = cluster.decide(p())
        return {each.name: verdict(decision, each.name) for each in cluster.view.nodes}

    with koordinated(big("x"), big("y")) as cluster:
        for adds, manifest in steps:
            if adds:
                cluster.add(manifest)
            elif cluster.get(manifest):
                cluster.delete(manifest)
            kept = verdicts()
        cluster.restart()
        assert kept == verdicts()
