import json
import runpy
from pathlib import Path

import pytest

from scheduler.config import ConfigError
from scheduler.sdk import Override, Plugin, Rejected, Wrapper, after, before
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.plugins import plugin

EXAMPLE = Path(__file__).parents[3] / "examples/wrappers/fit_data.py"


def wrapper(target, name="Around", **members):
    return type(name, (Wrapper,), {"wraps": target, **members})


def test_the_example_records_what_the_fit_looks_for():
    asking = pod("p", cpu="500m", annotations={"scheduler.berth/explain": "full"})
    with Cluster(node("a"), asking, plugins=[runpy.run_path(EXAMPLE)["RecordFitData"]]) as cluster:
        written = cluster.get(asking)["metadata"]["annotations"]
    assert json.loads(written["noderesourcefit-prefilter-data"]) == {"cpu": 500}


def test_wrappers_nest_around_plain_and_awaited_hooks():
    log = []

    def watcher(name):
        return wrapper(
            "Target",
            name,
            enter=before("permit")(lambda self, cycle, node: log.append(f"{name} before")),
            leave=after("permit")(lambda self, cycle, node, got: log.append(f"{name} saw {got}")),
        )

    async def permit(cycle, node):
        log.append("target")

    plugins = [watcher("Outer"), watcher("Inner"), plugin("Target", permit=permit)]
    with Cluster(node("a"), pod("p"), plugins=plugins) as cluster:
        assert cluster.node_of("p") == "a"
    assert log == ["Outer before", "Inner before", "target", "Inner saw None", "Outer saw None"]


def test_an_override_before_spares_the_plugin_and_is_recorded():
    waive = before("filter_nodes")(lambda self, cycle, nodes: Override(None))
    tainted = node("a", taints=[{"key": "k", "effect": "NoSchedule"}])
    with Cluster(tainted, plugins=[wrapper("TaintToleration", waive=waive)]) as cluster:
        decision = cluster.decide(pod("p"))
    assert decision.node_name == "a"
    assert decision.transformations == [("Around", "filter_nodes", ("overrode TaintToleration",))]


def test_an_override_after_replaces_a_built_in_score():
    flip = after("score_nodes")(lambda self, cycle, nodes, scores: Override(100 - scores))
    nodes = node("small"), node("large", cpu=8, memory="32Gi")
    with Cluster(*nodes, plugins=[wrapper("NodeResourcesFit", flip=flip)]) as cluster:
        scores = cluster.decide(pod("p", cpu=2, memory="8Gi")).scores_of("NodeResourcesFit")
    assert scores == {"small": 50, "large": 25}


def test_a_wrapper_cannot_invent_room():
    waive = after("filter_nodes")(lambda self, cycle, nodes, result: Override(None))
    plugins = [wrapper("NodeResourcesFit", waive=waive)]
    with Cluster(node("a"), pod("p", cpu=5), plugins=plugins) as cluster:
        assert cluster.why_pending("p").startswith("Around invented room")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda: 1 / 0, 'its wrapper "Around": ZeroDivisionError'),
        (lambda: Rejected("no"), 'its wrapper "Around" returned Rejected'),
        (lambda: Override(7), "it returned 7, not None or"),
    ],
)
def test_a_fault_in_a_wrapper_fails_one_attempt(answer, words):
    check = before("pre_filter")(lambda self, cycle: answer() if cycle.pod.name == "p" else None)
    plugins = [wrapper("NodePorts", check=check)]
    with Cluster(node("a"), pod("p"), pod("q"), plugins=plugins) as cluster:
        assert (words in cluster.why_pending("p"), cluster.node_of("q")) == (True, "a")


def marked(hook, function=lambda self, cycle: None):
    return {"look": before(hook)(lambda *args: function(*args))}


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (type("Around", (Wrapper,), marked("pre_filter")), "name the plugin that it wraps"),
        (wrapper("NodePort", **marked("pre_filter")), "not enabled; did you mean NodePorts"),
        (wrapper("NodePorts"), "mark a method with"),
        (wrapper("NodePorts", **marked("filter")), 'runs no hook "filter"; did you mean'),
        (wrapper("NodePorts", **marked("permit")), 'runs no hook "permit"'),
        (type("Around", (Plugin,), marked("pre_filter")), "only in a subclass of Wrapper"),
        (
            wrapper("NodePorts", look=after("pre_filter")(lambda self, cycle: None)),
            r"`def look\(self, cycle, result\)`",
        ),
    ],
)
def test_a_wrapper_that_could_not_work_stops_the_start(faulty, message):
    with pytest.raises(ConfigError, match=message):
        Cluster(plugins=[faulty])
