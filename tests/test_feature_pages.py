"""The examples on the manual's pages about features do what those pages say."""

import json
import re
import time
from pathlib import Path

import msgspec
import pytest
import yaml

from scheduler import config
from scheduler.config.upstream import IGNORED_ARGS
from scheduler.plugins.coscheduling.args import CoschedulingArgs
from scheduler.plugins.devices.packing.plugin import GpuPackingArgs
from scheduler.plugins.elastic_quota.args import ElasticQuotaArgs
from scheduler.plugins.load_aware.args import Aggregated, LoadAwareArgs
from scheduler.plugins.load_aware.sources.prometheus_args import PrometheusArgs
from scheduler.plugins.reservation.args import ReservationArgs
from scheduler.sdk import RESOURCE_CLAIMS, Plugin, Rejected
from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.load_aware.loads import CPU_EXCEEDED, Polling, big, node_metrics, p
from tests.support import devices
from tests.support.harness import HEADER, reasons
from tests.support.simulating import report_of

ROOT = Path(__file__).parents[1]
GPU = "nvidia.com/gpu"


def examples(page):
    return re.findall(r"```yaml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)


def opening(page):
    return yaml.safe_load(examples(page)[0])


def in_namespace(namespace, manifest):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}}


def enabled_by(page, folder):
    """The plugins that the page's opening configuration adds. It must load, too."""
    (folder / "berth.yaml").write_text(examples(page)[0])
    config.load(folder / "berth.yaml")
    (profile,) = opening(page)["profiles"]
    return [each["name"] for each in profile["plugins"]["multiPoint"]["enabled"]]


def simulated(page, *manifests):
    documents = [examples(page)[0], *map(json.dumps, manifests)]
    return report_of("-f", "-", stdin="\n---\n".join(documents))


def jobs(team, count):
    return [pod(f"job-{i}", namespace=team, resources={GPU: 1}) for i in range(count)]


def placed(cluster, *groups):
    stored = [filter(None, map(cluster.get, pods)) for pods in groups]
    return [sum("nodeName" in each["spec"] for each in pods) for pods in stored]


@pytest.mark.parametrize(
    ("memory", "root", "fits"), [("40Gi", "a", True), ("39Gi", "a", False), ("40Gi", "b", False)]
)
def test_the_pod_needs_two_large_gpus_on_one_pcie_root(memory, root, fits):
    gpus = [
        {
            "name": f"gpu-{index}",
            "attributes": {"resource.kubernetes.io/pcieRoot": {"string": its_root}},
            "capacity": {"memory": {"value": its_memory}},
        }
        for index, (its_memory, its_root) in enumerate([("80Gi", "a"), (memory, root)])
    ]
    device_class = devices.device_class() | {"metadata": {"name": devices.DRIVER}, "spec": {}}
    report = simulated("devices", node("n"), device_class, devices.resource_slice("n", gpus))
    assert [each["name"] for each in report["placed" if fits else "pending"]] == ["train"]


def test_a_plugin_can_count_the_devices_that_a_pod_claims():
    class AtMostFourGpus(Plugin):
        watches = (RESOURCE_CLAIMS,)

        def pre_enqueue(self, pod):
            get = self.handle.cluster.get
            names = {each.name for each in pod.claim_refs}
            claims = filter(None, (get(RESOURCE_CLAIMS, name, pod.namespace) for name in names))
            count = sum(sum(each.devices_by_class().values()) for each in claims)
            return Rejected("a pod may have at most four GPUs") if count > 4 else None

    gpus = devices.resource_slice("a", [devices.gpu(index) for index in range(8)])
    with Cluster(node("a"), devices.device_class(), gpus, plugins=[AtMostFourGpus]) as cluster:
        for name, count in ("large", 5), ("small", 4):
            cluster.add(*devices.with_claim(name, devices.wanted(count)))
        assert (cluster.node_of("large"), cluster.node_of("small")) == (None, "a")


@pytest.mark.parametrize(("packs", "nodes_used"), [(False, 60), (True, 8)])
def test_packing_leaves_a_node_for_a_pod_of_eight_gpus(tmp_path, packs, nodes_used):
    nodes = [node(f"n{index}", cpu=128, resources={GPU: 8}) for index in range(60)]
    small = [pod(f"p{index}", cpu=8, resources={GPU: 1}) for index in range(60)]
    plugins = enabled_by("packing", tmp_path) if packs else []
    with Cluster(*nodes, *small, plugins=plugins) as cluster:
        assert len({cluster.node_of(f"p{index}") for index in range(60)}) == nodes_used
        cluster.add(pod("large", cpu=64, resources={GPU: 8}))
        assert bool(cluster.node_of("large")) == packs


def test_a_team_gets_its_guarantee_at_once_and_its_fair_share_after_two_minutes():
    nodes = [node(f"n{index}", resources={GPU: 4}) for index in range(3)]
    quotas = opening("quotas"), in_namespace("speech", opening("quotas"))
    vision, speech = jobs("vision", 12), jobs("speech", 12)
    with Cluster(*nodes, *quotas, *vision, plugins=["ElasticQuota"]) as cluster:
        assert placed(cluster, vision, speech) == [12, 0]
        cluster.add(*speech)
        cluster.advance(110)
        assert placed(cluster, vision, speech) == [8, 4]
        cluster.advance(40)
        assert placed(cluster, vision, speech) == [6, 6]


def test_a_department_gives_back_what_its_teams_have_borrowed():
    nodes = [node(f"n{index}", resources={GPU: 4}) for index in range(3)]
    tree = yaml.safe_load_all((ROOT / "examples/departments.yaml").read_text())
    teams = vision, speech, serving = jobs("vision", 12), jobs("speech", 12), jobs("serving", 4)
    with Cluster(*nodes, *tree, *vision, plugins=["ElasticQuota"]) as cluster:
        assert placed(cluster, *teams) == [12, 0, 0]
        cluster.add(*speech)
        assert placed(cluster, *teams) == [8, 4, 0]
        cluster.advance(150)
        assert placed(cluster, *teams) == [6, 6, 0]
        cluster.add(*serving)
        assert placed(cluster, *teams) == [4, 4, 4]


def test_the_job_starts_only_when_all_four_pods_fit():
    report = simulated("gangs", node("a", cpu=3))
    assert report["placed"] == []
    assert "gang default/job:train: room for 3 of 4" in json.dumps(report["pending"])
    assert len(simulated("gangs", node("a", cpu=4))["placed"]) == 4


def test_the_gang_gets_two_racks_of_one_block_in_the_order_of_its_names():
    report = report_of("-f", str(ROOT / "examples/racks.yaml"))
    racks = [each["node"].rpartition("-")[0] for each in report["placed"]]
    assert racks == ["east-r1", "east-r1", "east-r1", "east-r2"]


def test_volcanos_gang_needs_its_master_and_two_workers():
    def member(name, role):
        marks = {"scheduling.k8s.io/group-name": "train", "volcano.sh/task-spec": role}
        return pod(name, annotations=marks)

    workers = [member(f"worker-{index}", "worker") for index in range(3)]
    with Cluster(node("a"), in_namespace("default", opening("gang-dialects")), *workers) as cluster:
        assert placed(cluster, workers) == [0]
        cluster.delete(workers.pop())
        cluster.add(master := member("master", "master"))
        cluster.advance(5)
        assert placed(cluster, [master], workers) == [1, 2]


def test_the_reservation_keeps_two_cpus_for_its_owner():
    with Cluster(node("a", cpu=2), opening("reservations")) as cluster:
        cluster.add(pod("other", cpu=1))
        cluster.add(pod("owner", namespace="shop", cpu=2, labels={"app": "checkout"}))
        assert (cluster.node_of("other"), cluster.node_of("owner", "shop")) == (None, "a")


async def test_load_aware_placement_rejects_a_node_that_would_pass_65_percent(tmp_path):
    async with Polling(big("at"), big("above")) as harness:
        assert enabled_by("load", tmp_path) == [harness.load.name]
        # The nodes have 20 cores, and the pod's estimate is 1.7.
        used = {"at": 11300, "above": 11500}
        harness.nodes = [node_metrics(name, cpu, time.time()) for name, cpu in used.items()]
        await harness.poll()
        assert reasons(await harness.decide(p())) == {"above": CPU_EXCEEDED}


def test_the_args_for_prometheus_are_valid():
    args = msgspec.convert(yaml.safe_load(examples("load")[1]), LoadAwareArgs)
    assert args.source == "Prometheus"


ARGS = {
    "gangs": [CoschedulingArgs],
    "reservations": [ReservationArgs],
    "quotas": [ElasticQuotaArgs],
    "load": [LoadAwareArgs, Aggregated, PrometheusArgs],
    "packing": [GpuPackingArgs],
}


def args_section(page):
    return (ROOT / f"docs/{page}.md").read_text().partition("## Args")[2].partition("\n## ")[0]


def args_in_the_code(page):
    return {each.encode_name: each for kind in ARGS[page] for each in msgspec.structs.fields(kind)}


@pytest.mark.parametrize("page", ARGS)
def test_the_page_names_the_args_that_the_plugin_has(page):
    named = set(re.findall(r"`([a-z]\w+)`", args_section(page)))
    values = {"avg", "p50", "p90", "p95", "p99", "namespace", "pod"}
    left_to_berth_check = IGNORED_ARGS.get(ARGS[page][0].__name__.removesuffix("Args"), {}).keys()
    assert named - values == args_in_the_code(page).keys() - left_to_berth_check


@pytest.mark.parametrize("page", ["gangs", "reservations", "quotas"])
def test_each_arg_that_the_page_leaves_out_gets_a_note(page, tmp_path):
    name = ARGS[page][0].__name__.removesuffix("Args")
    fields = args_in_the_code(page)
    left_out = {key: fields[key].default for key in fields if f"`{key}`" not in args_section(page)}
    profile = {
        "plugins": {"multiPoint": {"enabled": [{"name": name}]}},
        "pluginConfig": [{"name": name, "args": left_out}],
    }
    (tmp_path / "berth.yaml").write_text(json.dumps(HEADER | {"profiles": [profile]}))
    notes = " ".join(config.load(tmp_path / "berth.yaml").notes)
    assert left_out
    assert set(re.findall(r"args\.(\w+): ignored", notes)) == left_out.keys()


@pytest.mark.parametrize("page", ["gangs", "reservations", "quotas", "load"])
def test_the_page_gives_the_args_defaults(page):
    load, reservation = LoadAwareArgs(), ReservationArgs()
    defaults = {name: field.default for name, field in args_in_the_code(page).items()} | {
        # In the structs, these are empty or a class.
        "gcDurationSeconds": reservation.keep_for(node_is_gone=False),
        "gcIntervalSeconds": reservation.keep_for(node_is_gone=True),
        "minRuntime": f"{ElasticQuotaArgs().min_runtime_seconds / 60:g}m",
        "usageThresholds": load.thresholds,
        "resourceWeights": load.weights,
        "estimatedScalingFactors": load.factors,
        "estimator": load.estimator.name,
    }
    shown = dict(re.findall(r"`(\w+)`\s\(([^)]+)\)", args_section(page)))
    assert shown
    assert {name: yaml.safe_load(text) for name, text in shown.items()} == {
        name: defaults[name] for name in shown
    }


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("charts/berth/definitions/*.yaml")), ids=lambda file: file.stem
)
def test_kubectl_explain_has_a_description_of_every_field(file):
    (version,) = yaml.safe_load(file.read_text())["spec"]["versions"]
    parts = version["schema"]["openAPIV3Schema"]["properties"]
    fields = parts["spec"]["properties"] | parts["status"]["properties"]
    assert [name for name, field in fields.items() if not field.get("description")] == []
