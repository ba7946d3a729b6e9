"""What only a real API server or a real process can show of hooks."""

from urllib.request import urlopen

import pytest
import yaml

from scheduler.sandbox.manifests import node, pod
from tests.support.harness import HEADER
from tests.support.kubectl import PODS, node_of
from tests.support.waiting import wait_until

PLUGINS = """\
import time
from pathlib import Path

from scheduler.sdk import Plugin


class First(Plugin):
    def pre_bind(self, cycle, node):
        cycle.labels.update(first="1", last="first")
        cycle.annotations["note"] = "with the binding"


class Second(Plugin):
    def pre_bind(self, cycle, node):
        cycle.labels.update(second="2", last="second")

    def filter(self, cycle, node):
        while cycle.pod.name == "blocker" and not Path(__file__).with_name("go").exists():
            time.sleep(0.02)
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGINS)
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "First"}, {"name": "Second"}]}}}
    own = {"apiVersion": "scheduler.berth/v1", "kind": "BerthConfiguration"}
    documents = [{**HEADER, "profiles": [profile]}, {**own, "pluginSources": ["mine.py"]}]
    (tmp_path / "berth.yaml").write_text(yaml.safe_dump_all(documents))
    return "--config", str(tmp_path / "berth.yaml")


def test_the_labels_of_all_pre_bind_plugins_go_out_as_one_write(cluster, config):
    cluster.api.create(node("a"))
    created = cluster.api.create(pod("p", labels={"own": "0"}))["metadata"]
    cluster.berth(None, *config)
    with cluster.api.watch(PODS, resourceVersion=created["resourceVersion"]) as watch:
        labelled, bound = next(watch)["object"], next(watch)["object"]
    assert labelled["metadata"]["labels"] == {
        "own": "0",
        "first": "1",
        "second": "2",
        "last": "second",
    }
    assert (labelled["spec"].get("nodeName"), bound["spec"]["nodeName"]) == (None, "a")
    assert bound["metadata"]["annotations"]["note"] == "with the binding"


def test_a_hook_that_blocks_is_logged_with_its_stack_and_is_not_yet_stuck(
    cluster, config, tmp_path
):
    berth = cluster.berth(None, *config)
    cluster.api.create_all([node("a"), pod("blocker")])
    wait_until(lambda: f"filter ({tmp_path}/mine.py:" in berth.output(), "the stack")
    with urlopen(f"{berth.url}/livez", timeout=30) as reply:
        assert reply.status == 200
    (tmp_path / "go").touch()
    wait_until(lambda: node_of(cluster, "blocker"), "scheduling to go on")
