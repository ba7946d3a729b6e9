import pytest

from scheduler.model.errors import BerthError
from scheduler.sdk import Plugin, Wait
from scheduler.sdk.testing import Cluster, node, pod


def test_a_decision_changes_nothing():
    with Cluster(node("small", cpu=1), node("large")) as cluster:
        assert cluster.decide(pod("p", cpu=2)).node_name == "large"
        assert (cluster.get(pod("p")), cluster.view.pods_on("large")) == (None, ())


def test_pods_are_bound_rejected_preempted_and_found_again_after_a_restart():
    with Cluster(node("a"), pod("first", cpu=3), pod("second", cpu=3)) as cluster:
        assert cluster.node_of("first") == "a"
        assert "1 Insufficient cpu" in cluster.why_pending("second")
        cluster.restart()
        assert cluster.node_of("second") is None
        cluster.add(pod("urgent", cpu=3, priority=1))
        assert (cluster.node_of("urgent"), cluster.get(pod("first"))) == ("a", None)
        cluster.patch(pod("urgent"), {"status": {"phase": "Succeeded"}})
        assert cluster.events("second")[-1][0] == "Scheduled"


def test_time_passes_only_when_asked():
    class Patient(Plugin):
        def permit(self, cycle, node):
            return Wait(600)

    with Cluster(node("a"), pod("p"), plugins=[Patient]) as cluster:
        began = cluster.now
        cluster.advance(599)
        assert (cluster.now - began, cluster.node_of("p")) == (599, None)
        cluster.advance(1)
        assert "timeout" in cluster.why_pending("p")


def test_a_built_in_plugin_is_enabled_by_its_name():
    args = {"LoadAwareScheduling": {"source": "NodeMetric"}}
    with Cluster(node("a"), node("b"), plugins=["LoadAwareScheduling"], args=args) as cluster:
        assert cluster.decide(pod("p")).scores_of("LoadAwareScheduling").keys() == {"a", "b"}


class Misspelt(Plugin):
    def prefilter(self, cycle): ...


class Broken(Plugin):
    def __init__(self, args, handle):
        raise OSError("no file")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plugins": [Misspelt]}, "did you mean `pre_filter`"),
        ({"plugins": ["LoadAwareSchedule"]}, "did you mean LoadAwareScheduling"),
        ({"plugins": [Broken]}, "plugin Broken could not start"),
        ({"args": {"NodeResourcesFit": {"scoringStrategie": {}}}}, "did you mean scoringStrategy"),
        ({"args": {"NodeResourceFit": {}}}, "did you mean NodeResourcesFit"),
    ],
)
def test_hooks_and_args_are_checked_as_at_a_start(options, message):
    with pytest.raises(BerthError, match=message), Cluster(**options):
        pass


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda cluster: cluster.node_of("p"), "there is no pod default/p"),
        (lambda cluster: cluster.plugin(Broken), "Broken is not enabled"),
        (lambda cluster: cluster.decide(pod("p", scheduler_name="other")), "asks for other"),
    ],
)
def test_asking_for_what_is_not_there_says_so(ask, message):
    with Cluster() as cluster, pytest.raises(LookupError, match=message):
        ask(cluster)
