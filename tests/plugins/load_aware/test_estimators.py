"""Users' estimators, and the one that learns."""

import json
import re
import sys
from pathlib import Path

import pytest
import yaml

from scheduler import config
from scheduler.config.errors import ConfigError
from scheduler.offline.run import OfflineRun
from scheduler.plugins.load_aware import LoadAwareScheduling
from scheduler.sdk import Args, Estimator
from scheduler.sdk.testing import pod
from tests.plugins.load_aware.loads import (
    CPU_EXCEEDED,
    NAME,
    NOW,
    big,
    judged,
    koordinated,
    limited,
    node_metric,
    owned,
    p,
    placed,
)
from tests.support.simulating import report_of

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples/estimator"
SOURCE = (EXAMPLE / "declared.py").read_text()
CONFIGURATION = (EXAMPLE / "berth.yaml").read_text()


def loaded(folder, text=CONFIGURATION):
    (folder / "berth.yaml").write_text(text)
    return config.load(folder / "berth.yaml").settings


def test_the_manual_links_the_example_of_ten_lines():
    page = (ROOT / "docs/load.md").read_text()
    assert "(../examples/estimator/declared.py)" in page
    assert "(../examples/estimator/berth.yaml)" in page
    assert len(SOURCE.splitlines()) == 10


@pytest.mark.parametrize(
    ("name", "expected"), [("defaultEstimator", "small"), ("Declared", "large")]
)
def test_the_example_changes_a_placement(tmp_path, name, expected):
    (tmp_path / "declared.py").write_text(SOURCE)
    text = CONFIGURATION.replace("estimator: Declared", f"estimator: {name}, source: NodeMetric")
    run = OfflineRun(loaded(tmp_path, text), epoch=NOW)
    hungry = pod("p", cpu="500m", annotations={"example.com/expected-cpu": "3"})
    small = {**big("small"), "status": {"allocatable": {"cpu": 4, "memory": "64Gi", "pods": 9}}}
    for each in (small, big("large"), node_metric("small"), node_metric("large", 9000), hungry):
        run.store.put(each)
    run.start()
    run.run_for(0)
    assert [each.name for each in run.scheduler.cache.pods_on(expected)] == ["p"]
    run.close()


@pytest.mark.parametrize("source", ["./shelf", "shelved:Declared", "shelved", None])
def test_an_estimator_loads_as_a_plugin_does(tmp_path, monkeypatch, source):
    shelf = tmp_path / "shelf"
    (package := shelf / "shelved-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: shelved\nVersion: 1\n")
    if source is None:
        (package / "entry_points.txt").write_text("[berth.plugins]\nDeclared = shelved:Declared\n")
    (shelf / "shelved.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(shelf)
    sources = f'"{source}"' if source else ""
    (profile,) = loaded(tmp_path, CONFIGURATION.replace("./declared.py", sources)).profiles
    assert profile.plugins[NAME].args.estimator.name == "Declared"


def test_a_file_of_objects_cannot_have_an_installed_estimator_imported(tmp_path, monkeypatch):
    (package := tmp_path / "unasked-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: unasked\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[berth.plugins]\nDeclared = unasked:Declared\n")
    (tmp_path / "unasked.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    chosen = next(yaml.safe_load_all(CONFIGURATION))
    export = {"nodes": [big()], "pods": [], "schedulerConfig": chosen}
    (note,) = report_of("-f", "-", stdin=json.dumps(export))["notes"]
    assert 'no Estimator "Declared"' in note
    assert "unasked" not in sys.modules


@pytest.mark.parametrize("name", ["Declard", "NodeAffinity"])
def test_an_unknown_name_is_refused_with_the_choices(tmp_path, name):
    (tmp_path / "declared.py").write_text(SOURCE)
    choices = "allowed: Declared, defaultEstimator, learningEstimator"
    with pytest.raises(ConfigError, match=f'args.estimator: .* no Estimator "{name}"; {choices}$'):
        loaded(tmp_path, CONFIGURATION.replace("estimator: Declared", f"estimator: {name}"))


async def waits(self, pod): ...


MISTAKES = {
    "did you mean `estimate_pod`": {"estimate_pods": lambda self, pod: None},
    "must be declared as `def estimate_node(self, node)`": {"estimate_node": lambda self: None},
    "cannot wait": {"estimate_pod": waits},
    "`filter` would never run": {"filter": lambda self, cycle, node: None},
    "takes no `args`": {"__annotations__": {"args": Args}},
}


@pytest.mark.parametrize(("message", "members"), MISTAKES.items(), ids=MISTAKES)
def test_a_mistake_is_found_at_start(message, members):
    with pytest.raises(ConfigError, match=re.escape(message)):
        koordinated(plugins=[type("Mine", (Estimator,), members)], estimator="Mine")


def test_an_estimator_says_what_a_node_offers():
    class Halved(Estimator):
        def estimate_node(self, node):
            return {"cpu": node.allocatable["cpu"] / 2}

    scene = big(), node_metric(cpu=9000)
    assert judged(*scene, plugins=[Halved], estimator="Halved") == CPU_EXCEEDED


@pytest.mark.parametrize(
    "answer",
    [
        KeyError("x"),
        SystemExit(),
        5,
        {"cpu": "2"},
        {"cpu": -1},
        {"cpu": float("nan")},
        {"cpu": None},
    ],
    ids=repr,
)
def test_the_default_stands_in_for_an_estimator_that_fails(answer, caplog):
    class Broken(Estimator):
        def estimate_pod(self, pod):
            if isinstance(answer, BaseException):
                raise answer
            return answer

        def learn(self, node_name, measured):
            raise ValueError

    with koordinated(big(), node_metric(), p(), plugins=[Broken], estimator="Broken") as cluster:
        assert cluster.plugin(LoadAwareScheduling).one_node("a")["estimated"]["cpu"] == 1700
        assert cluster.metric("berth_load_estimator_errors_total", profile="berth") > 2
    assert caplog.text.count("`estimate_pod` of estimator Broken failed for default/p") == 1
    assert caplog.text.count("`learn` of estimator Broken failed") == 1


def test_the_learning_estimator_expects_what_settled_siblings_use():
    def expected(manifest):
        cluster.add(newcomer := placed(manifest, "c", at=NOW))
        amount = cluster.plugin(LoadAwareScheduling).one_node("c")["estimated"]["cpu"]
        cluster.delete(newcomer)
        return amount

    siblings = (
        placed(owned(p("one"))),
        placed(owned(p("two")), "b"),
        placed(owned(p("starting")), "b", at=NOW - 5),
        placed(p("bare"), "b"),
    )
    metrics = (
        node_metric(pods={"one": 3000}),
        node_metric("b", pods={"two": 5000, "starting": 1, "bare": 1}),
    )
    with koordinated(
        *map(big, "abc"), *siblings, *metrics, estimator="learningEstimator"
    ) as cluster:
        assert expected(owned(p())) == 4000
        assert expected(limited(owned(p()), cpu="2500m")) == 2500
        assert expected(owned(p(), "another")) == expected(p()) == 1700
        cluster.add(node_metric(pods={"one": 1000}))
        cluster.restart()
        assert expected(owned(p())) == 3000
        cluster.delete(metrics[1])
        assert expected(owned(p())) == 1000
        cluster.delete(metrics[0])
        assert expected(owned(p())) == 1700
