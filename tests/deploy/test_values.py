"""What values do to the rendered chart."""

import re
import subprocess
import sys
import tarfile
import tomllib

import pytest
import yaml

from scheduler import config
from scheduler.sandbox.binaries import DEFAULT_VERSION
from tests.support.containers import files
from tests.support.helm import CHART, NAMESPACE, ROOT, HelmError, helm, render

LOAD = {"name": "LoadAwareScheduling"}
SOURCE = 'x = "{{ .Release.Name }}"\ny = """\n---\n\ttabs, é, and spaces  \n"""\n'


def documents(objects, name="berth"):
    return list(yaml.safe_load_all(files(template(objects, name))["berth.yaml"]))


def template(objects, name="berth"):
    return objects["Deployment", name]["spec"]["template"]


def load_groups(objects):
    groups = {rule["apiGroups"][0] for rule in objects["ClusterRole", "berth"]["rules"]}
    return groups & {"metrics.k8s.io", "slo.koordinator.sh"}


def test_the_chart_passes_the_linter_and_has_the_version_of_the_package():
    helm("lint", "--strict", CHART)
    package = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == package["version"]


def test_the_packaged_chart_has_the_definitions_where_helm_does_not_apply_them(tmp_path):
    helm("package", CHART, f"--destination={tmp_path}")
    [package] = tmp_path.iterdir()
    assert helm("show", "crds", package) == ""
    with tarfile.open(package) as archive:
        packed = [name for name in archive.getnames() if name.startswith("berth/definitions/")]
    assert len(packed) == len(list(CHART.glob("definitions/*.yaml"))) > 0


def test_the_plain_manifests_are_those_of_the_chart(tmp_path):
    subprocess.run([sys.executable, ROOT / "deploy/render.py", tmp_path], check=True)
    for name in (
        "deploy/berth.yaml",
        "examples/role.yaml",
        "scheduler/sandbox/demo/definitions.yaml",
    ):
        assert (ROOT / name).read_text() == (tmp_path / name).read_text(), "run `make deploy`"


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        pytest.param({"replicaCount": 3}, "replicaCount", id="an unknown value"),
        pytest.param({"log": {"level": None}}, "missing.*level", id="a key that is left empty"),
        pytest.param({"serviceAccount": None}, "missing.*serviceAccount", id="or a section"),
        pytest.param({"serviceMonitor": {"interval": "30s1m"}}, "/interval", id="no duration"),
        pytest.param({"log": {"level": "loud"}}, "/log/level", id="an unknown choice"),
        pytest.param({"plugins": {"berth.yaml": ""}}, "berth.yaml", id="a file that is no module"),
        pytest.param({"plugins": {"big.py": "#" * 2**20}}, "limit is 1 MiB", id="too much source"),
        pytest.param({"podLabels": {"tier": 1}}, "/podLabels/tier", id="a label that is no text"),
        pytest.param({"priorityClass": {"value": 2 * 10**9}}, "/value", id="a system priority"),
        pytest.param(
            {"config": {"leaderElection": {"leaderElect": False}}},
            "set replicas to 1",
            id="two replicas without an election",
        ),
        pytest.param(
            {"config": {"profiles": [{"schedulerName": "a"}, {}]}},
            "give each a schedulerName",
            id="a nameless profile among several",
        ),
    ],
)
def test_bad_values_are_refused(values, complaint):
    with pytest.raises(HelmError, match=complaint):
        render(values)


def test_two_releases_share_no_object_no_pod_and_no_lease():
    first, second = render(), render(release="batch")
    assert not first.keys() & second.keys()
    configs = [documents(first)[0], documents(second, "berth-batch")[0]]
    assert [each["profiles"][0]["schedulerName"] for each in configs] == ["berth", "batch"]
    assert [each["leaderElection"]["resourceName"] for each in configs] == ["berth", "berth-batch"]
    selector = second["Deployment", "berth-batch"]["spec"]["selector"]["matchLabels"]
    assert not selector.items() <= template(first)["metadata"]["labels"].items()


def test_further_fields_of_both_documents_pass_through():
    kube = {"extenders": [{"urlPrefix": "http://gpu:8888"}], "podMaxBackoffSeconds": 5_000_000}
    own = {"replaceDefaultScheduler": True, "pluginSources": ["acme.rules"]}
    objects = render({"config": kube, "berthConfig": own, "plugins": {"spot.py": SOURCE}})
    first, second = documents(objects)
    assert kube.items() <= first.items()
    assert second["replaceDefaultScheduler"] is True
    assert second["pluginSources"] == ["acme.rules", "./"]
    assert files(template(objects))["spot.py"] == SOURCE


def test_a_change_of_any_file_rolls_the_pods_and_no_other_change_does():
    changes = [
        {},
        {"plugins": {"spot.py": "a = 1"}},
        {"plugins": {"spot.py": "a = 2"}},
        {"config": {"percentageOfNodesToScore": 50}},
        {"berthConfig": {"replaceDefaultScheduler": True}},
    ]
    assert len({str(template(render(values))) for values in changes}) == len(changes)
    assert template(render({"replicas": 3, "alerts": {"enabled": True}})) == template(render())


def test_the_init_container_makes_the_mount_points_below_the_files_and_sees_no_other_volume():
    inside, outside = ({"name": "tls", "mountPath": f"/etc/{at}"} for at in ("berth/tls", "tls"))
    [init] = template(render({"extraVolumeMounts": [inside, outside]}))["spec"]["initContainers"]
    assert init["volumeMounts"][1:] == [inside]


def test_the_right_to_the_lease_follows_the_lease():
    election = {"resourceName": "mine", "resourceNamespace": "locks"}
    objects = render({"config": {"leaderElection": election}})
    role, binding = objects["Role", "berth"], objects["RoleBinding", "berth"]
    assert role["metadata"]["namespace"] == binding["metadata"]["namespace"] == "locks"
    assert [rule["resourceNames"] for rule in role["rules"]] == [["mine"]]
    assert binding["subjects"][0]["namespace"] == NAMESPACE
    [flow] = objects["FlowSchema", "berth"]["spec"]["rules"]
    assert flow["resourceRules"][0]["namespaces"] == ["locks", "kube-public"]


def test_without_an_election_an_upgrade_never_runs_two_pods():
    objects = render({"replicas": 1, "config": {"leaderElection": {"leaderElect": False}}})
    assert objects["Deployment", "berth"]["spec"]["strategy"] == {"type": "Recreate"}
    assert documents(objects)[0]["leaderElection"]["leaderElect"] is False
    assert [name for kind, name in objects if kind == "Role"] == ["berth-scheduler-names"]


def test_the_flow_schema_can_be_left_out():
    assert render().keys() - render({"flowSchema": {"create": False}}) == {("FlowSchema", "berth")}


def test_a_key_of_the_user_and_of_the_chart_is_written_once():
    labels = {"enabled": True, "labels": {"app.kubernetes.io/version": "mine", "marked": ""}}
    values = {"podAnnotations": {"prometheus.io/scrape": "false"}, "alerts": labels}
    version = f"--kube-version={DEFAULT_VERSION}"
    text = helm("template", CHART, version, values=values)
    assert re.findall("prometheus.io/scrape: (.*)", text) == ['"false"']
    text = helm("template", CHART, version, values=values | {"serviceMonitor": labels})
    assert (text.count("mine"), text.count('marked: ""')) == (0, 2)


@pytest.mark.parametrize(
    ("load_aware", "groups"),
    [
        pytest.param({"args": {"source": "NodeMetric"}}, set(), id="off"),
        pytest.param({"enabled": True}, {"metrics.k8s.io"}, id="on"),
        pytest.param({"enabled": True, "args": {"source": "Prometheus"}}, set(), id="Prometheus"),
        pytest.param(
            {"enabled": True, "args": {"source": "NodeMetric"}},
            {"slo.koordinator.sh"},
            id="NodeMetric",
        ),
    ],
)
def test_only_the_source_of_load_that_is_used_may_be_read(load_aware, groups):
    assert load_groups(render({"loadAware": load_aware})) == groups


def test_a_profile_keeps_what_it_says_about_load():
    own = {
        "schedulerName": "own",
        "plugins": {"multiPoint": {"enabled": [LOAD | {"weight": 5}]}},
        "pluginConfig": [LOAD | {"args": {"source": "NodeMetric"}}],
    }
    other = {"schedulerName": "other", "plugins": {"multiPoint": {"enabled": [{"name": "Spot"}]}}}
    args = {"source": "MetricsAPI"}
    values = {"config": {"profiles": [own, other]}}
    assert load_groups(render(values)) == {"slo.koordinator.sh"}

    objects = render(values | {"loadAware": {"enabled": True, "args": args}})
    kept, extended = documents(objects)[0]["profiles"]
    assert kept == own
    assert extended["plugins"]["multiPoint"]["enabled"] == [{"name": "Spot"}, LOAD]
    assert extended["pluginConfig"] == [LOAD | {"args": args}]
    assert load_groups(objects) == {"slo.koordinator.sh", "metrics.k8s.io"}


def test_the_debug_api_is_off_or_on_loopback():
    def flags(values):
        args = template(render(values))["spec"]["containers"][0]["args"]
        return [arg for arg in args if "debug" in arg]

    assert flags({}) == []
    assert flags({"debug": {"enabled": True}}) == ["--debug-listen=127.0.0.1:10252"]


def test_a_service_monitor_finds_the_pods_and_replaces_their_annotations():
    objects = render({"serviceMonitor": {"enabled": True}})
    monitor, service = objects["ServiceMonitor", "berth"]["spec"], objects["Service", "berth"]
    pod = template(objects)
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    [port] = service["spec"]["ports"]
    assert monitor["endpoints"][0]["port"] == port["name"]
    assert port["targetPort"] == pod["spec"]["containers"][0]["ports"][0]["name"]
    assert "prometheus.io/scrape" not in pod["metadata"]["annotations"]


def test_the_values_in_the_manual_give_a_configuration_that_loads(tmp_path):
    pages = [page.read_text() for page in sorted(ROOT.glob("docs/*.md"))]
    examples = re.findall(r"```yaml\n# values.yaml\n(.*?)```", "".join(pages), re.DOTALL)
    assert examples
    for number, example in enumerate(examples):
        folder = tmp_path / str(number)
        folder.mkdir()
        for name, text in files(template(render(yaml.safe_load(example)))).items():
            (folder / name).write_text(text)
        config.load(folder / "berth.yaml")


def test_every_value_stands_under_a_comment():
    text = (CHART / "values.yaml").read_text()
    explained = [yaml.safe_load(part) for part in text.split("\n\n") if part.startswith("# ")]
    assert [name for part in explained for name in part or ()] == list(yaml.safe_load(text))
