"""What the chart does for upgrades. tests/upgrade upgrades from the real first release."""

import pytest
import yaml

from scheduler.cli.explaining.setup import among
from tests.support import containers
from tests.support.helm import NAMESPACE, allows, helm, install, render
from tests.support.waiting import wait_until

DEPLOYMENT = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/berth"
CONFIG_MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
GOOD = {"plugins": {"rule.py": "import scheduler.sdk\nclass Rule(scheduler.sdk.Plugin): pass\n"}}
BROKEN = {"plugins": {"rule.py": "def broken(\n"}, "config": {"percentageOfNodesToScore": 7}}


def current_files(cluster):
    return containers.files(cluster.api.get(DEPLOYMENT)["spec"]["template"], cluster)


def explained(cluster):
    """The setting that differs between the two releases, as `berth explain` finds it."""
    setup = among(cluster.api.list(CONFIG_MAPS), "berth")
    assert (setup.origin, setup.notes) == (
        f"profile berth in ConfigMap {NAMESPACE}/berth-explain",
        [],
    )
    return setup.settings.profiles[0].percentage_of_nodes_to_score


def test_an_old_pod_starts_again_while_a_broken_upgrade_is_stuck(cluster, tmp_path):
    install(cluster, GOOD)
    old, before = containers.create_pod(cluster, "berth", "old"), current_files(cluster)
    install(cluster, BROKEN)
    assert explained(cluster) == 7
    wait_until(lambda: allows(cluster, "list", "nodes"), "the role to count")

    new = containers.start(cluster, containers.create_pod(cluster, "berth", "new"), tmp_path)
    [restarted] = containers.run(cluster, [old], tmp_path)
    wait_until(lambda: "SyntaxError" in new.output(), "the new pod to say why it fails")
    assert restarted.stop(grace=35) == 0

    helm("rollback", "berth", cluster=cluster)
    assert current_files(cluster) == before
    assert explained(cluster) != 7


def test_files_arrive_byte_for_byte_up_to_the_limit(cluster):
    plugins = {
        "__init__.py": "",
        "dollars.py": "# $ $$ $$$ $(HOME) $$(HOME) $",
        "spaces.py": "  \ta = 1 \r\n\n---\n# \x1b é\n\n\n",
        "wide.py": "\N{GRINNING FACE}" * 40_000,
        "long.py": "".join(f"rule_{number:06} = '$'\n" for number in range(49_000)),
        "z.py": "last = 1\n\n\n",
    }
    install(cluster, {"plugins": plugins})
    found = containers.files(containers.create_pod(cluster, "berth", "large"))
    assert sum(len(text.encode()) for text in found.values()) > 0.99 * 2**20
    del found["berth.yaml"]
    assert found == plugins


@pytest.fixture
def first_chart(tmp_path):
    """A release as the first chart made it: its pods mount a ConfigMap with its name."""
    objects = render(GOOD)
    config_map, deployment = objects["ConfigMap", "berth-explain"], objects["Deployment", "berth"]
    template = deployment["spec"]["template"]
    config_map["metadata"]["name"] = "berth"
    config_map["data"] = containers.files(template)
    del template["spec"]["initContainers"]
    template["spec"]["volumes"][0] = {"name": "config", "configMap": {"name": "berth"}}
    template["spec"]["containers"][0]["volumeMounts"][0]["name"] = "config"
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: berth, version: 0.1.0}")
    (tmp_path / "templates/all.yaml").write_text(yaml.safe_dump_all(objects.values()))
    return tmp_path


def test_the_first_charts_pods_keep_their_config_map_until_the_last_has_gone(cluster, first_chart):
    def report(old_pods):
        generation = cluster.api.get(DEPLOYMENT)["metadata"]["generation"]
        status = {"observedGeneration": generation, "updatedReplicas": 2, "replicas": 2 + old_pods}
        cluster.api.patch(f"{DEPLOYMENT}/status", {"status": status})

    install(cluster, chart=first_chart)
    old, before = containers.create_pod(cluster, "berth", "old"), current_files(cluster)
    report(old_pods=0)
    for _ in range(2):
        install(cluster, BROKEN)
        report(old_pods=1)
        assert containers.files(old, cluster) == before
        assert explained(cluster) == 7

    report(old_pods=0)
    install(cluster, GOOD)
    assert [each["metadata"]["name"] for each in cluster.api.list(CONFIG_MAPS)] == ["berth-explain"]
    helm("rollback", "berth", "1", cluster=cluster)
    assert current_files(cluster) == before


def test_the_templates_need_no_default_that_the_first_chart_lacks():
    """`--reuse-values` gives them the old chart's defaults. Here a null removes each new one."""
    missing = dict.fromkeys(("scheduler", "webhook", "shadow", "gpuPacking", "elasticQuota"))
    assert render(missing) == render()
    webhook = {"enabled": True, "issuer": "cert-manager"}
    bare = webhook | dict.fromkeys(("port", "renewAfterDays", "resources"))
    assert render(missing | {"webhook": bare}) == render({"webhook": webhook})
