import json
import re
from pathlib import Path

import pytest

from scheduler.config import ConfigError, load
from scheduler.explain import keys
from scheduler.explain.record import Record
from scheduler.explain.ring import Ring
from scheduler.model.base import MOST_ANNOTATION_BYTES
from scheduler.sdk import Transformed, Wait
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.harness import Harness, configuration
from tests.support.plugins import plugin

PREFIX = "kube-scheduler-simulator.sigs.k8s.io/"
EXPLAIN = {"scheduler.berth/explain": "full"}
NODES = node("a"), node("b", cpu=8), node("c", unschedulable=True)


def annotations(cluster, name="p"):
    return cluster.get(pod(name))["metadata"].get("annotations", {})


def results(found, prefix=PREFIX):
    own = {key.removeprefix(prefix): v for key, v in found.items() if key.startswith(prefix)}
    return {
        key: value if key == "selected-node" else json.loads(value) for key, value in own.items()
    }


def retry(cluster, times=1):
    for _ in range(times):
        cluster.plugin(Retry).handle.activate([cluster.plugin(Retry).last])
        cluster.advance(0)


class Retry(plugin()):
    def on_failure(self, pod, failure):
        self.last = pod


def test_a_bound_pod_says_who_won_and_by_what():
    with Cluster(
        *NODES, node("d", cpu=8, taints=[{"key": "k", "effect": "PreferNoSchedule"}])
    ) as c:
        c.add(
            pod("p", cpu=2, memory="4Gi"), pod("only", nodeSelector={"kubernetes.io/hostname": "a"})
        )
        assert list(annotations(c)) == [keys.SUMMARY]
        assert json.loads(annotations(c)[keys.SUMMARY]) == {
            "node": "b",
            "feasible": 3,
            "score": 475,
            "decidedAt": c.now,
            "runnersUp": [
                {
                    "node": "a",
                    "score": 449,
                    "behind": {"NodeResourcesFit": 13, "NodeResourcesBalancedAllocation": 13},
                },
                {"node": "d", "score": 175, "behind": {"TaintToleration": 300}},
            ],
        }
        only = f'{{"node":"a","feasible":1,"decidedAt":{c.now}}}'
        assert annotations(c, "only")[keys.SUMMARY] == only
        assert [each.annotations for each in c.view.pods_on("b")] == [{}]


async def test_the_summary_takes_no_write_and_can_be_turned_off():
    async with Harness(*NODES, pod("p")) as harness:
        assert (list(harness.annotations["p"]), harness.requests) == ([keys.SUMMARY], [])
    async with Harness(*NODES, pod("p"), own={"annotations": {"summary": False}}) as harness:
        assert harness.annotations["p"] == {}


def test_the_summary_gives_way_to_a_plugins_annotations():
    ticket = plugin(pre_bind=lambda cycle, node: cycle.annotations.update(ticket="7"))
    crowded = pod("p", annotations={"x": "x" * (MOST_ANNOTATION_BYTES - 20)})
    with Cluster(*NODES, crowded, plugins=[ticket]) as cluster:
        assert list(annotations(cluster)) == ["x", "ticket"]


def test_a_pod_that_asks_gets_every_points_results():
    class Busy(plugin()):
        def before_pre_filter(self, cycle):
            return Transformed(pod=cycle.pod.replace(labels={"a": "<b>"}))

        def pre_filter(self, cycle):
            cycle.results["example.com/mood"] = "fine"
            return {"a", "b", "c"}

        def permit(self, cycle, node):
            return Wait(90)

        def pre_bind(self, cycle, node):
            cycle.results["late"] = "too"

    asking = pod("p", cpu=2, memory="8Gi", annotations=EXPLAIN)
    with Cluster(*NODES, asking, plugins=[Busy]) as cluster:
        busy = cluster.plugin(Busy)
        busy.handle.waiting_pods()[0].allow(busy)
        cluster.advance(0)
        written, winner = annotations(cluster), cluster.node_of("p")
    found = results(written)
    (history,) = found.pop("result-history")
    assert history == {k: v for k, v in written.items() if k in history}
    assert (len(found), results(history)) == (13, found)
    assert (found["selected-node"], found["postfilter-result"]) == (winner, {})
    assert found["prefilter-result"] == {"Busy": ["a", "b", "c"]}
    assert found["prefilter-result-status"].items() >= {"Busy": "success", "NodePorts": ""}.items()
    assert found["filter-result"]["c"] == {"NodeUnschedulable": "node(s) were unschedulable"}
    assert found["filter-result"]["a"]["NodeResourcesFit"] == "passed"
    assert found["prescore-result"]["InterPodAffinity"] == ""
    raw, final = found["score-result"], found["finalscore-result"]
    assert (raw["a"]["TaintToleration"], final["a"]["TaintToleration"]) == ("0", "300")
    assert (raw["b"]["NodeResourcesFit"], set(final)) == ("62", {"a", "b"})
    assert (found["permit-result"]["Busy"], found["permit-result-timeout"]["Busy"]) == (
        "wait",
        "1m30s",
    )
    assert found["prebind-result"]["Busy"] == "success"
    assert found["bind-result"] == {"DefaultBinder": "success"}
    assert (written["example.com/mood"], written["late"]) == ("fine", "too")
    assert json.loads(written[keys.TRANSFORMATIONS]) == [
        {"plugin": "Busy", "hook": "BeforePreFilter", "changes": ["changed the pod's labels"]}
    ]


def test_failed_attempts_are_kept_in_the_history_and_name_the_nominated_node():
    victims = [pod(f"on-{name}", cpu=4, nodeName=name, priority=n) for n, name in enumerate("ab")]
    with Cluster(node("a"), node("b"), *victims) as cluster:
        cluster.add(pod("p", cpu=4, priority=1, annotations=EXPLAIN))
        failed, bound = map(results, results(annotations(cluster))["result-history"])
    assert failed["postfilter-result"] == {"a": {"DefaultPreemption": "preemption victim"}, "b": {}}
    assert failed["filter-result"]["a"]["NodeResourcesFit"] == "Insufficient cpu"
    assert (failed["selected-node"], failed["score-result"], bound["selected-node"]) == (
        "",
        {},
        "a",
    )


def test_asking_retries_a_pending_pod_and_the_answer_does_not():
    class Never(plugin()):
        """It has no wake-ups, so any change of the pod would retry it."""

        attempts = 0

        def pre_filter(self, cycle):
            self.attempts += 1
            cycle.results["attempt"] = str(self.attempts)
            return set()

    with Cluster(node("a"), pod("p"), plugins=[Never]) as cluster:
        cluster.patch(pod("p"), {"metadata": {"annotations": EXPLAIN}})
        cluster.advance(200)
        assert (cluster.plugin(Never).attempts, annotations(cluster)["attempt"]) == (2, "2")


async def test_a_whole_profile_can_be_explained_under_the_older_prefix():
    settings = {"annotations": {"fullFor": ["berth"], "prefix": "scheduler-simulator/"}}
    async with Harness(*NODES, pod("p", cpu=99), own=settings) as harness:
        assert len(results(harness.reports["p"].annotations, "scheduler-simulator/")) == 14
    with pytest.raises(ConfigError, match=r'fullFor\[0\]: there is no profile "bert"'):
        configuration(own={"annotations": {"fullFor": ["bert"]}})


def test_the_oldest_history_goes_first():
    nodes = [node(f"node-{n}") for n in range(100)]
    with Cluster(*nodes, pod("p", cpu=5, annotations=EXPLAIN), plugins=[Retry]) as cluster:
        retry(cluster, 20)
        written = annotations(cluster)
    assert 5 < len(results(written)["result-history"]) < 21
    assert (len(results(written)["filter-result"]), written[keys.OMITTED]) == (
        100,
        "earlier attempts",
    )


def test_5000_nodes_and_100_failed_attempts_stay_under_the_limit_and_end_with_the_latest():
    class Count(Retry):
        attempts = 0

        def pre_filter(self, cycle):
            self.attempts += 1
            cycle.results["attempt"] = str(self.attempts)

    nodes = [node(f"node-{n}", memory=f"{n + 1}Gi") for n in range(5000)]
    with Cluster(*nodes, pod("p", cpu=5, annotations=EXPLAIN), plugins=[Count]) as cluster:
        retry(cluster, 99)
        written = annotations(cluster)
        cluster.add(pod("q", memory="100Gi", annotations=EXPLAIN))
        placed, winner = results(annotations(cluster, "q")), cluster.node_of("q")
    found = results(written)
    assert MOST_ANNOTATION_BYTES / 2 < keys.size_of(written) < MOST_ANNOTATION_BYTES
    assert [each["attempt"] for each in found["result-history"]] == [written["attempt"]] == ["100"]
    note = f"all but the best {len(found['filter-result'])} of 5000 nodes; earlier attempts"
    assert written[keys.OMITTED] == note
    assert winner in placed["finalscore-result"]
    assert not {"node-0", "node-100"} & placed["filter-result"].keys()


@pytest.mark.parametrize("left", [0, 60, 5_000, 15_000, 40_000])
def test_the_pods_own_annotations_come_first(left):
    own = EXPLAIN | {"x": "x" * (MOST_ANNOTATION_BYTES - keys.size_of(EXPLAIN) - 1 - left)}
    nodes = [node(f"node-{n}") for n in range(200)]
    with Cluster(*nodes, pod("p", annotations=own)) as cluster:
        written = annotations(cluster)
        assert cluster.node_of("p")
    assert keys.size_of(written) <= MOST_ANNOTATION_BYTES
    assert (keys.OMITTED in written, bool(results(written))) == (left > 60, left > 5000)


@pytest.mark.parametrize("history", ["", "{", "7", "[" * 100_000])
def test_bad_results_and_a_spoilt_history_cost_only_themselves(history):
    bad = {"not a key": "x", "mine": "overwritten", "long": "x" * 2**20, 7: 7, "odd": "\ud800"}
    writer = plugin(pre_filter=lambda cycle: cycle.results.update(bad))
    own = EXPLAIN | {"mine": "kept", f"{PREFIX}result-history": history}
    with Cluster(*NODES, pod("p", annotations=own), plugins=[writer]) as cluster:
        written = annotations(cluster)
    assert {key: written[key] for key in bad if key in written} == {"mine": "kept", "odd": "?"}
    assert len(results(written)["result-history"]) == 1
    assert "key is invalid or taken" in written[keys.OMITTED]


def test_the_ring_forgets_the_oldest_records(monkeypatch):
    monkeypatch.setattr("scheduler.explain.ring.MOST_BYTES", 3 * Record("p", 0).size())
    ring = Ring()
    for at, name in enumerate("pqpqp"):
        ring.add(Record(name, at))
    assert ([each.at for each in ring.of("p")], len(ring.of("q"))) == ([2, 4], 1)


def test_the_manuals_settings_and_extender_load(tmp_path):
    docs = Path(__file__).parents[2] / "docs"
    pages = [(docs / name).read_text() for name in ("extenders.md", "records.md")]
    blocks = [re.search(r"```yaml\n(.*?)```", page, re.S)[1] for page in pages]
    (tmp_path / "berth.yaml").write_text("---\n".join(blocks))
    settings = load(tmp_path / "berth.yaml").settings
    assert (settings.extenders[0].timeout, settings.annotations.summary) == (2, False)
