"""GpuPacking in the daemon, switched on as its manual says."""

from collections import Counter

import pytest

from scheduler.sandbox.manifests import node, pod
from tests.e2e.test_devices import PODS, allocated, wait_for_binds
from tests.support.devices import device_class, resource_slice, shared_gpu, wanted, with_claim

GPU = "nvidia.com/gpu"
CONFIG = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "GpuPacking"}]}}}]}


@pytest.mark.usefixtures("device_api")
def test_whole_gpus_fill_one_node_and_shares_fill_their_cards(gated_sandbox):
    api = gated_sandbox.api
    api.create_all(
        [
            *(node(f"whole-{each}", cpu=64, resources={GPU: 4}) for each in "abc"),
            *(node(f"shared-{each}", cpu=64) for each in "ab"),
            *(resource_slice(f"shared-{each}", map(shared_gpu, range(2))) for each in "ab"),
            device_class(),
        ]
    )
    gated_sandbox.berth(CONFIG)
    api.create_all([pod(f"p{index}", cpu=1, resources={GPU: 1}) for index in range(4)])
    wait_for_binds(api, 4)
    assert len({each["spec"]["nodeName"] for each in api.list(PODS)}) == 1

    for count, size in enumerate([48, 56, 24, 32], 5):
        for manifest in with_claim(f"share-{size}", wanted(memory=f"{size}Gi"), cpu=1):
            api.create(manifest)
        wait_for_binds(api, count)
    cards = Counter(allocated(api))
    assert list(cards.values()) == [2, 2]
    assert len({card.partition("/")[0] for card in cards}) == 1
