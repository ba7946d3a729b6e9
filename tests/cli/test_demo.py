import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from playwright.async_api import expect

from tests.support.browser import launch_browser
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


async def look_at(url):
    async with launch_browser() as browser:
        page = await browser.new_page()
        await page.goto(url)
        await expect(page.locator("#pending")).to_contain_text("Insufficient cpu")
        await expect(page.locator("#gangs")).to_contain_text("2 of 2")
        await page.locator("#find").fill("web-0")  # it may not be among the latest ten
        await page.locator("#bound >> text=default/web-0").click()
        await expect(page.locator(".scores")).to_contain_text("NodeResourcesFit")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """It stays up until Ctrl-C. `shell` runs commands where its `export` lines were pasted."""
    folder = tmp_path_factory.mktemp("demo")
    (folder / "scheduler.py").write_text("raise SystemExit('this file belongs to the user')")
    command = [Path(sys.executable).with_name("berth"), "demo", "--keep"]
    # A test run in the background of a shell would pass on that Ctrl-C is ignored.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
    ) as process:
        try:
            output = ""
            while "Ctrl-C" not in output and (line := process.stdout.readline()):
                output += line
            pasted = re.findall(r"^  (.*)", output, re.MULTILINE)
            exports = [line for line in pasted if line.startswith("export")]
            assert exports, output

            def shell(*commands, text=None):
                bare = os.environ | {"PATH": "/nowhere", "HOME": str(folder)}
                argv = ["/bin/sh", "-ec", "\n".join([*exports, *commands])]
                return subprocess.check_output(argv, env=bare, text=True, input=text)

            yield SimpleNamespace(output=output, pasted=pasted, shell=shell)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert not Path(re.search(r"KUBECONFIG=(.*)", output)[1]).parent.exists()


def test_the_demo_binds_pods_and_explains_one(demo):
    output, listing = demo.output, demo.shell(*demo.pasted)
    asyncio.run(look_at(re.search(r"web page is at (\S+)", output)[1]))
    assert re.search(r"db-cache .* storage-a", output)
    assert "Why render" not in output
    assert re.search(r"trainer .* gpu-b", listing)
    assert "Why whale is pending:\n0/5 nodes are available: 1 node(s) had untolerated" in output
    assert "default/whale cannot be scheduled.\n" in listing


def test_a_team_gets_its_guarantee_back(demo):
    rows = re.findall(r"(vision|speech) +\W +(\d) +\W +(\d) +\W +(\d)", demo.output)
    assert rows == [("vision", "2", "6", "2"), ("speech", "4", "0", "4")]
    assert "quota speech/quota reclaims borrowed room" in " ".join(demo.output.split())


def things_to_apply():
    """The files that the manual passes to `kubectl apply`, and its blocks of Kubernetes objects."""
    for page in PAGES:
        text = page.read_text()
        for path in re.findall(r"^\$ kubectl apply -f (\S+)$", text, re.M):
            files = sorted((ROOT / path).glob("*.yaml")) or [ROOT / path]
            yield pytest.param("\n---\n".join(file.read_text() for file in files), id=path)
        for index, block in enumerate(re.findall(r"```yaml\n(apiVersion.*?)```", text, re.S)):
            if all("name" in each.get("metadata", ()) for each in yaml.safe_load_all(block)):
                yield pytest.param(block, id=f"{page.name}-{index}")


def is_at_work(stored):
    spec, status = stored["spec"], stored.get("status", {})
    match stored["kind"]:
        case "Pod":
            return status["phase"] == "Running"
        case "Job":
            return status.get("ready") == spec["parallelism"]
        case "Deployment":
            return status.get("readyReplicas") == spec["replicas"]
        case "Reservation":
            return status.get("phase") in ("Available", "Succeeded")
        case "ElasticQuota":
            return "used" in status
    return True


@pytest.mark.parametrize("text", list(things_to_apply()))
def test_what_the_manual_applies_works_there(demo, text):
    def stored():
        found = json.loads(demo.shell("kubectl get -o json -f -", text=text))
        return found.get("items", [found])

    demo.shell("kubectl apply -f -", text=text)
    wait_until(lambda: all(map(is_at_work, stored())), "every object to be at work")
    if "kind: CustomResourceDefinition" not in text:
        demo.shell("kubectl delete -f -", text=text)
