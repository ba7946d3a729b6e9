"""Whatever comes and goes, GpuPacking fails no cycle and keeps no pod from a node."""

import random

import pytest

from scheduler.plugins.devices.packing import GpuPacking
from scheduler.sdk.testing import Cluster, node, pod
from tests.support import devices
from tests.support.devices import resource_slice, shared_gpu, wanted, with_claim
from tests.support.explaining import asked

GPU = "nvidia.com/gpu"
ON = {"plugins": ["GpuPacking"]}
CARDS = [[], 2, 100, [shared_gpu(0)], [shared_gpu(0, memory="0"), shared_gpu(1, memory="1Gi")]]
ASKS = [wanted(), wanted("All"), wanted(2**62), *(wanted(memory=m) for m in ("0", "40Gi", "7Ei"))]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(6))
def test_nodes_devices_and_amounts_of_any_size(seed, caplog):
    pick = random.Random(seed).choice
    with Cluster(devices.device_class(), node("plain", cpu=64), **ON) as cluster:
        for step in range(30):
            name, gpus = pick("abc"), pick([0, 1, 8, 2**62])
            machine = node(name, resources={GPU: gpus}), resource_slice(name, pick(CARDS))
            cluster.add(*machine)
            cluster.delete(*pick([(), (), machine[:1], machine[1:], machine]))
            cluster.add(*with_claim(f"claim{step}", pick(ASKS)))
            cluster.add(pod(f"whole{step}", resources={GPU: pick([0, 1, 2**61])}))
            cluster.advance(61)
            cluster.add(pod(f"probe{step}", cpu="1m"))
            assert cluster.node_of(f"probe{step}")
    assert not [each.getMessage() for each in caplog.records if each.levelname == "ERROR"]


@pytest.mark.parametrize(("plugins", "expected"), [([], "idle"), ([GpuPacking], "used")])
def test_explain_names_the_node_that_packing_chooses(plugins, expected):
    nodes = [node(name, cpu=64, resources={GPU: 8}) for name in ("idle", "used")]
    one = {"cpu": 8, "resources": {GPU: 1}}
    answer = asked(pod("p", **one), *nodes, pod("q", nodeName="used", **one), plugins=plugins)
    assert (answer.state, answer.node) == ("fits", expected)


def test_nodes_that_come_after_the_pods_are_learnt():
    def with_model(name, model):
        return node(name, labels={"model": model}, resources={GPU: 8 if model == "old" else 4})

    gated = {"nodeSelector": {"model": "new"}, "schedulingGates": [{"name": "example.com/later"}]}
    choosy = [pod(f"choosy{index}", resources={GPU: 1}, **gated) for index in range(8)]
    with Cluster(node("plain"), *choosy, pod("first"), **ON) as cluster:
        cluster.add(with_model("a", "new"), with_model("b", "new"), with_model("c", "old"))
        cluster.advance(61)
        assert cluster.decide(pod("any", resources={GPU: 1})).node_name == "c"
