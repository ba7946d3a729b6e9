"""A pod on which a plugin's tally fails."""

import pytest

from scheduler.sdk import SKIP, Plugin, Rejected, Tally
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.gangs import bound, declared

SHARES = Tally(lambda pod: {"gpu": int(pod.annotations.get("share", 0))})
AVOIDED = '1 node(s) had a pod that plugin "Shares" cannot count, such as default/odd'


class Shares(Plugin):
    tallies = (SHARES,)

    def signature(self, cycle):
        return cycle.pod.annotations

    def pre_filter(self, cycle):
        return None if "share" in cycle.pod.annotations else SKIP

    def filter_nodes(self, cycle, nodes):
        return {Rejected("no share left"): nodes.tally(SHARES, "gpu") >= 100}

    def wake_ups(self):
        return ()


def sharer(name, share="10", **fields):
    return pod(name, annotations={"share": share}, **fields)


ODD = sharer("odd", "all", nodeName="a", scheduler_name="other")


def test_its_node_is_avoided_and_other_nodes_and_pods_are_not_affected():
    with Cluster(node("a"), node("b"), ODD, plugins=[Shares]) as cluster:
        cluster.add(*(sharer(f"p{n}") for n in range(11)))
        assert [cluster.node_of(f"p{n}") for n in range(11)] == [*"b" * 10, None]
        assert AVOIDED in cluster.why_pending("p10")
        assert cluster.decide(pod("plain")).feasible_nodes() == ["a", "b"]


@pytest.mark.parametrize("cure", ["deleted", "corrected"])
def test_the_node_is_used_again_once_the_pod_is(cure):
    with Cluster(node("a"), ODD, sharer("p"), plugins=[Shares]) as cluster:
        assert cluster.node_of("p") is None
        cluster.delete(ODD) if cure == "deleted" else cluster.patch(ODD, sharer("odd", "5"))
        cluster.advance(2)
        assert cluster.node_of("p") == "a"


def test_a_gang_avoids_the_node_too():
    gang = declared("g", 2, 2, {"share": "1"})
    with Cluster(node("a"), ODD, *gang, plugins=[Shares]) as cluster:
        cluster.advance(5)
        assert bound(cluster, gang) == 0
        assert AVOIDED in cluster.why_pending("g-0")


def test_many_such_pods_are_logged_once_and_a_later_case_again(caplog):
    odd = [sharer(f"odd-{n}", "all", nodeName="a") for n in range(200)]
    with Cluster(node("a", pods=500), *odd, plugins=[Shares]) as cluster:
        (record,) = caplog.records
        assert "plugin Shares cannot count pod default/odd-0" in record.getMessage()
        assert "invalid literal" in caplog.text
        cluster.delete(*odd)
        cluster.add(ODD)
        cluster.patch(ODD, {"metadata": {"labels": {"new": "version"}}})
        assert len(caplog.records) == 2


def test_a_pending_one_is_refused_and_costs_no_node():
    with Cluster(node("a"), sharer("odd", "all"), sharer("p"), plugins=[Shares]) as cluster:
        assert (cluster.node_of("odd"), cluster.node_of("p")) == (None, "a")
        assert cluster.why_pending("odd").startswith(
            'a tally of plugin "Shares" cannot count pod default/odd: ValueError('
        )


def test_a_claim_that_cannot_be_counted_fails_the_attempt():
    class Claimer(Shares):
        def claim(self, cycle, node):
            return {SHARES: {"gpu": 0.5}}

    with Cluster(node("a"), sharer("p"), plugins=[Claimer]) as cluster:
        assert 'plugin "Claimer" cannot count pod default/p' in cluster.why_pending("p")
        assert cluster.view.pods_on("a") == ()


def test_a_pending_one_evicts_nothing():
    low, odd = pod("low", cpu=4, nodeName="a"), sharer("odd", "all", cpu=4, priority=10)
    with Cluster(node("a"), low, odd, plugins=[Shares]) as cluster:
        assert cluster.get(low)
        assert 'preemption: a tally of plugin "Shares"' in cluster.why_pending("odd")
