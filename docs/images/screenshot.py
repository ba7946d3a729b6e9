"""Takes page.png, on a real control plane: `.venv/bin/python -m docs.images.screenshot`."""

import asyncio
import random
from collections.abc import Iterator
from pathlib import Path

import yaml
from playwright.async_api import expect

from scheduler.sandbox import Sandbox
from scheduler.sandbox.api import Object
from scheduler.sandbox.manifests import node, pod
from scheduler.sandbox.ports import HOST, Ports
from tests.support.browser import launch_browser
from tests.support.devices import device_class, resource_slice, wanted, with_claim
from tests.support.quotas import quota

HERE = Path(__file__).parent
GPU = "nvidia.com/gpu"
GANG = "gang.scheduling.koordinator.sh"
WITH_QUOTAS = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "ElasticQuota"}]}}}]}


def cluster() -> Iterator[Object]:
    chance = random.Random(0)
    for number in range(540):
        name, gpus = f"node-{number}", {GPU: 8} if number >= 534 else {}
        yield node(name, cpu=16, memory="64Gi", resources=gpus, unschedulable=number % 170 == 99)
        cpu = 4 if gpus else round(chance.triangular(0, 16, 16 - number / 40))
        memory = f"{chance.randint(4, 48)}Gi"
        yield pod(f"app-{number}", cpu=cpu, memory=memory, nodeName=name)
    yield from (resource_slice(f"node-{number}", 8) for number in range(528, 534))
    yield device_class()
    for name in "research", "vision", "speech":
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    yield quota("research", 48, 64, is_parent=True)
    yield quota("vision", 24, 56, parent="research")
    yield quota("speech", 24, 48, parent="research")


def workload() -> Iterator[Object]:
    for team, name, size in ("vision", "train", 4), ("vision", "finetune", 3), ("speech", "tts", 1):
        gang = {f"{GANG}/name": name, f"{GANG}/min-available": str(size)}
        for rank in range(size):
            yield pod(f"{name}-{rank}", namespace=team, cpu=8, resources={GPU: 8}, annotations=gang)
    yield from with_claim("infer", wanted(3), cpu=1)
    yield {
        "apiVersion": "scheduling.koordinator.sh/v1alpha1",
        "kind": "Reservation",
        "metadata": {"name": "black-friday"},
        "spec": {
            "template": {"spec": pod("", cpu=12, memory="16Gi")["spec"]},
            "owners": [{"labelSelector": {"matchLabels": {"app": "checkout"}}}],
        },
    }
    for replica in range(3):
        yield pod(f"report-{replica}", cpu=14, memory="62Gi")
    yield pod("web-0", cpu=4, memory="8Gi", labels={"app": "web"})


async def take(url: str) -> None:
    async with launch_browser() as browser:
        page = await browser.new_page(viewport={"width": 1440, "height": 1040})
        await page.goto(f"{url}/#pod=default/report-0")
        await expect(page.locator(".advice")).to_be_visible()
        await expect(page.locator("#reservations")).to_contain_text("Available")
        await page.screenshot(path=HERE / "page.png")


if __name__ == "__main__":
    with Sandbox() as sandbox:
        for crd in (HERE.parents[1] / "charts/berth/definitions").glob("*.yaml"):
            sandbox.api.create(yaml.safe_load(crd.read_text()))
        sandbox.api.create_all(cluster())
        ports = Ports()
        address = f"{HOST}:{ports.claim()}"
        sandbox.berth(WITH_QUOTAS, "--debug-listen", address)
        for manifest in workload():
            sandbox.api.create(manifest)
        asyncio.run(take(f"http://{address}"))
